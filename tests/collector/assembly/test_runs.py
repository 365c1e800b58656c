import random
from dataclasses import replace

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.settings import Price, Settings
from faultside_collector._spans import Event
from tests.support.traces import Story, blame, run_of, span, verdict_of

CRATE = {"crate": "K-4471"}


def hidden_error():
    story = Story(tools=["get_crate", "move_crate"]).call("get_crate", CRATE, {"dock": 7}, http="GET 200")
    return story.call("move_crate", CRATE, {}, http="POST 500").say("Done, it is moved.").end()


def tool(span_id, name, start, end, arguments="{}", parent="root", **fields):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": arguments}
    return span(span_id, parent, name, start * 10**9, end * 10**9, attributes, **fields)


def request(span_id, parent, start, path, code=200):
    attributes = {"http.method": "GET", "http.url": f"https://depot.test{path}", "http.status_code": code}
    return span(span_id, parent, "GET", start * 10**9, (start + 1) * 10**9, attributes)


ROOT = span("root", end=10**12, attributes={"gen_ai.operation.name": "invoke_agent"})


def test_order_and_repeats_change_nothing():
    spans = hidden_error()
    expected = verdict_of(spans).to_json()
    for number in range(20):
        mixed = [*spans, *spans[::2]]
        random.Random(number).shuffle(mixed)
        assert verdict_of(mixed).to_json() == expected


def test_a_call_holds_the_request_the_execution_and_what_was_shown():
    run = run_of(Story().call("get_crate", CRATE, "a", ran_with={"crate": "K"}, shown="b").say("c").end())
    [call] = run.calls
    sides = (call.request.arguments.text, call.execution.input.text, call.execution.output.text, call.delivered.text)
    assert sides == ('{"crate": "K-4471"}', '{"crate": "K"}', "a", "b")
    assert (call.reader, run.answer.text) == (run.last_turn, "c")


def test_the_verdict_counts_edges_and_their_faults():
    edges = {(e.edge, e.caller, e.callee): (e.calls, e.faults) for e in verdict_of(hidden_error()).edges}
    assert edges == {
        ("model-owner", "owner", "dispatcher"): (1, 0),
        ("model-context", "dispatcher", "scripted"): (3, 0),
        ("model-tool", "dispatcher", "get_crate"): (1, 0),
        ("model-tool", "dispatcher", "move_crate"): (1, 1),
        ("model-external", "get_crate", "depot.test"): (1, 0),
        ("model-external", "move_crate", "depot.test"): (1, 1),
    }


def test_a_live_finding_has_the_id_that_it_has_at_close():
    spans = hidden_error()
    live = Classifier().live_findings(run_of(spans[-4:-1], partial=True))
    assert verdict_of(spans).root_cause.id in {finding.id for finding in live}


@pytest.mark.parametrize("parent", ["root", "second"], ids=["under the app's span", "under the last tool to start"])
def test_parallel_requests_are_linked_by_their_url(parent):
    spans = [
        ROOT,
        tool("first", "get_crate", 1, 9, '{"crate": "K-4471"}'),
        tool("second", "get_crate", 2, 9, '{"crate": "K-9000"}'),
        request("a", parent, 3, "/crates/K-9000"),
        request("b", parent, 4, "/crates/K-4471"),
    ]
    assert [[remote.id for remote in call.remotes] for call in run_of(spans).calls] == [["b"], ["a"]]


def test_a_request_that_could_be_either_tools_is_linked_to_neither():
    spans = [ROOT, tool("first", "weigh", 1, 9), tool("second", "scan", 2, 9), request("a", "root", 3, "/rpc", 500)]
    assert [call.remotes for call in run_of(spans).calls] == [[], []]


def test_what_a_downstream_service_calls_is_not_the_tools_doing():
    server = span("server", "a", start=3 * 10**9, attributes={"http.method": "GET"}, kind=2)
    spans = [ROOT, tool("t", "weigh", 1, 9), request("a", "t", 2, "/w"), server, request("b", "server", 4, "/x", 500)]
    assert [remote.id for remote in run_of(spans).calls[0].remotes] == ["a"]


@pytest.mark.parametrize("nested", [False, True])
def test_two_instrumentations_of_one_call_count_once(nested):
    spans = Story().call("book_truck", CRATE, {"booking": 1}).say("Booked.", usage__input_tokens=50).end()
    copies = [
        replace(one, span_id=f"f{one.span_id[1:]}", parent_id=one.span_id if nested else one.parent_id)
        for one in spans[1:]
    ]
    verdict = verdict_of([*spans, *copies])
    assert (blame(verdict), verdict.input_tokens) == ("ok", 50)
    assert verdict.edges == verdict_of(spans).edges


