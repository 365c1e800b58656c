"""Prometheus, Alertmanager and a webhook, on free loopback ports."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.support.paths import ROOT
from tests.support.server import wait_for

DEPLOY = ROOT / "deploy"
_CHECKERS = ROOT / ".cache/monitoring/conda/bin"


def program(name):
    found = shutil.which(name, path=os.pathsep.join([str(_CHECKERS), os.environ.get("PATH", "")]))
    return found or pytest.skip(f"{name} is not installed; run .ci/install/monitoring.sh")


def run(name, *args, **options):
    """The program's output, if it succeeds."""
    done = subprocess.run([program(name), *map(str, args)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def _daemon(name, folder, *args):
    log = folder / f"{name}.log"
    with log.open("w") as output:
        command = [program(name), "--web.listen-address=127.0.0.1:0", *args]
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=folder)

    def listening():
        assert process.poll() is None, log.read_text()
        return re.search(r'"Listening on".* address=(127\.0\.0\.1:[1-9]\d*)', log.read_text())

    try:
        address = wait_for(listening, f"{name} to listen")[1]
        with httpx.Client(base_url=f"http://{address}", trust_env=False, timeout=60) as http:
            wait_for(lambda: http.get("/-/ready").is_success, f"{name} to be ready")
            yield http
    finally:
        process.kill()
        process.wait()


def alertmanager(folder, config):
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    flags = ("--config.file=alertmanager.yml", "--storage.path=alertmanager", "--cluster.listen-address=")
    return _daemon("prometheus-alertmanager", folder, *flags)


def prometheus(folder, config):
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = ("--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--enable-feature=exemplar-storage")
    return _daemon("prometheus", folder, *flags)


@contextmanager
def sink(status=200):
    """An HTTP server that keeps what is posted to it. Yields its URL and a list of (path, headers, body)."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(status)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()
