"""The sentence, diff, graph and timeline of runs that the real classifier has judged."""

import json
from itertools import takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.settings import Settings, Tuning
from faultside_classifier._core.verdict import EdgeCount, Edit, Evidence
from faultside_collector._assembly import assemble
from faultside_collector._steps import (
    AgentStep,
    Content,
    HostedCall,
    Message,
    ModelStep,
    RetrievalStep,
    Status,
    ToolRequest,
    ToolStep,
)
from faultside_console._verdict_text import render_verdict
from faultside_console._web.detail import describe
from faultside_console._web.diff import diff, readable
from faultside_console._web.graph import draw
from faultside_console._web.render import render
from tests.support.traces import Story, run_of, span, verdict_of
from tests.support.verdicts import cause, verdict

ENDS = ("from", "to")


def detail_of(spans):
    return describe(verdict_of(spans), run_of(spans))


def text_of(pieces, *kinds):
    return "".join(piece.text for piece in pieces if not kinds or piece.kind in kinds)


def broken(graph):
    return [(graph.nodes[node.parent].name, node.name) for node in graph.nodes if node.broken]


def test_a_swallowed_error():
    story = Story().call("find_crate", {"id": 1}, {"bay": 4}, http="GET 200")
    detail = detail_of(story.call("move_crate", {"id": 1}, {}, http="PUT 500").say("I have moved it.").end())
    assert detail.label.sentence.startswith("The harness failed this run: move_crate got HTTP 500")
    assert broken(detail.graph) == [("dispatcher", "move_crate")]
    [sides] = detail.diffs
    assert sides.at_fault
    assert "500" in text_of(sides.sent, "lost")
    assert text_of(sides.arrived) == "{}"
    assert [row.name for row in detail.timeline if detail.cause.id in row.findings] == ["move_crate"]
    assert [(row.kind, row.depth) for row in detail.timeline[:4]] == [
        ("agent", 0),
        ("model", 1),
        ("tool", 1),
        ("remote", 2),
    ]


def test_an_outage_breaks_the_edge_to_the_service_and_shows_that_the_call_arrived_whole():
    story = Story()
    for _ in range(3):
        story.call("find_crate", {"id": 1}, error=("HTTPError", "503 Service Unavailable"), http="GET 503")
    detail = detail_of(story.say("Sorry, I could not look it up: the service is down.").end())
    assert detail.label.fault_side == "environment"
    assert broken(detail.graph) == [("find_crate", "depot.test")]
    assert (detail.diffs[0].same, detail.diffs[0].at_fault) == (True, False)


def test_a_dropped_answer_breaks_the_edge_to_the_sub_agent():
    story = Story()
    with story.delegating("Has crate K-4471 cleared customs?", returns="") as customs:
        customs.say("Crate K-4471 cleared customs on Tuesday at the northern gate.")
    detail = detail_of(story.say("I could not find out.").end())
    assert broken(detail.graph) == [("dispatcher", "customs")]
    assert "northern gate" in text_of(detail.diffs[0].sent, "lost")
    assert detail.diffs[0].sent_by == "The sub-agent answered"


def test_a_broken_instruction_breaks_the_edge_to_the_owner():
    edges = [EdgeCount("model-owner", "owner", "dispatcher", 1, 0), EdgeCount("model-tool", "dispatcher", "x", 1, 1)]
    assert broken(draw(edges, cause("owner.satisficing", subject="x"), None)) == [("owner", "dispatcher")]


def test_a_large_or_circular_graph_keeps_its_broken_edge():
    edges = [EdgeCount("model-peer", *pair, 1, 0) for pair in ("ab", "ba", "aa")]
    edges += [EdgeCount("model-tool", "b", f"tool{index}", 1, 0) for index in range(500)]
    graph = draw(edges, cause(subject="tool499"), None)
    assert broken(graph) == [("b", "tool499")]
    assert len(graph.nodes) - 1 + graph.left_out == len(edges)
    assert len({(node.column, node.row) for node in graph.nodes}) == len(graph.nodes) < 50


