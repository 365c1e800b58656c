"""What a decorated call costs, as a multiple of one raw OpenTelemetry span.

    uv venv .cache/sdk-bench && uv pip install --python .cache/sdk-bench -e . traceloop-sdk  # pip can take very long
    .cache/sdk-bench/bin/python benchmarks/sdk_overhead.py

Each SDK runs in a process of its own, with its usual span processors and an exporter that discards. There, rounds of
its calls alternate with rounds of raw spans, and the figure is the median ratio of the whole process's CPU time,
background threads included. Exits 1 if faultside misses a target.
"""

import contextlib
import importlib.util
import io
import json
import os
import random
import statistics
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

ROUNDS = 31
CALLS = 400
IMPORTS = 9
CASES = ("small", "10 KB text", "10 KB records")
TARGETS = {"small": 1.8, "10 KB text": 2.5}
GUARDED_TARGET = 2.2
IMPORT_TARGET_MS = 100

_WORDS = (
    "the order was shipped from our warehouse on Monday and should reach the customer within 3 working days, unless "
    "the carrier reports a delay. Note: refunds over 200 EUR need a manager's approval; see https://example.com/help"
).split(" ")


def results():
    choose = random.Random(0)
    text = " ".join(choose.choices(_WORDS, k=2_500))[:10_240]
    records = []
    while len(json.dumps(records)) < 10_240:
        title, summary = (" ".join(choose.choices(_WORDS, k=count)) for count in (4, 20))
        records.append({"id": len(records), "title": title, "summary": summary, "price": 19.5, "in_stock": True})
    return {
        "small": {"order_id": "A-1042", "status": "shipped", "items": 2},
        "10 KB text": {"order_id": "A-1042", "text": text},
        "10 KB records": records,
    }


def discarding_exporter():
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

    class Discard(SpanExporter):
        seen = 0

        def export(self, spans):
            self.seen += len(spans)
            return SpanExportResult.SUCCESS

    return Discard()


def set_up_faultside(exporter, **options):
    import faultside
    from faultside._export import pipeline

    pipeline.make_exporter = lambda endpoint, protocol: exporter
    faultside.configure(service="benchmark", strict=True, **options)
    return faultside.tool, faultside.agent, faultside.flush


def set_up_guarded(exporter):
    """Every kind of guard is on, and none fires."""
    import faultside

    tool, agent, flush = set_up_faultside(exporter)
    limits = {"max_calls": 10**6, "max_repeats": 10**6, "max_seconds": 10**6, "max_cost_usd": 5}

    def guarded(function):
        @agent
        def parent():
            faultside.constraint("Rules.", forbidden_tools=["rm"], forbidden_paths=["/etc/*"], enforce=True, **limits)
            function()

        return parent

    return tool, guarded, flush


def set_up_without_provider(exporter):
    import faultside

    return faultside.tool, faultside.agent, faultside.flush


def set_up_traceloop(exporter):
    os.environ["TRACELOOP_TELEMETRY"] = "false"
    from opentelemetry import trace
    from traceloop.sdk import Traceloop, decorators

    with contextlib.redirect_stdout(io.StringIO()):
        Traceloop.init("benchmark", "http://127.0.0.1:1", exporter=exporter, telemetry_enabled=False, instruments=set())
    return decorators.tool(), decorators.agent(), trace.get_tracer_provider().force_flush


CONTENDERS = {
    "faultside": set_up_faultside,
    "faultside, guards on": set_up_guarded,
    "faultside, content off": lambda exporter: set_up_faultside(exporter, capture_content=False),
    "faultside, no provider": set_up_without_provider,
    "traceloop-sdk": set_up_traceloop,
}


def raw_round():
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(discarding_exporter()))
    tracer = provider.get_tracer("raw")
    attributes = {f"attribute.{number}": f"value {number}" for number in range(8)}

    def run():
        with tracer.start_as_current_span("parent"):
            for _ in range(CALLS):
                with tracer.start_as_current_span("raw", attributes=attributes):
                    pass
        provider.force_flush()

    return run


