"""MLflow Tracing. Each of its attributes is JSON in a string, even a single word."""

from contextlib import suppress

import orjson

from faultside_collector._dialects import genai
from faultside_collector._dialects.dialect import Dialect, with_attributes
from faultside_collector._dialects.functions import as_message, read_function
from faultside_collector._messages import read_usage
from faultside_collector._spans import Span
from faultside_collector._steps import Step


def read_mlflow(span: Span) -> Step | None:
    def get(name: str) -> object:
        value = span.attributes.get(name)
        if isinstance(value, str) and value.startswith('"'):
            with suppress(ValueError):
                return orjson.loads(value)
        return value

    kind, given, returned = str(get("mlflow.spanType")).lower(), get("mlflow.spanInputs"), get("mlflow.spanOutputs")
    if given is None and (genai.OPERATION in span.attributes or "openinference.span.kind" in span.attributes):
        return None
    span = with_attributes(span, {name: get(name) for name in ("session.id", "user.id")})
    if kind not in ("chat_model", "llm"):
        return read_function(span, kind, given, returned)
    standard = {
        genai.INPUT: given,
        genai.OUTPUT: as_message("assistant", None if returned == "null" else returned),
        genai.TOOLS: get("mlflow.chat.tools"),
        "gen_ai.request.model": get("mlflow.llm.model"),
        "gen_ai.provider.name": get("mlflow.llm.provider"),
    }
    step = genai.read_model(with_attributes(span, standard))
    step.usage = step.usage or read_usage(get("mlflow.chat.tokenUsage"))
    return step


DIALECT = Dialect(read_mlflow, ("mlflow.spanType",))
