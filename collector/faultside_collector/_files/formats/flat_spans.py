"""A span a record, with attributes as a plain object: OpenTelemetry's console exporter, CloudWatch, AgentCore, HALO."""

from collections.abc import Iterator

from faultside_collector._files import exports, values
from faultside_collector._files.format import Format, Part, Rank
from faultside_collector._files.values import Json


def _is_span(record: Json) -> bool:
    return not record.keys().isdisjoint(exports.START) and all(exports.ids_of(record))


def _read(record: Json) -> Iterator[Part]:
    yield exports.read_span(record)
    yield from filter(_is_span, values.objects(record.get("children"), "children"))


def _read_tree(record: Json) -> Iterator[Part]:
    for trace in record["traces"].values():
        yield from values.objects(values.mapping(trace).get("root_spans"), "root_spans")
    for log in values.objects(record.get("runtime_logs"), "runtime_logs"):
        if "body" in (raw := values.mapping(log.get("raw_message"))):
            yield raw


FLAT_SPANS = Format(name="flat spans", recognises=_is_span, read=_read, rank=Rank.GENERAL)
AGENTCORE_TOOLKIT = Format(
    name="AgentCore",
    recognises=lambda record: "total_span_count" in record and isinstance(record.get("traces"), dict),
    read=_read_tree,
)
