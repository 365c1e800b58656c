"""Agent runs for the pipeline benchmarks: model and tool spans of about 1 KB, in OTel's GenAI conventions."""

import gzip
import json
import os
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from faultside_collector._otlp import Origin, RawSpan, decode_json, encode_protobuf, pack, read_protobuf
from faultside_collector._spans import Event, Span

SPANS_A_REQUEST = 512  # the stock exporters' batch
_TRACE = "ab" * 16
_TOKEN = "RUNTOKEN"
_CONVERSATION = "CONVERSATION"
_WORDS = (
    "order parcel customer invoice address warehouse delivery payment item price stock carrier label weight note "
    "the a of for with from was is has will sent packed held moved paid due open early local second express"
).split()
_origins: dict[tuple[bytes, bytes], Origin] = {}
_TOOLS = ("find_order", "check_stock", "quote_shipping", "read_policy")


def _text(rng: random.Random, size: int) -> str:
    return f"{_TOKEN} {' '.join(rng.choices(_WORDS, k=size // 4))}"[:size]


def _message(role: str, **part: object) -> str:
    return json.dumps([{"role": role, "parts": [part]}])


def _chat(shown: str, reply: str, turn: int) -> dict[str, object]:
    """The provider keeps the history, so that a span is as large at the end of a run as at its start."""
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        **({"gen_ai.request.previous_response.id": f"resp_{turn - 1}"} if turn else {}),
        "gen_ai.input.messages": shown,
        "gen_ai.output.messages": reply,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 200 + 150 * turn,
        "gen_ai.usage.output_tokens": 40,
    }


def agent_run(
    steps: int, seed: int = 0, *, service: str = "shop", crash: bool = False, place: int | None = None
) -> list[Span]:
    """With `crash`, the last tool raises. With `place`, it is that turn of a conversation."""
    rng, spans = random.Random(seed), []

    def add(name: str, attributes: dict[str, object]) -> None:
        start = (1_700_000_000 + (place or 0) * 2 * steps + len(spans)) * 10**9
        attributes |= {} if place is None else {"gen_ai.conversation.id": _CONVERSATION}
        ids = _TRACE, f"{len(spans) + 2:016x}", f"{1:016x}"
        spans.append(Span(*ids, name, start, start + 9 * 10**8, attributes, resource={"service.name": service}))

    shown = request = _message("user", type="text", content=_text(rng, 380))
    turns = (steps - 2) // 2
    for turn in range(turns):
        name, call_id = rng.choice(_TOOLS), f"call_{turn}"
        arguments = {"query": _text(rng, 60), "page": turn}
        result = json.dumps({"id": f"{_TOKEN}-{turn}", "count": rng.randrange(99), "notes": _text(rng, 480)})
        asked = _message("assistant", type="tool_call", id=call_id, name=name, arguments=arguments)
        add("chat gpt-4o", _chat(shown, asked, turn))
        tool = {"operation.name": "execute_tool", "tool.name": name, "tool.type": "function", "tool.call.id": call_id}
        tool |= {"tool.call.arguments": json.dumps(arguments), "tool.call.result": result}
        add(f"execute_tool {name}", {f"gen_ai.{key}": value for key, value in tool.items()})
        if crash and turn == turns - 1:
            raised = {"exception.type": "KeyError", "exception.message": "'price'"}
            result = "KeyError: 'price'"
            spans[-1].attributes.pop("gen_ai.tool.call.result")
            spans[-1] = replace(spans[-1], status_code=2, events=[Event("exception", spans[-1].end_ns, raised)])
        shown = _message("tool", type="tool_call_response", id=call_id, response=result)
    answer = _message("assistant", type="text", content=_text(rng, 200))
    add("chat gpt-4o", _chat(shown, answer, turns))
    agent = {"operation.name": "invoke_agent", "agent.name": "clerk", "input.messages": request}
    add("invoke_agent clerk", {f"gen_ai.{key}": value for key, value in {**agent, "output.messages": answer}.items()})
    spans[-1] = replace(spans[-1], span_id=f"{1:016x}", parent_id=None, start_ns=spans[0].start_ns - 1)
    return spans


@cache
def _template(steps: int, variant: int, service: str, crash: bool, place: int | None = None) -> list[RawSpan]:
    spans = read_protobuf(encode_protobuf(agent_run(steps, variant, service=service, crash=crash, place=place))).spans
    return [replace(span, origin=_shared(spans[0].origin)) for span in spans]


