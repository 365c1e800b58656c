"""The registry, and what is said of input that no format reads."""

import json
from pkgutil import iter_modules

import pytest

from faultside_collector._files import formats, one_file, records
from tests.support.samples import FILES, chat, cli, read, sample, verdicts, write

FIXTURES = sorted(path for path in FILES.glob("*/*"))


def test_each_format_has_a_fixture_that_it_reads(monkeypatch):
    used, ask = [], one_file._format_of
    monkeypatch.setattr(one_file, "_format_of", lambda *args: used.append(ask(*args)) or used[-1])
    for path in FIXTURES:
        runs, problems = read(path)
        assert (len(runs), problems) == (1, []), path
    for module in iter_modules(formats.__path__):
        declared = vars(getattr(formats, module.name)).values()
        assert any(found is each for found in filter(None, used) for each in declared), module.name


@pytest.mark.parametrize("name", ["jaeger/failing.json", "tau2/failing.json", "inspect_ai/failing.json"])
def test_a_large_document_is_read_item_by_item(name, monkeypatch):
    (document,) = sample(name)
    monkeypatch.setattr(records, "SPLIT_ABOVE", 50)
    key = next(key for key in ("data", "simulations", "samples") if key in document)
    text = json.dumps(document | {key: document[key] * 3})
    chunks = (text[at : at + 40] for at in range(0, len(text), 40))
    assert [record.value[key] for record in records.read_records(chunks, one_file._LONG_LISTS)] == [document[key]] * 3


LOOKALIKES = {
    "exported from LangSmith": [{"id": "1", "run_type": "llm", "inputs": {}}],
    "a Zipkin span": [[{"traceId": "1", "id": "2", "localEndpoint": {}}]],
    "messages under 'conversations'": [{"conversations": [{"from": "human", "value": "Hello"}] * 2}],
    "messages under 'request.history'": [{"request": {"history": chat("a")["messages"]}}],
    "without its observations": [{"data": [{"id": "1", "htmlPath": "/traces/1"}]}],
    "spans as CSV": "name,start_time,context.trace_id\nchat,2026-01-01,1\n",
    "Parquet": b"PAR1\x15\x04",
}


@pytest.mark.parametrize("seems", LOOKALIKES)
def test_what_looks_like_an_agents_is_named(tmp_path, seems):
    path = write(tmp_path / "export", LOOKALIKES[seems])
    for given in (path, tmp_path):
        result = cli("classify", given)
        assert (result.exit_code, seems in result.stderr) == (2, True)
    write(tmp_path / "runs.jsonl", [chat("a")])
    result = cli("classify", tmp_path)
    assert (result.exit_code, seems in result.stderr) == (0, True)


def test_spans_of_an_unknown_dialect_are_named(tmp_path):
    attributes = {"acme.llm.model": "demo-1", "acme.prompt": "Hello", "acme.completion": "Hello.", "acme.tokens": 3}
    span = {"trace_id": "1", "span_id": "2", "name": "llm call", "start_time": 1767261600, "attributes": attributes}
    result = cli("classify", write(tmp_path / "spans", [span]))
    assert (result.exit_code, "1 span could not be read" in result.stderr, "acme" in result.stderr) == (2, True, True)


def test_one_bad_run_in_a_document_costs_only_itself(tmp_path):
    (results,) = sample("tau2/healthy.json")
    results["simulations"].insert(0, results["simulations"][0] | {"messages": 3})
    assert len(verdicts(write(tmp_path / "results", [results]), exit_code=2)) == 1
