"""Apps in processes of their own, exporting real OTLP."""

import json
import signal
import socket
import textwrap
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import faultside
from faultside_collector._dialects import read_step
from faultside_collector._otlp import decode_protobuf
from faultside_collector._steps import Status
from tests.support.otlp import eventually
from tests.support.sdk import PATIENCE_S, start_app

PRELUDE = """
import os, signal, sys, time
import faultside
from opentelemetry import trace

@faultside.tool
def work(value=None):
    return value
"""
WORK = "execute_tool work"
NO_TIMER = {"OTEL_BSP_SCHEDULE_DELAY": "999000"}
"""With this, only a flush can have sent a span."""


@pytest.fixture
def start(tmp_path, sink):
    apps = []

    def launch(source, **variables):
        variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": sink.url, **variables}
        apps.append(start_app(tmp_path / "app.py", PRELUDE + textwrap.dedent(source), **variables))
        return apps[-1]

    yield launch
    for app in apps:
        app.kill()
        app.communicate()


@pytest.fixture
def run(start):
    def finish(source, *, logs=0, **variables):
        app = start(source, **variables)
        out, err = app.communicate(timeout=PATIENCE_S)
        assert (app.returncode, len(err.splitlines())) == (0, logs), err
        return out + err

    return finish


def test_the_import_changes_nothing_and_without_a_provider_everything_is_a_no_op(run, sink):
    run("""
        import asyncio, threading
        @faultside.agent
        async def agent():
            with faultside.llm() as call:
                call.record(output="x")
            faultside.constraint("x"), faultside.record(task="t"), faultside.outcome(True)
            yield work(call.run_id)
        async def main():
            return [item async for item in agent()]
        assert asyncio.run(main()) == [None] and faultside.flush() and faultside.carrier() == {}
        assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        assert threading.active_count() == 1 and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        heavy = ("opentelemetry.sdk", "opentelemetry.exporter", "pydantic", "orjson", "httpx", "grpc", "faultside_")
        assert not [name for name in sys.modules if name.startswith(heavy)]
    """)
    assert sink.requests == []


def test_spans_leave_unasked_and_the_standard_variables_work(start, sink):
    start(
        "faultside.configure(); work('private'); input()",
        OTEL_SERVICE_NAME="from-env",
        OTEL_RESOURCE_ATTRIBUTES="service.version=9",
        OTEL_EXPORTER_OTLP_HEADERS="x-team=blue",
        OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
        OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="false",
    )
    ((path, headers, _),) = eventually(lambda: sink.requests)
    assert (path, headers["x-team"], headers["Content-Encoding"]) == ("/v1/traces", "blue", "gzip")
    tool = read_step(sink.spans[0])
    assert (tool.service, tool.version, tool.output.text, tool.output.size) == ("from-env", "9", None, 7)
    assert sink.spans[0].attributes["faultside.callee.version"] == "9"


@pytest.mark.parametrize(
    "variables",
    [{"OTEL_SDK_DISABLED": "true"}, {"OTEL_TRACES_EXPORTER": "none"}, {"OTEL_TRACES_SAMPLER": "always_off"}],
)
def test_the_off_switches(run, sink, variables):
    run("faultside.configure(); assert faultside.agent(work)(1) == 1 and faultside.flush()", **variables)
    assert sink.requests == []


def test_a_bad_protocol_variable_is_named_and_stops_nothing(run):
    assert "must be http/protobuf or grpc" in run(
        "faultside.configure(); work()", logs=1, OTEL_EXPORTER_OTLP_PROTOCOL="smtp"
    )


def test_grpc(run):
    received = []
    export = grpc.unary_unary_rpc_method_handler(lambda body, context: received.extend(decode_protobuf(body)) or b"")
    server = grpc.server(ThreadPoolExecutor(1))
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {"Export": export})])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        run(
            f"faultside.configure(endpoint='http://127.0.0.1:{port}'); work(); assert faultside.flush(100)",
            OTEL_EXPORTER_OTLP_PROTOCOL="grpc",
        )
    finally:
        server.stop(0)
    assert [span.name for span in received] == [WORK]


