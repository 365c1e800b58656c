"""Small OTLP requests, and a way to wait, for tests of the receivers and the logs."""

import time

from opentelemetry.proto.trace.v1 import trace_pb2

from faultside_collector._otlp import RawSpan, encode_protobuf, read_protobuf
from faultside_collector._otlp.shrink import cut_span
from faultside_collector._spans import Span

RESOURCE = {"service.name": "support-bot"}


def span(trace=1, number=1, **attributes):
    return Span(f"{trace:032x}", f"{number:016x}", None, "step", 1, 2, attributes, resource=RESOURCE, scope="tests")


def raw(*spans):
    """What a receiver would hand to a log."""
    return read_protobuf(encode_protobuf(spans)).spans


def cut_to(span, max_bytes):
    """The raw span, cut so that a request of it alone is no larger."""
    data = cut_span(trace_pb2.Span.FromString(span.data), max_bytes - (span.size - len(span.data)))
    return RawSpan(span.trace_id, span.origin, data)


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return result


class Follower:
    """Reads a log as a worker does, with its cursors in a dict."""

    def __init__(self, log, cursors=None):
        self.reader = log.reader()
        self.cursors = {} if cursors is None else cursors
        self.partitions = set()
        self.records = []
        self.spans = []
        self.clocks = {}
        self.skipped = 0

    def poll(self, timeout=0.02):
        polled = self.reader.poll(timeout)
        self.partitions = self.partitions - set(polled.revoked) | set(polled.assigned)
        for partition in polled.assigned:
            self.reader.seek(partition, self.cursors.get(partition))
        for record in polled.records:
            self.records.append(record)
            self.spans += record.spans()
            self.cursors[record.partition] = record.offset + 1
        self.clocks.update(polled.clocks)
        self.skipped += polled.skipped
        return polled

    def until(self, condition):
        eventually(lambda: self.poll() and condition())

    def catch_up(self):
        """Reads until log time has passed this moment, and returns every span read so far."""
        now = time.time()
        self.until(lambda: self.partitions and all(self.clocks.get(each, 0) >= now for each in self.partitions))
        return self.spans

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.reader.close()