def decorated_round(tool, agent, flush, result):
    @tool
    def look_up(order_id, verbose):
        return result

    @agent
    def parent():
        for _ in range(CALLS):
            look_up("A-1042", verbose=True)

    def run():
        parent()
        flush()

    return run


def cpu_seconds(action):
    started = time.process_time()
    action()
    return time.process_time() - started


def measure(name):
    exporter = discarding_exporter()
    sdk = CONTENDERS[name](exporter)
    raw = raw_round()
    figures = {}
    for case, result in results().items():
        decorated = decorated_round(*sdk, result)
        pairs = [(cpu_seconds(decorated), cpu_seconds(raw)) for _ in range(ROUNDS + 1)][1:]
        figures[case] = statistics.median(ours / theirs for ours, theirs in pairs)
        figures["raw"] = statistics.median(theirs for _, theirs in pairs) / CALLS * 1e6
    expected = 0 if "no provider" in name else len(CASES) * (ROUNDS + 1) * (CALLS + 1)
    if exporter.seen < expected:
        raise SystemExit(f"{name} exported {exporter.seen} of {expected} spans, so its figures are void")
    return figures


def import_ms(module):
    code = f"import time; started = time.process_time(); import {module}; print(time.process_time() - started)"
    return statistics.median(float(run_python("-c", code)) for _ in range(IMPORTS)) * 1000


def export_times():
    """Wall-clock seconds from a span's end to its arrival, and from the app's last line to its exit with no server."""
    arrivals = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            arrivals.append(time.time())
            self.send_response_only(200)
            self.end_headers()

    def app(port, linger):
        code = f"""
import faultside, logging, time
logging.disable()
faultside.configure(endpoint="http://127.0.0.1:{port}")
faultside.tool(lambda: None)()
print(time.time())
time.sleep({linger})"""
        return float(run_python("-c", code))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        ended = app(server.server_port, linger=2)
        # Nothing answers from here on.
        last_line = app(server.server_port, linger=0)
        return arrivals[0] - ended, time.time() - last_line


def run_python(*args):
    # Users' installs have their bytecode cached.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return subprocess.run([sys.executable, *args], check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def main():
    names = list(CONTENDERS)
    modules = ["faultside", "opentelemetry.trace", "traceloop.sdk"]
    if importlib.util.find_spec("traceloop") is None:
        print("traceloop-sdk is not installed, and is left out.\n")
        names, modules = names[:-1], modules[:-1]
    print(f"{'':24}" + "".join(f"{case:>15}" for case in CASES) + f"{'raw span':>12}")
    measured = {}
    for name in names:
        figures = measured[name] = json.loads(run_python(__file__, name))
        print(f"{name:24}" + "".join(f"{figures[case]:14.2f}x" for case in CASES) + f"{figures['raw']:9.0f} µs")
    imports = {module: import_ms(module) for module in modules}
    print("\n" + "\n".join(f"import {module:21}{ms:8.0f} ms" for module, ms in imports.items()))
    delay, exit_time = export_times()
    print(f"\nA span arrived after {delay:.2f} s. With a silent server, exit took {exit_time:.2f} s.")

    missed = [f"{case} is over {limit}x" for case, limit in TARGETS.items() if measured["faultside"][case] > limit]
    if measured["faultside, guards on"]["small"] > GUARDED_TARGET:
        missed.append(f"with guards on, small is over {GUARDED_TARGET}x")
    peer = measured.get("traceloop-sdk")
    missed += [
        f"{case} costs more than the peer" for case in CASES if peer and measured["faultside"][case] > peer[case]
    ]
    if imports["faultside"] >= IMPORT_TARGET_MS:
        missed.append(f"the import takes over {IMPORT_TARGET_MS} ms")
    return "Missed: " + "; ".join(missed) if missed else 0


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(sys.argv[1])))
    else:
        sys.exit(main())
