"""However a file was saved, its verdicts are those of the clean file."""

import gzip
import io
import json
import random
import re

import pytest
from google.protobuf import proto
from google.protobuf.json_format import MessageToJson
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import ConsoleSpanExporter

from faultside_collector._files import protobuf as protobuf_reader
from faultside_collector._files import records, sources, spool
from faultside_collector._files.formats.otlp import OTLP
from tests.support.samples import (
    chat,
    good_and_crashed,
    lines,
    otlp,
    protobuf,
    session,
    trajectory,
    verdicts,
    write,
)


@pytest.fixture(scope="module")
def spans():
    return good_and_crashed()


@pytest.fixture(params=["otlp", "chat", "claude_code", "atif"])
def sample(request, spans):
    return {
        "otlp": otlp(spans),
        "chat": [chat("a"), chat("b", declined=True)],
        "claude_code": [*session("a"), *session("b", subtype="error_max_turns")],
        "atif": [trajectory("a"), trajectory("b")],
    }[request.param]


@pytest.fixture
def clean(tmp_path, spans):
    found = verdicts(write(tmp_path / "clean", otlp(spans)))
    assert sorted(verdict["outcome"] for verdict in found.values()) == ["failed", "ok"]
    return found


def indented(sample):
    return "\n".join(json.dumps(record, indent=2, ensure_ascii=False) for record in sample)


SAVED_AS = {
    "byte-order mark": lambda sample: lines(sample).encode("utf-8-sig"),
    "files with marks, joined": lambda sample: b"".join(lines([record]).encode("utf-8-sig") for record in sample),
    "UTF-16": lambda sample: lines(sample).encode("utf-16"),
    "UTF-16 big-endian": lambda sample: ("\ufeff" + lines(sample)).encode("utf-16-be"),
    "UTF-16 with no mark": lambda sample: lines(sample).encode("utf-16-le"),
    "UTF-16 after a blank line": lambda sample: ("\n" + lines(sample)).encode("utf-16-le"),
    "UTF-32": lambda sample: lines(sample).encode("utf-32"),
    "CRLF": lambda sample: lines(sample).replace("\n", "\r\n"),
    "CR": lambda sample: lines(sample).replace("\n", "\r"),
    "blank lines": lambda sample: "\n" + lines(sample).replace("\n", "\n \t\n\n"),
    "no line breaks": lambda sample: lines(sample).replace("\n", ""),
    "indented": indented,
    "indented CRLF UTF-16": lambda sample: indented(sample).replace("\n", "\r\n").encode("utf-16"),
    "array": json.dumps,
    "indented array": lambda sample: json.dumps(sample, indent="\t"),
    "array of lines": lambda sample: "[" + ",\n".join(map(json.dumps, sample)) + "]",
    "sorted keys": lambda sample: "\n".join(json.dumps(record, sort_keys=True) for record in sample),
    "everything twice": lambda sample: lines(sample) * 2,
    "gzip": lambda sample: gzip.compress(lines(sample).encode()),
    "gzip members": lambda sample: b"".join(gzip.compress(lines([record]).encode()) for record in sample),
    "gzip of UTF-16": lambda sample: gzip.compress(lines(sample).encode("utf-16")),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, sample, way):
    expected = verdicts(write(tmp_path / "clean", sample))
    assert len(expected) == 2
    assert verdicts(write(tmp_path / "other", SAVED_AS[way](sample))) == expected


@pytest.mark.parametrize("way", ["indented CRLF UTF-16", "array", "gzip", "byte-order mark"])
def test_it_does_not_matter_where_reads_end_or_what_goes_to_disk(tmp_path, sample, way, monkeypatch):
    expected = verdicts(write(tmp_path / "clean", sample))
    monkeypatch.setattr(sources, "_CHUNK", 7)
    monkeypatch.setattr(records, "SPLIT_ABOVE", 50)
    monkeypatch.setattr(spool, "MEMORY_LIMIT", 1500)
    assert verdicts(write(tmp_path / "other", SAVED_AS[way](sample))) == expected


@pytest.mark.parametrize("way", ["CRLF", "gzip", "UTF-16"])
def test_standard_input(tmp_path, sample, way):
    data = write(tmp_path / "other", SAVED_AS[way](sample)).read_bytes()
    assert verdicts("-", stdin=data) == verdicts(write(tmp_path / "clean", sample))


