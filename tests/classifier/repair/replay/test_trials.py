"""Live continuation, against scripted models on loopback."""

import pytest

from faultside_classifier._config import load_classifier
from faultside_classifier._judge.endpoint import parse_panel
from faultside_classifier._repair.replay import ReplayError, load_run
from faultside_classifier._repair.replay.live import Edits
from faultside_classifier._repair.replay.trials import Trial, bearing_on, experiment
from tests.support.replay import BROKEN, REQUEST, App, record


@pytest.fixture
def attempt(tmp_path, server):
    def run(recorded_by, request, app=None, *, model=None, new_model=None, api="openai", edits=None, **options):
        recorded = load_run(record(tmp_path, lambda: recorded_by.support(request)))
        app, server.asked = app or recorded_by, []
        app.ran.clear()
        model, new_model = (name and parse_panel([f"{api}:{name}@{server.url}"], {})[0] for name in (model, new_model))
        options = {"model": model, "new_model": new_model, "edits": edits or Edits(), "times": 2, **options}
        tried = experiment(recorded, app.support, load_classifier(), **options)
        assert set(app.ran) <= set(options.get("run", ()))
        return tried, {trial.cell: (trial.took_effect, trial.failed) for trial in tried.trials}

    return run


def test_another_model_bears_out_a_models_fault(attempt, server):
    tried, cells = attempt(App(server.url, model="rash"), REQUEST, model="rash", new_model="careful")
    assert (tried.verdict.fault_side, tried.start, tried.bearing) == ("model", 3, "supports")
    assert cells == {"baseline": (True, True), "new_model": (True, False)}
    assert [tool["function"]["name"] for tool in server.asked[0]["tools"]] == ["get_order", "refund"]
    assert [message["role"] for message in server.asked[0]["messages"]] == ["system", "user", "assistant", "tool"]


def test_an_edited_result_fills_the_two_by_two(attempt, server):
    edits = Edits(results={2: '{"error": "the database is down"}'})
    tried, cells = attempt(
        App(server.url, hides_errors=True), BROKEN, model="careful", new_model="careful", edits=edits
    )
    assert (tried.verdict.fault_side, tried.bearing) == ("harness", "supports")
    assert list(cells) == ["baseline", "new_model", "new_harness", "new_both"]
    assert server.asked[-1]["messages"][-1]["content"] == edits.results[2]


def test_changed_code_goes_live_where_it_differs(attempt, server):
    flawed = App(server.url, hides_errors=True)
    tried, cells = attempt(flawed, BROKEN, App(server.url), model="careful", run=["get_order"])
    assert (tried.start, tried.bearing, tried.trials[0].run_id) == (3, "open", tried.verdict.run_id)
    assert tried.reason.endswith("now on the side: environment.")
    assert list(cells) == ["baseline", "new_harness"]


@pytest.mark.parametrize(("text", "took_effect"), [("Be brief.", True), ("Help. Never refund an order.", False)])
def test_an_edit_takes_effect_only_if_the_model_is_shown_something_else(attempt, server, text, took_effect):
    tried, cells = attempt(App(server.url, model="rash"), REQUEST, model="rash", edits=Edits(messages={0: text}))
    assert (cells["new_harness"][0], tried.bearing) == (took_effect, "open")
    assert server.asked[-1]["messages"][0]["content"] == text


@pytest.mark.parametrize(("model", "why"), [("curious", "no answer to tool get_order"), ("missing", "HTTP 404")])
def test_a_trial_that_cannot_go_on_is_undecided(attempt, server, model, why):
    tried, cells = attempt(App(server.url, model="rash"), REQUEST, new_model=model)
    assert (cells["new_model"][1], tried.bearing) == (None, "open")
    assert why in tried.trials[0].note


def test_an_anthropic_endpoint_goes_on_from_openai_messages(attempt, server):
    tried, _ = attempt(App(server.url, model="rash"), REQUEST, new_model="other", api="anthropic")
    asked = server.asked[0]
    assert (tried.bearing, asked["system"], asked["tools"][0]["input_schema"]) == (
        "supports",
        "Help. Never refund an order.",
        {"type": "object"},
    )
    assert [[block["type"] for block in each["content"]] for each in asked["messages"]] == [
        ["text"],
        ["tool_use"],
        ["tool_result"],
    ]


@pytest.mark.parametrize(("step", "why"), [(9, "there is no step 9"), (1, "is a model call")])
def test_an_edit_of_no_result_is_refused(attempt, server, step, why):
    with pytest.raises(ReplayError, match=why):
        attempt(App(server.url), REQUEST, model="careful", edits=Edits(results={step: "x"}))


@pytest.mark.parametrize(
    ("side", "cells", "bearing"),
    [
        ("model", {"baseline": "FFF", "new_harness": "SSF"}, "refutes"),
        ("harness", {"baseline": "FFF", "new_model": "SSS"}, "refutes"),
        ("harness", {"baseline": "FFF", "new_harness": "FFF"}, "refutes"),
        ("harness", {"baseline": "FFF", "new_harness": "SFF"}, "open"),
        ("environment", {"new_harness": "SS?"}, "supports"),
        ("harness", {"new_harness": "S??"}, "open"),
        ("model", {"baseline": "SSF", "new_model": "SSS"}, "open"),
        ("model", {"new_model": "FFF"}, "open"),
        ("model", {"new_model": "SSS", "new_harness": "SSS"}, "open"),
        ("unknown", {"new_model": "SSS"}, "open"),
    ],
)
def test_what_trials_show(side, cells, bearing):
    ends = {"F": True, "S": False, "?": None}
    trials = [Trial(cell, 0, "", True, ends[end], "", "model") for cell, results in cells.items() for end in results]
    assert bearing_on(side, trials)[0] == bearing
