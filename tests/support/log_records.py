"""OTLP log records, as JSON and as protobuf."""

import base64
import copy

from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from faultside_collector._otlp.encode import any_value, key_values


def record(name, span=None, body=None, *, at=1, **attributes):
    """Attributes are named with `__` for a dot."""
    ids = {"traceId": span.trace_id, "spanId": span.span_id} if span else {}
    pairs = key_values({key.replace("__", "."): value for key, value in attributes.items()})
    return {"eventName": name, "timeUnixNano": str(at), "body": any_value(body), "attributes": pairs, **ids}


def evaluation(label, span=None, **attributes):
    named = {"gen_ai__evaluation__name": "accuracy", "gen_ai__evaluation__score__label": label}
    return record("gen_ai.evaluation.result", span, **named, **attributes)


def document(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


def protobuf(*records):
    records = copy.deepcopy(records)
    for each in records:
        for key in each.keys() & {"traceId", "spanId"}:
            each[key] = base64.b64encode(bytes.fromhex(each[key])).decode()
    return json_format.ParseDict(document(*records), LogsData()).SerializeToString()