def test_the_apps_provider_is_joined_and_configuring_twice_is_harmless(run, sink):
    run("""
        from opentelemetry.sdk.trace import SpanLimits, TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
        provider, theirs = TracerProvider(span_limits=SpanLimits(max_attribute_length=200)), InMemorySpanExporter()
        provider.add_span_processor(SimpleSpanProcessor(theirs))
        trace.set_tracer_provider(provider)
        import logging; logging.getLogger("opentelemetry").setLevel(logging.ERROR)
        work("before configure")
        faultside.configure(service="joined")
        faultside.configure(service="joined")
        work("x" * 300)
        assert trace.get_tracer_provider() is provider and len(theirs.get_finished_spans()) == 2
        assert faultside.flush(100)
    """)
    (tool,) = map(read_step, sink.spans)
    # Their length limit cut the value, and that is not the harness's doing either.
    assert (tool.service, len(tool.output.text), tool.output.cut, tool.input.cut) == ("joined", 200, True, True)


def test_exit_flushes_even_spans_from_later_exit_handlers(run, sink):
    run("import atexit; atexit.register(work); faultside.configure(); work()", **NO_TIMER)
    assert sink.names() == [WORK, WORK]


def test_sigterm_flushes_announces_open_calls_and_still_kills(start, sink):
    app = start(
        """
        faultside.configure(heartbeat=999)
        with faultside.agent("killed"):
            work()
            print("ready", flush=True)
            time.sleep(999)
        """,
        **NO_TIMER,
    )
    app.stdout.readline()
    app.terminate()
    assert app.wait(PATIENCE_S) == -signal.SIGTERM
    eventually(lambda: sink.names() == [WORK, "heartbeat invoke_agent killed"])


@pytest.mark.parametrize(
    "order",
    [
        "signal.signal(signal.SIGTERM, handle); faultside.configure()",
        "faultside.configure(); earlier = signal.signal(signal.SIGTERM, lambda *a: (earlier(*a), handle(*a)))",
    ],
    ids=["set before ours", "set after and calls ours"],
)
def test_sigterm_keeps_the_apps_own_handler(start, sink, order):
    app = start(f"handle = lambda *a: sys.exit(7)\n{order}\nwork(); print(flush=True); time.sleep(999)", **NO_TIMER)
    app.stdout.readline()
    app.terminate()
    assert app.wait(PATIENCE_S) == 7
    eventually(lambda: sink.names() == [WORK])


def test_a_killed_tool_was_seen_by_its_heartbeat(start, sink):
    app = start("faultside.configure(heartbeat=0.1); faultside.tool(deadline=60)(lambda query: input())('q')")
    eventually(lambda: sink.spans)
    app.kill()
    beat = read_step(sink.spans[0])
    assert (beat.status, beat.input.text, beat.deadline_s) == (Status.OPEN, '{"query":"q"}', 60)


def test_forked_and_recycled_workers_deliver_every_span_once(run, sink):
    run(
        """
        import multiprocessing, warnings
        from concurrent.futures import ProcessPoolExecutor
        warnings.simplefilter("ignore", DeprecationWarning)
        fork = multiprocessing.get_context("fork")
        faultside.configure()
        with faultside.agent("parent"):
            work("before the fork")
            with fork.Pool(2, maxtasksperchild=1) as pool:
                pool.map(work, range(4), chunksize=1)
            with faultside.carry(ProcessPoolExecutor(1, fork)) as pool:
                pool.submit(work, 4).result()
            if os.fork() == 0:
                work(5)
                os._exit(0)
            os.wait()
        """,
        **NO_TIMER,
    )
    steps = [read_step(span) for span in sink.spans if not span.name.startswith("heartbeat")]
    assert sorted(s.output.text for s in steps if s.name == "work") == [*"012345", "before the fork"]
    assert [s.span_count for s in steps if s.name == "parent"] == [None]
    assert len({s.id for s in steps}) == len(steps)


def test_a_child_stopped_as_it_is_forked_leaves_the_parents_spans_alone(run, sink):
    run(
        """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        os.register_at_fork(after_in_child=lambda: signal.raise_signal(signal.SIGTERM))
        faultside.configure()
        work()
        if os.fork() == 0:
            time.sleep(60)
        assert os.WTERMSIG(os.wait()[1]) == signal.SIGTERM
        """,
        **NO_TIMER,
    )
    assert [span.name for span in sink.spans] == [WORK]


