"""The registry, and what is said of input that no format reads."""

import json

import pytest

from faultside_collector._files import one_file, records
from tests.support.samples import FILES, chat, cli, sample, verdicts, write

FIXTURES = sorted(path for path in FILES.glob("*/*"))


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


def test_one_bad_run_in_a_document_costs_only_itself(tmp_path):
    (results,) = sample("tau2/healthy.json")
    results["simulations"].insert(0, results["simulations"][0] | {"messages": 3})
    assert len(verdicts(write(tmp_path / "results", [results]), exit_code=2)) == 1