def test_a_long_run_shows_the_steps_around_its_root_cause_and_counts_the_rest():
    story = Story(content=False)
    for index in range(400):
        story.call("find_crate", {"id": index}, {"bay": index})
    spans = story.say("Done.").end()
    found = cause(span_id=spans[400].span_id)
    rows = describe(verdict(found), run_of(spans)).timeline
    [place] = [index for index, row in enumerate(rows) if row.findings]
    assert len(rows) == 200
    assert sum(1 + row.skipped_before for row in rows) == len(spans)
    assert not any(row.skipped_before for row in rows[place - 5 : place + 5])


def test_steps_whose_parents_form_a_cycle_are_all_shown():
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "find_crate"}
    assert len(detail_of([span("a", "b", attributes=tool), span("b", "a", attributes=tool)]).timeline) == 2


@pytest.mark.parametrize(
    ("fields", "sentence"),
    [
        ({"outcome": "ok"}, "No failure was seen in this run."),
        ({"outcome": "running"}, "This run is still going, with 0 findings so far."),
        ({"reported_outcome": "failure"}, "This run failed, and the trace does not show whose fault it was."),
    ],
)
def test_the_sentence_claims_no_more_than_is_known(fields, sentence):
    assert describe(verdict(**fields), None).label.sentence == sentence


def test_the_layout_of_json_is_no_difference():
    assert diff("", ENDS, '{"a":1,"b":[2]}', '{ "b": [2], "a": 1 }').same


@pytest.mark.parametrize("pair", [("0.10000000000000000001", "0.1"), ("1e999", "2e999"), ('1, "a": 2', "2")])
def test_laying_out_json_hides_no_difference(pair):
    assert not diff("", ENDS, *(f'{{"a": {value}}}' for value in pair)).same


def test_only_what_changed_is_marked():
    sent = {"amount": 120, "currency": "EUR", "payee": "Harbour Freight"}
    result = diff("", ENDS, json.dumps(sent), json.dumps(sent | {"amount": 12000, "payee": "Harbour Foods"}))
    assert [piece.text for piece in result.sent if piece.kind == "lost"] == ["120", "Freight"]
    assert [piece.text for piece in result.arrived if piece.kind == "added"] == ["12000", "Foods"]


def test_a_change_deep_in_a_huge_value_is_shown_and_the_rest_folded():
    words = " ".join(f"word{index}" for index in range(50_000))
    result = diff("", ENDS, words, words.replace("word25000 ", ""))
    assert text_of(result.sent, "lost") == "word25000 "
    assert len(text_of(result.sent)) < 2000


@given(st.text('ab {}":,1\n', max_size=80), st.text('ab {}":,1\n', max_size=80))
def test_a_diff_loses_no_text(sent, arrived):
    result = diff("", ENDS, sent, arrived)
    if "folded" not in {piece.kind for piece in (*result.sent, *result.arrived)}:
        assert (text_of(result.sent), text_of(result.arrived)) == (readable(sent), readable(arrived))
        assert text_of(result.sent, "same") == text_of(result.arrived, "same")


def test_an_invented_tool_gets_an_edge_to_break():
    story = Story(tools=["find_crate"]).call("teleport_crate", {"id": 1}, runs=0, shown="Unknown tool: teleport_crate")
    detail = detail_of(story.say("I have teleported it.").end())
    assert (detail.label.mode, broken(detail.graph)) == ("tool.tool_hallucination", [("dispatcher", "teleport_crate")])


def html_of(detail):
    return render("report_run.html", run=detail, prefix="", link=lambda *parts, **_: "/" + "/".join(parts))


@pytest.mark.parametrize("kept", [0, 9000])
def test_the_whole_of_a_long_loss_is_on_the_page(kept):
    rows = " ".join(f"row{number}" for number in range(3000))
    detail = detail_of(Story().call("list_crates", {}, rows, shown=rows[:kept]).say("That is all.").end())
    [sides] = detail.diffs
    assert len(detail.cause.sent) < len(rows) / 2
    assert text_of([piece.hidden or piece for piece in sides.sent], "lost").endswith(rows[kept:])
    assert "row2500 " in html_of(detail)