def _shared(origin: Origin) -> Origin:
    """An exporter writes a scope once for all its spans. `pack` does so for spans that share the very object."""
    return _origins.setdefault((origin.resource, origin.scope), origin)


def copy_of(template: list[RawSpan]) -> Iterator[RawSpan]:
    """The run under a new id and with text of its own, so that no cache has seen it."""
    old, new = template[0].trace_id, os.urandom(16)
    token = new.hex()[: len(_TOKEN)].encode()
    return (RawSpan(new, span.origin, span.data.replace(old, new).replace(_TOKEN.encode(), token)) for span in template)


def new_run(steps: int, rng: random.Random, *, service: str = "shop", crash: bool | None = None) -> Iterator[RawSpan]:
    """Unless told, one run in ten has a tool that raises."""
    return copy_of(_template(steps, rng.randrange(3), service, rng.random() < 0.1 if crash is None else crash))


def conversations(runs: int, turns: int, steps: int, rng: random.Random) -> Iterator[Iterator[RawSpan]]:
    """The first turn of each, then the second, and so on."""
    names = [os.urandom(len(_CONVERSATION) // 2).hex().encode() for _ in range(max(1, runs // turns))]
    for number in range(runs):
        place, which = divmod(number, len(names))
        spans = copy_of(_template(steps, rng.randrange(3), "shop", rng.random() < 0.1, place))
        yield iter([replace(span, data=span.data.replace(_CONVERSATION.encode(), names[which])) for span in spans])


def heavy_run(spans: int, size: int) -> Iterator[RawSpan]:
    """Tool calls with large results, and no end."""
    rng, trace_id = random.Random(), os.urandom(16).hex()
    tool = agent_run(4)[1]
    for number in range(spans):
        attributes = {**tool.attributes, "gen_ai.tool.call.id": f"call_{number}"}
        attributes["gen_ai.tool.call.result"] = _text(rng, 1000) * (size // 1000)
        span = replace(tool, trace_id=trace_id, span_id=f"{number + 2:016x}", attributes=attributes)
        yield from read_protobuf(encode_protobuf([replace(span, start_ns=2 * number, end_ns=2 * number + 1)])).spans


def interleave(runs: Iterable[Iterator[RawSpan]], at_once: int, rng: random.Random) -> Iterator[RawSpan]:
    """Each span comes from one of the `at_once` runs under way, picked at random."""
    waiting = iter(runs)
    going = [run for _, run in zip(range(at_once), waiting, strict=False)]
    while going:
        place = rng.randrange(len(going))
        if span := next(going[place], None):
            yield span
        elif run := next(waiting, None):
            going[place] = run
        else:
            going.pop(place)


def requests(spans: Iterable[RawSpan], size: int = SPANS_A_REQUEST) -> Iterator[bytes]:
    batch = []
    for span in spans:
        batch.append(span)
        if len(batch) == size:
            yield from pack(batch, 2**26)
            batch = []
    yield from pack(batch, 2**26)


def recorded_runs(folder: Path) -> list[list[RawSpan]]:
    """The traces in the gzipped OTLP/JSON Lines files under a folder."""
    traces: dict[bytes, list[RawSpan]] = {}
    for file in sorted(folder.rglob("*.gz")):
        for line in gzip.decompress(file.read_bytes()).splitlines():
            for span in read_protobuf(encode_protobuf(decode_json(json.loads(line)))).spans:
                traces.setdefault(span.trace_id, []).append(replace(span, origin=_shared(span.origin)))
    return list(traces.values())


def parse_into_dicts(body: bytes) -> list[dict[str, object]]:
    """The yardstick: the least that any reader of OTLP must do."""
    return [
        {
            "trace_id": span.trace_id.hex(),
            "span_id": span.span_id.hex(),
            "parent_id": span.parent_span_id.hex(),
            "name": span.name,
            "start": span.start_time_unix_nano,
            "end": span.end_time_unix_nano,
            "status": span.status.code,
            "attributes": _attributes(span.attributes),
            "events": [{"name": event.name, "attributes": _attributes(event.attributes)} for event in span.events],
        }
        for resource in TracesData.FromString(body).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def _attributes(pairs):
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return getattr(value, kind) if kind else None
