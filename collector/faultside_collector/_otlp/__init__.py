"""OTLP's two encodings. JSON is rewritten as protobuf and read from there, so both give the same spans."""

from faultside_collector._otlp.batch import TRACES, Batch, Origin, RawSpan, Signal, pack, read_protobuf
from faultside_collector._otlp.decode import decode_json, decode_protobuf
from faultside_collector._otlp.encode import encode_json, encode_protobuf
from faultside_collector._otlp.errors import OtlpError, TooLargeError
from faultside_collector._otlp.json_stream import read_json
from faultside_collector._otlp.logs import LOGS, signal_of

__all__ = [
    "LOGS",
    "TRACES",
    "Batch",
    "Origin",
    "OtlpError",
    "RawSpan",
    "Signal",
    "TooLargeError",
    "decode_json",
    "decode_protobuf",
    "encode_json",
    "encode_protobuf",
    "pack",
    "read_json",
    "read_protobuf",
    "signal_of",
]