def test_a_change_in_laid_out_json_is_within_the_first_lines():
    rows = [{"id": number} for number in range(40)]
    result = diff("", ENDS, json.dumps(rows), json.dumps(rows[:8]))
    assert text_of(takewhile(lambda piece: piece.kind != "lost", result.sent)).count("\n") < 10


def test_each_item_has_its_fate_in_the_ledger_and_at_its_step():
    story = Story().call("find_crate", {"id": 1}, {"bay": 4}).call("weigh_crate", {"id": 1}, {"kilos": 120}, shown="")
    detail = detail_of(story.say("It is in bay 4.").end())
    assert detail.ledger.counts["result"] == {"intact": 1, "lost": 1}
    assert detail.ledger.counts["arguments"] == {"intact": 2}
    lost = detail.ledger.listed[0]
    assert (lost.item, lost.fate, lost.subject, lost.breach) == ("result", "lost", "weigh_crate", True)
    assert "120" in text_of(lost.diff.sent, "lost")
    fates = {row.name: dict(row.fates).get("result") for row in detail.timeline if row.kind == "tool"}
    assert fates == {"find_crate": "intact", "weigh_crate": "lost"}
    assert all(words in html_of(detail) for words in ("1 lost", "result lost"))


def test_the_ledger_agrees_with_what_the_settings_declared_and_waits_for_a_running_run():
    spans = Story().call("weigh_crate", {"id": 1}, {"kilos": 120}, shown="").say("Done.").end()
    declared = verdict_of(spans, Settings(tuning=Tuning(alters=frozenset({"result"}))))
    assert describe(declared, run_of(spans)).ledger.counts["result"] == {"edited": 1}
    assert describe(verdict(outcome="running"), run_of(spans)).ledger.counts == {}


def test_hosted_calls_retrievals_and_guard_stops_are_in_the_timeline_and_the_graph():
    search = HostedCall(ToolRequest("web_search", Content('{"q": "bay 9"}')), Content(held=True))
    steps = [
        AgentStep(id="a", name="clerk", end_ns=9),
        RetrievalStep(
            id="r", parent_id="a", name="manuals", start_ns=1, end_ns=2, documents=[Content("Bay 9 is shut")]
        ),
        ModelStep(id="m", parent_id="a", model="m1", start_ns=3, end_ns=4, reply=Message("assistant", hosted=[search])),
        ToolStep(id="t", parent_id="a", name="wipe", start_ns=5, end_ns=6, status=Status.ERROR, stopped_by="no-wipe"),
    ]
    run = assemble("ab" * 16, steps)
    detail = describe(Classifier().verdict(run), run)
    assert [(row.kind, row.name, row.stopped_by) for row in detail.timeline[1:]] == [
        ("retrieval", "manuals", None),
        ("model", "m1", None),
        ("hosted", "web_search", None),
        ("tool", "wipe", "no-wipe"),
    ]
    drawn = {(node.kind, node.name, node.stopped) for node in detail.graph.nodes}
    assert drawn >= {("model", "m1", 0), ("hosted tool", "web_search", 0), ("tool", "wipe", 1)}
    assert all(text in html_of(detail) for text in ("Bay 9 is shut", "The provider has it.", "stopped by a guard"))


def test_edits_the_basis_and_a_cause_in_an_earlier_run_are_on_the_page_and_in_the_terminal():
    earlier = cause(origin_run_id="e" * 32, basis="wording", evidence=[Evidence("5", None, "no refunds", "e" * 32)])
    edits = [Edit("result", "masked", "find_crate", None, None), Edit("history", "cut", None, None, None, True)]
    failed = verdict(earlier, edits=edits)
    page, text = html_of(describe(failed, None)), "\n".join(render_verdict(failed))
    for words in ("result of find_crate masked", "history cut, as declared", "never pages", "the earlier"):
        assert words in page.lower(), words
        assert words in text, words
    assert f'href="/runs/{"e" * 32}#span-5"' in page
    assert f"run {'e' * 32}, span 5: no refunds" in text