def test_a_sub_agents_work_beside_its_empty_span_is_its_own():
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "customs"}
    spans = [
        ROOT,
        tool("ask", "ask_customs", 1, 9),
        span("sub", "ask", start=2 * 10**9, end=8 * 10**9, attributes=agent),
        span("task", "ask", start=3 * 10**9, end=7 * 10**9),
        tool("inner", "get_duty", 4, 5, parent="task"),
    ]
    assert [(call.agent.name, call.name) for call in run_of(spans).calls][-1] == ("customs", "get_duty")


@pytest.mark.parametrize(("around", "outcome"), [(True, "ok"), (False, "incomplete")])
def test_a_span_that_quotes_a_chat_hides_nothing_if_it_is_around_the_model_calls(around, outcome):
    story = Story().say("At dock 7.")
    spans = story.end()
    body = {"request.body": '{"messages": [{"role": "user", "content": "Where is crate K-4471?"}]}'}
    quoting = span("f" * 16, start=story.root.start_ns, end=story.root.end_ns, attributes=body)
    if around:
        story.root.parent_id = quoting.span_id
    else:
        quoting.parent_id = story.root.span_id
    assert verdict_of([quoting, *spans]).outcome == outcome


@pytest.mark.parametrize("offset_s", [-2, 2])
def test_a_call_that_ran_twice_is_seen_by_a_clock_that_is_off(offset_s):
    story = Story(tools=["book_dock"]).call("book_dock", {"dock": 7}, ({"ref": "B-1"}, {"ref": "B-2"}), runs=2)
    spans = story.say("Booked, as B-2.").end()
    for each in spans:
        if each.name == "book_dock":
            each.start_ns, each.end_ns = each.start_ns + offset_s * 10**9, each.end_ns + offset_s * 10**9
    assert [len(call.executions) for call in run_of(spans).calls] == [2]


def test_a_model_call_whose_span_was_lost_is_a_gap_and_not_foreign_history():
    story = Story(tools=["get_crate", "get_dock"]).call("get_crate", {"crate": "K-4471"}, {"dock": 7})
    spans = story.call("get_dock", {"dock": 7}, {"gate": "north"}).say("At dock 7, by the north gate.").end()
    spans.remove([each for each in spans if each.name == "chat"][1])
    verdict = verdict_of(spans)
    assert (verdict.outcome, [gap.kind for gap in verdict.gaps]) == ("ok", ["missing_spans"])


def test_a_recording_that_just_stops_is_incomplete():
    story = Story().call("get_crate", CRATE, error=("E", "busy"), http="GET 503")
    verdict = verdict_of(story.spans[1:])
    assert (verdict.outcome, verdict.gaps[0].kind) == ("incomplete", "no_root")


def test_evidence_of_failure_needs_no_root():
    assert blame(verdict_of(hidden_error()[1:])) == "harness tool.mistranslation"


def test_a_run_inside_a_callers_trace_is_complete():
    spans = Story().say("Dock 7.").end()
    spans[0].parent_id = "e" * 16
    assert blame(verdict_of(spans)) == "ok"


@pytest.mark.parametrize("status_code", [0, 2])
def test_a_pause_for_a_person_is_no_failure(status_code):
    story = Story()
    story.ask("book_truck", CRATE)
    pause = Event("exception", 0, {"exception.type": "langgraph.errors.GraphInterrupt"})
    at = story.spans[-1].end_ns
    paused = span("pause", story.root.span_id, start=at, end=at + 1, events=[pause], status_code=status_code)
    assert blame(verdict_of([*story.end(), paused])) == "interrupted"


def test_cost_comes_from_the_price_table_where_spans_have_none():
    story = Story().say("Dock 7.", usage__input_tokens=2000, usage__output_tokens=100)
    assert story.verdict(settings=Settings(prices={"scripted": Price(2, 10)})).cost_usd == pytest.approx(0.005)
    assert verdict_of(story.spans).cost_usd is None


def test_a_transcript_with_no_words_in_it_does_not_have_content_off():
    story = Story(content=False)
    story.model([], error=("APIError", "overloaded"))
    assert "content_off" not in {gap.kind for gap in run_of(story.end(), transcript=True).gaps}
