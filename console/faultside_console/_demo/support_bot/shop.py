"""The shop's services, simulated on loopback, and their client."""

import json
import random
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import httpx
from opentelemetry import trace

Json = dict[str, Any]


class ShopError(Exception):
    pass


@dataclass
class Order:
    """What the shop knows of one order, and what is wrong with its services just now."""

    facts: Json
    outages: dict[str, int] = field(default_factory=dict)
    """By service: how many more requests it will fail."""

    def answer(self, method: str, service: str, body: Json) -> tuple[HTTPStatus, Json]:
        if self.outages.get(service, 0) > 0:
            self.outages[service] -= 1
            return HTTPStatus.SERVICE_UNAVAILABLE, {"error": f"the {service} service is overloaded"}
        if method == "PUT":
            self.facts["address"] = body["address"]
            return HTTPStatus.OK, {"address": body["address"], "saved": True}
        if method == "POST":
            self.facts["refunded_cents"] = body["cents"]
            return HTTPStatus.OK, {"refunded_cents": body["cents"]}
        return HTTPStatus.OK, self.facts


orders: dict[str, Order] = {}
_client = httpx.Client(base_url="http://127.0.0.1:0", trust_env=False)


class _Services(BaseHTTPRequestHandler):
    def answer(self) -> None:
        time.sleep(random.uniform(0.01, 0.03))
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        service = self.headers["Host"].partition(".")[0]
        status, reply = orders[self.path.split("/")[2]].answer(self.command, service, asked)
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_GET = do_PUT = do_POST = answer


def open_for_business() -> None:
    """A replay does without this, since it answers the requests from its recording."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Services)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    _client.base_url = f"http://127.0.0.1:{server.server_port}"


def request(method: str, service: str, path: str, **body: Any) -> httpx.Response:
    """Traced as an HTTP instrumentation would trace it."""
    host = f"{service}.shop.test"
    attributes = {"http.request.method": method, "url.full": f"http://{host}{path}", "server.address": host}
    with trace.get_tracer(__name__).start_as_current_span(
        method, kind=trace.SpanKind.CLIENT, attributes=attributes
    ) as span:
        response = _client.request(method, path, json=body or None, headers={"Host": host})
        span.set_attribute("http.response.status_code", response.status_code)
        if response.is_error:
            span.set_status(trace.StatusCode.ERROR)
        return response
