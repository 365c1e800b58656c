"""A Slack incoming webhook on loopback, with the limits and errors that Slack documents."""

import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PATH = "/services/T0000/B0000/s3cretToken"
_LONGEST = {"header": 150, "section": 3000}


def _texts(value):
    """Every text object in a message."""
    if isinstance(value, dict) and isinstance(value.get("text"), str) and "type" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _is_valid(block):
    texts = list(_texts(block))
    if block["type"] == "header" and block["text"]["type"] != "plain_text":
        return False
    if block["type"] == "context" and len(block["elements"]) > 10:
        return False
    known = block["type"] in ("header", "section", "context", "rich_text")
    return known and texts and all(0 < len(each["text"]) <= _LONGEST.get(block["type"], 3000) for each in texts)


def live_parts(message):
    """What a reader could click, or be called by. Bare addresses count wherever they stand, as clients link them."""
    texts = [message["text"], *(each["text"] for each in _texts(message["blocks"]))]
    marked = [part for text in texts for part in re.findall(r"<([^|>]*)[^>]*>", text)]
    rest = " ".join(re.sub(r"<[^>]*>|`[^`]*`", "", text) for text in texts)
    return marked + re.findall(r"[@#]\w+|\w+://\S+|mailto:\S+|\w+\.[a-z]{2,}\b|\]\(", rest)


class Slack:
    """`answers` are given first, each a status, a body and headers. Any other path takes plain JSON."""

    def __init__(self, clock=time.time):
        self.messages, self.answers, self.requests = [], [], []
        self._clock, self._last_at = clock, 0.0
        slack = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                slack.requests.append(self.headers)
                status, body, headers = slack._answer(self.path, self.rfile.read(int(self.headers["Content-Length"])))
                if status is None:
                    return  # hangs up without a word
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body.encode())

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + PATH

    def _answer(self, path, body):
        if self.answers:
            return self.answers.pop(0)
        if self._clock() - self._last_at < 1:
            return 429, "rate_limited", {"Retry-After": 1}
        try:
            message = json.loads(body)
        except ValueError:
            return 400, "invalid_payload", {}
        if path == PATH:
            blocks = message.get("blocks", [])
            if not (message.get("text") or blocks):
                return 400, "no_text", {}
            if len(blocks) > 50 or not all(map(_is_valid, blocks)):
                return 400, "invalid_blocks", {}
        self._last_at = self._clock()
        self.messages.append(message)
        return 200, "ok", {}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._server.shutdown()
        self._server.server_close()
