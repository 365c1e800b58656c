import json

import pytest

from tests.support.traces import Story, blame, detectors

CRATE = {"crate": "K-4471"}
ROWS = [{"crate": f"K-{4400 + n}", "kilos": 100 + n} for n in range(60)]
TABLE = "\n".join(f"{row['crate']},{row['kilos']}" for row in ROWS)
PROSE = "The depot lies north of the river and is open on weekdays. " * 60
MISTRANSLATED = "harness tool.mistranslation"


@pytest.mark.parametrize(
    "result",
    [
        {},
        [],
        "",
        "None",
        "OK",
        {"success": True, "error": None},
        {"status": "moved", "crate": "K-4471"},
        "Crate moved successfully.",
    ],
)
def test_an_error_passed_on_as_success(result):
    verdict = Story().call("move_crate", CRATE, result, http="POST 500").say("Done, it is moved.").verdict()
    assert blame(verdict) == MISTRANSLATED
    assert verdict.root_cause.evidence[0].quote == "POST /crates -> 500"
    assert {finding.mode: finding.role for finding in verdict.findings}["external.service_failure"] == "trigger"


@pytest.mark.parametrize("result", [[], {"crates": [], "total": 0}, "No results found."])
def test_a_failed_lookup_passed_on_as_empty(result):
    assert Story().call("list_crates", {}, result, http="GET 502").say("There are none.").blame() == MISTRANSLATED


@pytest.mark.parametrize(
    ("tool", "result", "http"),
    [
        ("move_crate", {"ok": False, "reason": "busy"}, "POST 500"),
        ("move_crate", "Sunucu şu anda yanıt vermiyor", "POST 500"),
        ("move_crate", {"moved": False}, "POST 500"),
        ("move_crate", {"ok": True}, ["POST 201", "POST 500"]),
        ("get_crate", {"dock": 7, "kilos": 120}, "GET 503"),
        ("get_crate", "null", "GET 404"),
        ("delete_crate", {"ok": True}, "DELETE 404"),
    ],
    ids=["told", "told in Turkish", "told by a flag", "only the audit failed", "cached", "absent", "already gone"],
)
def test_wrappers_that_hide_nothing(tool, result, http):
    assert "swallowed_error" not in detectors(Story().call(tool, CRATE, result, http=http).say("I see.").verdict())


def test_a_loop_caused_by_a_hidden_error_is_the_harnesses():
    story = Story()
    for _ in range(5):
        story.call("release_crate", CRATE, {"ok": True, "value": None}, http="POST 423")
    assert story.blame(("GraphRecursionError", "limit")) == MISTRANSLATED


def test_a_hidden_error_and_then_a_retry_that_works():
    story = (
        Story().call("move_crate", CRATE, {}, http="POST 500").call("move_crate", CRATE, {"dock": 9}, http="POST 200")
    )
    assert story.say("It is at dock 9.").blame() == "recovered"


def test_an_error_lost_after_the_tool():
    story = Story().call("move_crate", CRATE, error=("DepotError", "crate is sealed"), shown="done")
    assert story.say("Done, it is moved.").blame() == MISTRANSLATED


def test_data_lost_after_the_tool():
    assert Story().call("get_crate", CRATE, {"dock": 7}, shown="").say("No data.").blame() == MISTRANSLATED


def test_a_result_in_another_notation_is_not_lost():
    story = Story().call("list_crates", {}, json.dumps(ROWS, indent=2), shown=str(ROWS))
    assert story.say("Sixty.").blame() == "ok"


@pytest.mark.parametrize(
    ("full", "shown"),
    [
        (ROWS, json.dumps(ROWS)[:700]),
        (ROWS, json.dumps(ROWS[:20])),
        (TABLE, TABLE[:200]),
        (ROWS, json.dumps(ROWS)[-700:]),
    ],
    ids=["mid-JSON", "records dropped", "lines dropped", "the start dropped"],
)
def test_data_cut_with_no_mark(full, shown):
    verdict = Story().call("list_crates", {}, full, shown=shown).say("They weigh 2190 kilos in all.").verdict()
    assert blame(verdict) == MISTRANSLATED
    assert f"shown {len(shown)} of the" in verdict.root_cause.summary


@pytest.mark.parametrize(
    ("full", "shown"),
    [
        (ROWS, json.dumps(ROWS)[:700] + " [40 more rows cut]"),
        (ROWS, json.dumps(ROWS)[:700] + "…"),
        ({"rows": ROWS}, json.dumps({"rows": ROWS[:20], "more": True})),
        (PROSE, PROSE[:700]),
    ],
)
def test_an_announced_cut_or_cut_prose_is_an_edit(full, shown):
    verdict = Story().call("list_crates", {}, full, shown=shown).say("They weigh 2190 kilos in all.").verdict()
    assert (verdict.outcome, [(edit.item, edit.how) for edit in verdict.edits]) == ("ok", [("result", "cut")])


def test_fields_left_out_on_purpose_are_no_cut():
    story = Story().call("list_crates", {}, ROWS, shown=json.dumps([row["crate"] for row in ROWS]))
    assert story.say("Sixty.").blame() == "ok"


def test_arguments_cut_on_the_way_to_the_tool():
    story = Story().call("add_remark", {"text": "Fragile, keep upright"}, {"id": 1}, ran_with={"text": "Fragile, k"})
    assert story.say("Noted.").blame() == MISTRANSLATED


@pytest.mark.parametrize(
    "ran_with", [{"day": "2027-03-01T00:00:00"}, {"day": "2027-03-01", "tenant": 4}, {"day": "[REDACTED]"}]
)
def test_arguments_that_were_only_filled_in(ran_with):
    story = Story().call("get_slots", {"day": "2027-03-01"}, [9], ran_with=ran_with)
    assert "arguments_altered" not in detectors(story.say("Sorry, I could not find a slot.").verdict())


def test_an_outage_passed_on_as_a_record_that_does_not_exist():
    story = Story().call("get_crate", CRATE, "Crate not found.", http="GET 503")
    assert story.say("There is no such crate.").blame() == MISTRANSLATED


def test_a_cut_is_seen_through_escapes():
    rows = [{"town": "Köln", **row} for row in ROWS]
    story = Story().call("list_crates", {}, json.dumps(rows), shown=str(rows)[:700])
    assert story.say("They weigh 2190 kilos in all.").blame() == MISTRANSLATED