def test_formats_can_share_a_file(tmp_path, spans, clean):
    found = verdicts(write(tmp_path / "mixed", [chat("a"), *session("b"), *otlp(spans), trajectory("c")]))
    assert set(found) == {"a", "b", "c", *clean}


def test_upper_case_ids(tmp_path, spans, clean):
    shouted = re.sub(r'(?<=Id": ")\w+', lambda match: match[0].upper(), lines(otlp(spans)))
    assert shouted != lines(otlp(spans))
    assert verdicts(write(tmp_path / "upper", shouted)) == clean


@pytest.mark.parametrize("memory_limit", [1, 10**8])
def test_spans_repeated_and_shuffled_over_lines_and_files(tmp_path, spans, clean, memory_limit, monkeypatch):
    monkeypatch.setattr(spool, "MEMORY_LIMIT", memory_limit)
    pieces = [request for span in spans for request in otlp([span])] * 2
    random.Random(1).shuffle(pieces)
    folder = tmp_path / "traces" / "deeper"
    folder.mkdir(parents=True)
    write(folder / "a.jsonl", pieces[::2])
    write(folder.parent / "b.gz", gzip.compress(lines(pieces[1::2]).encode()))
    assert verdicts(folder.parent) == clean


def test_sessions_interleaved_and_spread_over_files(tmp_path):
    expected = verdicts(write(tmp_path / "clean", [*session("a"), *session("b")]))
    mixed = [record for pair in zip(session("a"), session("b"), strict=True) for record in pair]
    assert verdicts(write(tmp_path / "1", mixed[:5]), write(tmp_path / "2", mixed[5:])) == expected


def with_length(message):
    return len(message).to_bytes(4, "big") + message


def delimited(spans):
    file = io.BytesIO()
    for span in spans:
        proto.serialize_length_prefixed(encode_spans([span]), file)
    return file.getvalue()


PROTOBUF = {
    "one request": protobuf,
    "requests end to end": lambda spans: b"".join(protobuf([span]) for span in spans),
    "the Collector's file exporter": lambda spans: b"".join(with_length(protobuf([span])) for span in spans),
    "length-delimited": delimited,
    "gzip": lambda spans: gzip.compress(protobuf(spans)),
    "protobuf's own JSON": lambda spans: MessageToJson(encode_spans(spans)),
    "its field names": lambda spans: MessageToJson(encode_spans(spans), preserving_proto_field_name=True),
}


@pytest.mark.parametrize("split_above", [10, 10**7])
@pytest.mark.parametrize("way", PROTOBUF)
def test_protobuf(tmp_path, spans, clean, way, split_above, monkeypatch):
    monkeypatch.setattr(protobuf_reader, "SPLIT_ABOVE", split_above)
    assert verdicts(write(tmp_path / "misleading.json", PROTOBUF[way](spans))) == clean


def test_the_console_exporter(tmp_path, spans, clean):
    printed = io.StringIO()
    ConsoleSpanExporter(out=printed).export(spans)
    found = verdicts(write(tmp_path / "out.log", printed.getvalue()))

    def but_for_time(verdict):  # the exporter prints microseconds
        return {key: value for key, value in verdict.items() if key not in ("started_at", "duration_s", "measures")}

    assert list(map(but_for_time, found.values())) == list(map(but_for_time, clean.values()))
    for run_id, verdict in found.items():
        assert verdict["started_at"] == pytest.approx(clean[run_id]["started_at"], abs=1e-5)


def test_a_large_request_is_read_in_pieces(spans, monkeypatch):
    monkeypatch.setattr(records, "SPLIT_ABOVE", 50)
    request = json.dumps(otlp(spans)[0])
    pieces = list(records.read_records(iter(re.findall(".{1,10}", request)), OTLP.lists))
    counts = [len(piece.value["resourceSpans"][0]["scopeSpans"][0]["spans"]) for piece in pieces]
    assert counts == [1, 1, 1, 1]


def test_the_first_record_comes_before_the_rest_is_read():
    def endless():
        yield "["
        while True:
            yield json.dumps(chat("a")) + ","

    assert next(records.read_records(endless())).value == chat("a")
