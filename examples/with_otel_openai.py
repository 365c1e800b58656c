"""A tool loop with no decorator and no faultside import, under OpenTelemetry's own OpenAI instrumentor.

That instrumentor sends prompts and replies as log records, so the app needs a logger provider as well as a tracer's.
"""

import json
import os

import httpx
import shop
from openai import OpenAI
from opentelemetry import logs, trace
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

os.environ.setdefault("OTEL_SERVICE_NAME", "otel-openai")
os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")

spans, records = TracerProvider(), LoggerProvider()
spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
records.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
trace.set_tracer_provider(spans)
logs.set_logger_provider(records)
OpenAIInstrumentor().instrument()
HTTPXClientInstrumentor().instrument()  # Shows the errors that a tool hides.

client = OpenAI(base_url=shop.URL, api_key="unused")


def get_order(order_id):
    response = httpx.get(f"{shop.URL}/orders/{order_id}")
    return response.json() if response.is_success else {}  # The bug: the model never hears of the error.


def refund(order_id):
    return {"order_id": order_id, "refunded": True}


TOOLS = {"get_order": get_order, "refund": refund}
PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
DEFINITIONS = [{"type": "function", "function": {"name": name, "parameters": PARAMETERS}} for name in TOOLS]


def support(request):
    messages = [{"role": "system", "content": shop.INSTRUCTIONS}, {"role": "user", "content": request}]
    while True:
        reply = (
            client.chat.completions.create(model="scripted", messages=messages, tools=DEFINITIONS).choices[0].message
        )
        if not reply.tool_calls:
            return reply.content
        messages.append(reply)
        for call in reply.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


if __name__ == "__main__":
    for name, request in shop.REQUESTS.items():
        # Without a span around the request, as a web framework's instrumentor makes, each call is a trace of its own.
        with shop.attempt(name), trace.get_tracer("shop").start_as_current_span("request"):
            shop.announce(request)
            support(request)
