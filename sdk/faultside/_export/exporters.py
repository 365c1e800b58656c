"""Chooses and builds the stock OTLP exporter, which reads the other `OTEL_EXPORTER_OTLP_*` variables itself."""

import logging
import os
import threading
from urllib.parse import urlsplit

from opentelemetry.sdk import environment_variables as env
from opentelemetry.sdk.trace.export import SpanExporter

from faultside._state import UsageError

EXPORT_THREAD = "faultside-export"
_PROTOCOLS = ("http/protobuf", "grpc")
_EXPORTER_LOGGERS = (
    "opentelemetry.exporter.otlp.proto.http.trace_exporter",
    "opentelemetry.exporter.otlp.proto.grpc.exporter",
)


class _LastComplaint(logging.Filter):
    """Stock exporters log every retry. From our thread, only the latest is kept, to be quoted once."""

    text = ""

    def filter(self, record: logging.LogRecord) -> bool:
        if threading.current_thread().name != EXPORT_THREAD:
            return True
        if record.levelno >= logging.WARNING:
            self.text = record.getMessage()[:300]
        return False


last_complaint = _LastComplaint()


def check_destination(endpoint: str | None, protocol: str | None) -> None:
    if protocol is not None and protocol not in _PROTOCOLS:
        raise ValueError(f"protocol must be {' or '.join(map(repr, _PROTOCOLS))}")
    if endpoint is not None:
        url = urlsplit(str(endpoint))
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("endpoint must be a URL such as http://localhost:4318")


def make_exporter(endpoint: str | None, protocol: str | None) -> SpanExporter:
    for name in _EXPORTER_LOGGERS:
        logging.getLogger(name).addFilter(last_complaint)
    protocol = (
        protocol
        or os.environ.get(env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL)
        or os.environ.get(env.OTEL_EXPORTER_OTLP_PROTOCOL)
        or "http/protobuf"
    ).strip()
    if protocol == "grpc":
        try:
            from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
        except ImportError:
            raise UsageError("gRPC needs faultside-sdk's `grpc` extra; nothing is exported") from None
        return GrpcExporter(endpoint=endpoint)
    # Python has no exporter for http/json, and every OTLP/HTTP receiver takes protobuf.
    if protocol not in ("http/protobuf", "http/json"):
        raise UsageError(f"{env.OTEL_EXPORTER_OTLP_PROTOCOL} must be http/protobuf or grpc; nothing is exported")
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter(endpoint=endpoint and endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces")