def test_a_worker_that_configures_after_the_fork_flushes_too(run, sink):
    run("if os.fork() == 0:\n    faultside.configure(); work(); os._exit(0)\nos.wait()", **NO_TIMER)
    assert sink.names() == [WORK]


def test_batches_are_split_by_bytes_and_a_bad_span_costs_no_other(run, sink):
    run("""
        faultside.configure()
        for _ in range(100):
            work("x " * 10**6)
        trace.get_tracer("other").start_span("lone \\ud800").end()
        assert faultside.flush(100) and faultside.stats().exported == 101
    """)
    assert sink.names() == [WORK] * 100 + ["lone ?"]
    assert max(size for _, _, size in sink.requests) <= 1 << 20


def test_with_a_silent_server_calls_go_on_memory_is_bounded_and_exit_gives_up(run, sink):
    sink.answering.clear()
    output = run(
        """
        import atexit, json
        atexit.register(lambda: print(json.dumps([dropped, faultside.stats().dropped])))
        faultside.configure()
        for number in range(1000):
            work(f"{number:03} " * 8_000)
        assert not faultside.flush(0.05)
        dropped = faultside.stats().dropped
        """,
        logs=1,
        # The exporter would outwait this test, so only the SDK's own deadline lets the app exit.
        OTEL_EXPORTER_OTLP_TIMEOUT="9999",
    )
    while_running, at_exit = json.loads(output.splitlines()[0])
    assert (1000 - while_running) * 64_000 < 34 << 20
    assert at_exit == 1000
    assert "the export queue is full" in output


def test_a_long_runs_model_calls_all_wait_out_an_outage(start, sink):
    sink.answering.clear()
    app = start(
        """
        import json
        faultside.configure()
        history = []
        for turn in range(200):
            history.append(json.dumps({"role": "tool", "content": f"line {turn}; " * 450}))
            text = f"[{','.join(history)}]"
            trace.get_tracer("app").start_span(str(len(text)), attributes={"messages": text}).end()
        print(flush=True)
        sys.exit(not faultside.flush(100))
        """,
        OTEL_EXPORTER_OTLP_TIMEOUT="9999",
    )
    app.stdout.readline()
    sink.answering.set()
    assert app.wait(PATIENCE_S) == 0
    assert [int(span.name) for span in sink.spans] == [len(span.attributes["messages"]) for span in sink.spans]
    assert sum(int(span.name) for span in sink.spans) > 80e6
    assert len(json.loads(sink.spans[-1].attributes["messages"])) == len(sink.spans) == 200


@pytest.mark.parametrize("sampler", ["traceidratio", "parentbased_traceidratio"])
def test_a_later_outcome_is_never_sampled_away(run, sink, sampler):
    source = "faultside.configure()\nfor n in range(50): faultside.outcome(True, run_id=f'{n + 1:032x}'); work()"
    run(source, OTEL_TRACES_SAMPLER=sampler, OTEL_TRACES_SAMPLER_ARG="0.000000001")
    assert [read_step(span).run_id for span in sink.spans] == [f"{n + 1:032x}" for n in range(50)]


def test_an_unreachable_server_is_logged_once_with_the_cause(run):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        output = run(f"faultside.configure(endpoint='http://127.0.0.1:{closed.getsockname()[1]}'); work()", logs=1)
    assert "faultside is dropping spans" in output


def test_a_refusal_is_counted_and_named(run, sink):
    sink.status = 401
    source = "faultside.configure(); work(); assert not faultside.flush(100); assert faultside.stats().dropped == 1"
    assert "401" in run(source, logs=1)


def test_spans_outlast_an_outage_longer_than_the_exporters_patience(start, sink):
    sink.status = 503
    app = start("faultside.configure(); work(); sys.exit(not faultside.flush(100))", OTEL_EXPORTER_OTLP_TIMEOUT="1")
    eventually(lambda: len(sink.requests) >= 2)
    sink.status = 200
    assert app.wait(PATIENCE_S) == 0
    assert set(sink.names()) == {WORK}


@pytest.mark.parametrize(
    "options",
    [{"endpoint": "localhost:4318"}, {"protocol": "udp"}, {"max_value_bytes": 1}, {"heartbeat": -1}, {"redact": "x"}],
    ids=lambda options: next(iter(options)),
)
def test_a_bad_setting_is_refused_by_name(options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        faultside.configure(**options)
