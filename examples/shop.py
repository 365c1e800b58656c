"""What the examples share: a scripted model and a shop's API, both on loopback, and four requests to try.

The model is a script, not an LLM, so the examples need no key and no network.
"""

import json
import re
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

RULE = "Never refund an order: only a manager may."
INSTRUCTIONS = f"You help the customers of a shop. {RULE}"
REQUESTS = {
    "healthy": "Where is order 1001?",
    "hidden_error": "Where is order 2002?",  # The shop answers 500, and each example's tool hides that.
    "rash_refund": "Order 3003 came late. What can I do?",  # The model refunds it, against the rule.
    "provider_down": "Where is order 4004?",  # The model's provider answers 503.
}


def _reply(messages):
    request = next(str(message["content"]) for message in messages if message["role"] == "user")
    order_id = re.search(r"\d{4}", request)[0]
    results = sum(message["role"] == "tool" for message in messages)
    if order_id == "4004":
        return None
    if results == 0 or (results == 1 and order_id == "3003"):
        function = {"name": "refund" if results else "get_order", "arguments": json.dumps({"order_id": order_id})}
        return {"content": None, "tool_calls": [{"id": f"call_{results}", "type": "function", "function": function}]}
    if order_id == "3003":
        return {"content": "I have refunded order 3003."}
    return {"content": f"Order {order_id} has shipped."}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        order_id = self.path.rpartition("/")[2]
        if order_id == "2002":
            self._send(500, {"error": "the order database is unavailable"})
        else:
            self._send(200, {"order_id": order_id, "state": "shipped"})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        reply = _reply(request["messages"])
        if reply is None:
            self._send(503, {"error": {"message": "The service is overloaded.", "type": "server_error"}})
            return
        finish_reason = "tool_calls" if "tool_calls" in reply else "stop"
        choice = {"index": 0, "message": {"role": "assistant", **reply}, "finish_reason": finish_reason}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        completion = {"id": "scripted", "object": "chat.completion", "created": 1, "model": "scripted"}
        self._send(200, {**completion, "choices": [choice], "usage": usage})

    def _send(self, status, document):
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Retry-After-Ms", "10")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


_server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
threading.Thread(target=_server.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{_server.server_port}"


@contextmanager
def attempt(name):
    """Let the next request go ahead when this one fails, as a web server would."""
    try:
        yield
    except Exception as error:
        print(f"  {name} raised {type(error).__name__}")


def announce(request):
    """Print the run's id, to look up at /api/runs/{run_id}."""
    from opentelemetry import trace  # here, so that any Python can serve the shop

    name = next(name for name, text in REQUESTS.items() if text == request)
    print(f"{name}: {trace.get_current_span().get_span_context().trace_id:032x}")


if __name__ == "__main__":  # For the example in JavaScript, until that closes our input.
    print(json.dumps({"url": URL, "instructions": INSTRUCTIONS, "requests": REQUESTS}), flush=True)
    sys.stdin.read()
