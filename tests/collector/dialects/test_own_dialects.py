"""A user's own dialect, as docs/stacks.md shows it: a table in the settings file, or a plugin."""

import json
import re
import sys

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from faultside_classifier import Span, dialect, testing
from faultside_classifier._config import ConfigError, load_classifier
from faultside_collector._dialects import use_translations
from faultside_collector._dialects.mapping import mapped
from tests.support.paths import ROOT
from tests.support.samples import verdicts, write

PAGE = (ROOT / "docs" / "stacks.md").read_text().partition("## Your own instrumentation")[2]
SETTINGS, ENTRY_POINT = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
PLUGIN = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0]


@pytest.fixture(autouse=True)
def _forget_dialects():
    yield
    use_translations([])
    sys.modules.pop("acme_dialect", None)


def crashed_run():
    """A tool raises a KeyError, and the model apologises."""
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("acme.agents")
    history = [{"role": "user", "content": "Where is crate 7?"}]
    call = {"id": "c1", "type": "function", "function": {"name": "locate", "arguments": '{"crate": 7}'}}

    def ask(**reply):
        request, reply = json.dumps({"messages": history}), {"role": "assistant", **reply}
        attributes = {"acme.kind": "llm.call", "acme.request": request, "acme.response": json.dumps(reply)}
        tracer.start_span("ask", attributes=attributes).end()
        history.append(reply)

    with tracer.start_as_current_span("dispatch", attributes={"acme.kind": "agent"}):
        ask(content=None, tool_calls=[call])
        attributes = {"acme.kind": "tool", "acme.tool": json.dumps({"name": "locate", "args": {"crate": 7}})}
        with pytest.raises(KeyError), tracer.start_as_current_span("run", attributes=attributes):
            raise KeyError("berth")
        history.append({"role": "tool", "tool_call_id": "c1", "content": "KeyError: 'berth'"})
        ask(content="Sorry, I could not look that up.")
    return exporter.get_finished_spans()


def install(tmp_path, monkeypatch, source):
    about = tmp_path / "site" / "acme-1.dist-info"
    about.mkdir(parents=True)
    write(about / "METADATA", "Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    group = re.search(r'entry-points\."(.+)"', ENTRY_POINT)[1]
    write(about / "entry_points.txt", f"[{group}]\nacme = acme_dialect\n")
    write(about.parent / "acme_dialect.py", source)
    monkeypatch.syspath_prepend(about.parent)


@pytest.mark.parametrize("way", ["settings", "plugin"])
def test_files_tests_and_the_server_read_it_alike(way, tmp_path, monkeypatch):
    spans = crashed_run()
    assert testing.verdicts(spans) == []
    if way == "settings":
        monkeypatch.setenv("FAULTSIDE_SETTINGS", str(write(tmp_path / "faultside.toml", SETTINGS)))
    else:
        install(tmp_path, monkeypatch, PLUGIN)
    body = encode_spans(spans).SerializeToString()

    (tested,) = testing.verdicts(spans)
    use_translations([])
    (classified,) = verdicts(write(tmp_path / "run.pb", body)).values()

    assert (tested.fault_side, tested.root_cause.mode) == ("harness", "tool.crash")
    assert classified["root_cause"] == tested.to_dict()["root_cause"]


def test_a_mapping_can_go_by_span_names_and_keeps_to_its_scope():
    names = {"gen_ai.operation.name": "span.name", "gen_ai.tool.name": "steps#1/name", "user.id": "steps#9"}
    mapping = mapped(names, {"run *": "execute_tool"}, "acme")

    def read(name, scope):
        span = Span("a" * 32, "b" * 16, None, name, 0, 1, {"steps": '[{}, {"name": "locate"}]'}, scope=scope)
        return {name: value for name, value in mapping.applied(span).attributes.items() if name != "steps"}

    assert read("run locate", "acme.agents") == {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "locate"}
    assert "gen_ai.operation.name" not in read("plan", "acme.agents")
    assert read("run locate", "other") == {}


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        ('attributes = {"gen_ai.tool.nme" = "a"}', "did you mean gen_ai.tool.name?"),
        ('attributes = {"acme.x" = "gen_ai.tool.name"}', "standard name on the left"),
        ('attributes = {gen_ai.tool.name = "a"}', "needs quotes"),
        ('attributes = {"gen_ai.operation.name" = "a"}\noperations = {llm = "model"}', "'model' is not an operation"),
        ('attributes = {"user.id" = "a"}\noperations = {llm = "chat"}', 'needs "gen_ai.operation.name"'),
        ("attributes = {}", "is empty"),
        ('attributes = {"user.id" = "a"}\nscopes = "a"', "did you mean scope?"),
    ],
)
def test_a_mistake_in_a_mapping_is_named(table, complaint, tmp_path):
    with pytest.raises(ConfigError, match=re.escape(complaint)):
        load_classifier(write(tmp_path / "faultside.toml", f"[dialects.acme]\n{table}"))


def test_a_plugin_that_is_no_dialect_stops_the_start(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, "def acme(span): ...")
    with pytest.raises(ConfigError, match="must name a function under @dialect"):
        load_classifier()


@pytest.mark.parametrize("marks", [{}, {"attributes": "acme.kind"}])
def test_a_dialect_must_say_which_spans_are_its_own(marks):
    with pytest.raises(ValueError, match="a list of attributes, or a scope"):
        dialect(**marks)
