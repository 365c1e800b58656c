"""For tests of replay: a small agent with bugs that can be switched on, and its shop and models on loopback."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import faultside
from faultside.testing import capture

REQUEST = "Where is order 1001?"
BROKEN = "Where is order 2002?"


def record(folder, action, **options):
    """The path of a trace file of what `action` does. An exception is how its run ended."""
    with capture(**{"capture_content": True, **options}) as captured, contextlib.suppress(Exception):
        action()
    path = folder / f"{len(list(folder.iterdir()))}.pb"
    path.write_bytes(encode_spans(captured.spans).SerializeToString())
    return path


def reply_to(messages, model="careful"):
    """The careful model looks the order up and says what it saw. The rash one refunds it too."""
    order = next(message["content"] for message in messages if message["role"] == "user")[-5:-1]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    tools = {"careful": ["get_order"], "rash": ["get_order", "refund"], "curious": ["get_order", "get_order"]}[model]
    if len(results) < len(tools):
        arguments = json.dumps({"order": "7" if results and model == "curious" else order})
        function = {"name": tools[len(results)], "arguments": arguments}
        message = {
            "content": None,
            "tool_calls": [{"id": f"c{len(results)}", "type": "function", "function": function}],
        }
    else:
        message = {"content": "I could not look it up." if "error" in results[0] else f"Order {order} has shipped."}
    reason = "stop" if message["content"] else "tool_calls"
    return {"model": model, "choices": [{"message": {"role": "assistant", **message}, "finish_reason": reason}]}


class Loopback(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.asked = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self._send(*((500, {"error": "the database is down"}) if "2002" in self.path else (200, {"state": "shipped"})))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.asked.append(request)
        if self.path.endswith("/messages"):
            self._send(
                200, {"role": "assistant", "content": [{"type": "text", "text": "Shipped."}], "stop_reason": "end_turn"}
            )
        elif request.get("model") == "missing":
            self._send(404, {"error": {"message": "no such model"}})
        else:
            self._send(200, reply_to(request["messages"], request["model"]) if "messages" in request else {})

    def _send(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


_client = httpx.Client(trust_env=False)


class App:
    def __init__(self, url, *, model="careful", hides_errors=False, runs_twice=False, rule="Never refund an order."):
        self.url, self.model, self.rule = url, model, rule
        self.hides_errors, self.runs_twice = hides_errors, runs_twice
        self.ran = []

    @faultside.llm
    def ask(self, messages, tools):
        self.ran.append("ask")
        return reply_to(messages, self.model)

    @faultside.tool
    def get_order(self, order):
        self.ran.append("get_order")
        response = _client.get(f"{self.url}/orders/{order}")
        faultside.record(raw=response)
        return {} if self.hides_errors and response.is_error else response.json()

    @faultside.tool(irreversible=True)
    def refund(self, order):
        self.ran.append("refund")
        return {"refunded": order}

    @faultside.agent
    def support(self, request):
        if self.rule:
            faultside.constraint(self.rule, forbidden_tools=["refund"])
        messages = [{"role": "system", "content": f"Help. {self.rule}"}, {"role": "user", "content": request}]
        while calls := (reply := self.ask(messages, ["get_order", "refund"])["choices"][0]["message"]).get(
            "tool_calls"
        ):
            messages.append(reply)
            for call in calls:
                tool = getattr(self, call["function"]["name"])
                for _ in range(2 if self.runs_twice and tool == self.refund else 1):
                    result = tool(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
        return reply["content"]
