"""What to say of input that no format reads, where it still looks like an agent's."""

from typing import Any

from faultside_collector._files import exports
from faultside_collector._files.values import Json
from faultside_collector._values import parse_json

_SEND_OTLP = "send the spans as OTLP, or write them with the OpenTelemetry Collector's file exporter"
_BY_KEYS = (
    ({"run_type", "inputs"}, "a run exported from LangSmith", "set LANGSMITH_OTEL_ENABLED=true and " + _SEND_OTLP),
    ({"op_name", "trace_id"}, "a call exported from Weave", _SEND_OTLP),
    ({"span_data", "trace_id"}, "a span in the OpenAI Agents SDK's own form", f"instrument it, and {_SEND_OTLP}"),
    ({"traceId", "id", "localEndpoint"}, "a Zipkin span", _SEND_OTLP),
    ({"rootServiceName", "traceID"}, "a search result from Tempo", "download the trace itself"),
    ({"htmlPath", "id"}, "a Langfuse trace without its observations", "fetch it by id, or export the observations"),
    ({"bookmarked", "id"}, "a Langfuse trace without its observations", "fetch it by id, or export the observations"),
    ({"response", "stats"}, "Gemini CLI's summary of a run", "use --output-format stream-json, or the session file"),
)
_SPEAKER_KEYS = ("role", "from", "speaker", "author")
_ID_COLUMNS = ("trace_id", "traceid")


def lookalike_record(record: Json) -> str | None:
    for keys, seems, advice in _BY_KEYS:
        if keys <= record.keys():
            return f"this seems to be {seems}, which cannot be read; {advice}"
    if path := _conversation_in(record, 3):
        return (
            f"this seems to be a transcript, with its messages under {path[:60]!r}; "
            "put them under 'messages', each with a role and its content"
        )
    trace_id, span_id = exports.ids_of(record)
    if span_id or (trace_id and not record.keys().isdisjoint(("attributes", *exports.START))):
        return "this seems to be a span, but it lacks a trace_id, a span_id or a start_time; add it, or " + _SEND_OTLP
    return None


def lookalike_text(head: bytes) -> str | None:
    """By the first bytes of a file that is not JSON."""
    if head.startswith(b"PAR1"):
        return "the file is Parquet; convert it with pandas: to_json(orient='records', lines=True)"
    header = head.partition(b"\n")[0].decode(errors="replace").lower()
    if "," in header and "{" not in header and "start" in header and any(name in header for name in _ID_COLUMNS):
        return "this seems to be spans as CSV, which loses their structure; export them as JSON or JSON Lines"
    return None


def _conversation_in(record: Json, depth: int) -> str | None:
    for key, value in record.items():
        value = parse_json(value)
        if isinstance(value, list) and len(value) > 1 and all(map(_is_utterance, value[:2])):
            return key
        if depth > 1 and isinstance(value, dict) and (inner := _conversation_in(value, depth - 1)):
            return f"{key}.{inner}"
    return None


def _is_utterance(item: Any) -> bool:
    return isinstance(item, dict) and any(isinstance(item.get(key), str) for key in _SPEAKER_KEYS) and len(item) > 1
