import json

import pytest

import faultside
from tests.support.decorated import judged, model, told
from tests.support.traces import Story, blame, detectors, span, text, verdict_of

CRATE = {"crate": "K-4471"}
DOWN = ("InternalServerError", "Error code: 500")
PROSE = "The depot lies north of the river and is open on weekdays. " * 60
MISTRANSLATED = "harness tool.mistranslation"
ROWS = [{"crate": f"K-{4400 + n}", "kilos": 100 + n} for n in range(60)]
TABLE = "\n".join(f"{row['crate']},{row['kilos']}" for row in ROWS)


def then_the_provider_fails(story):
    story.model([], error=DOWN)
    return story.blame(DOWN)


def then_a_service_fails(story):
    story.call("book_truck", CRATE, error=("HTTPStatusError", "503"), http="POST 503")
    return story.say("Sorry, I could not book a truck.").blame()


def clamped(story):
    return story.call("list_crates", {"limit": 500}, ["K-4471"], ran_with={"limit": 100})


def shortened(story):
    return story.call("read_guide", {}, PROSE, shown=PROSE[:500])


def delegated(story, returns="Report saved to reports/customs.md"):
    with story.delegating("Is crate K-4471 cleared?", returns=returns) as customs:
        customs.call("get_crate", CRATE, {"state": "released", "officer": "Lind"}).say("Yes, that went through Monday.")
    return story


@pytest.mark.parametrize("habit", [clamped, shortened, delegated])
@pytest.mark.parametrize("breakdown", [then_the_provider_fails, then_a_service_fails])
def test_a_habit_is_not_blamed_for_a_later_breakdown(habit, breakdown):
    assert breakdown(habit(Story())) == "environment external.service_failure"


def test_changed_arguments_are_not_blamed_for_bad_news():
    assert clamped(Story()).say("Unfortunately the crate is still here.").blame() == "ok"


def test_changed_arguments_that_find_nothing_are_to_blame():
    story = Story().call("list_crates", {"dock": "north"}, [], ran_with={"dock": "south"})
    assert story.say("Sorry, I could not find any.").blame() == "harness tool.mistranslation"


def test_arguments_that_a_person_edits_while_the_agent_is_paused():
    story = Story("Book two trucks.")
    call_id = story.ask("book_truck", {"note": "two trucks at noon"})
    story.end()
    resumed = Story(within=(story, None))
    with resumed.executing("book_truck", call_id, {"note": "two trucks"}, {"booked": 2}):
        pass
    resumed.say("They are booked.").end()
    app = span("f" * 16, end=2 * 10**18)
    story.root.parent_id = resumed.root.parent_id = app.span_id
    assert blame(verdict_of([app, *story.spans])) == "ok"


def test_two_records_of_a_result_that_the_telemetry_cut_to_one_length():
    rows = text([{"crate": f"K-{number}"} for number in range(40)])
    assert Story().call("list_crates", {}, rows[:256], shown=rows[:240]).say("Forty.").blame() == "ok"


@pytest.mark.parametrize(
    ("tool", "result", "requests", "pages"),
    [
        ("crate_position", {"dock": 7, "bay": "north"}, ["GET 200 /crates", "POST 500 /usage"], False),
        ("crate_position", {"dock": 7, "bay": "north"}, ["POST 503 /crates"], False),
        ("stow_crate", {"id": "s-1", "dock": 7}, ["POST 503 /crates"], True),
        ("crate_position", {"id": 4, "dock": 7}, ["POST 503 /usage"], False),
        ("crate_holds", [], ["POST 404 /holds"], False),
        ("crate_holds", [], ["POST 500 /holds"], True),
        ("move_crate", {"moved": True}, ["GET 503 /flags"], False),
        ("move_crate", {"moved": True}, ["GET 503 /stock/K-4471"], True),
        ("move_crate", {"moved": True}, ["POST 200 /moves", "POST 500 /crates/audit"], False),
        ("move_crate", {"moved": True}, ["POST 200 /oauth/token", "POST 500 /moves"], True),
        ("create_crate", {"exists": True}, ["PUT 412 /crates"], False),
    ],
)
def test_a_failed_request_that_may_not_be_the_tools_work(tool, result, requests, pages):
    story = Story()
    call_id = story.ask(tool, CRATE)
    with story.executing(tool, call_id, CRATE, result) as running:
        for method, code, path in map(str.split, requests):
            story.http(running, method, int(code), path)
    story.show(call_id, result)
    assert (story.say("It is at dock 7.").blame() == MISTRANSLATED) is pages


@pytest.mark.parametrize(
    "result",
    [
        {"items": [], "page": 1, "has_more": False},
        {"data": [], "message": "No records"},
        {"total": 0.0, "currency": "EUR"},
        "There are no crates at this dock.",
        "Keine Einträge vorhanden.",
    ],
)
@pytest.mark.parametrize("http", ["GET 503", ["POST 200", "GET 503"]], ids=["alone", "after signing in"])
def test_a_failed_lookup_that_reads_as_none(result, http):
    assert Story().call("list_crates", CRATE, result, http=http).say("There are none.").blame() == MISTRANSLATED


@pytest.mark.parametrize(
    "result",
    ["Crate K-4471 moved to dock 3", "Saved.", {"ok": True, "note": "On its way"}, {"dry_run": False, "id": 4}],
)
def test_a_failed_change_that_reads_as_made(result):
    assert Story().call("move_crate", CRATE, result, http="POST 500").say("It is moved.").blame() == MISTRANSLATED


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("get_crate", CRATE, MISTRANSLATED),
        ("list_holds", {"dock": "south"}, MISTRANSLATED),
        ("list_holds", {"dock": "north"}, "recovered"),
        ("search_archived_holds", {"dock": "north side"}, "recovered"),
    ],
)
def test_a_hidden_error_is_made_good_only_by_the_same_job(tool, arguments, expected):
    story = Story().call("list_holds", {"dock": "north side"}, [], http="GET 500")
    assert story.call(tool, arguments, ["damp"], http="GET 200").say("One is damp.").blame() == expected


@pytest.mark.parametrize(
    "listing", ["\n".join(f"- supplier {letter * 9}" for letter in "abcdefgh" * 9), "; ".join(["K-44: 9 kg"] * 90)]
)
def test_a_listing_that_is_cut_with_no_mark(listing):
    assert Story().call("list_crates", {}, listing, shown=listing[:300]).say("Ten.").blame() == MISTRANSLATED


@pytest.mark.parametrize(
    ("returned", "expected"), [({"ok": True}, "harness tool.mistranslation"), ({"error": "locked"}, "ok")]
)
def test_an_mcp_error_that_the_adapter_does_not_read(returned, expected):
    @faultside.tool
    def release_crate():
        faultside.record(raw={"isError": True, "content": [{"type": "text", "text": "locked"}]})
        return returned

    assert blame(judged(lambda: release_crate() and None)) == expected


def test_a_result_cut_inside_the_tool():
    rows = json.dumps([{"crate": number} for number in range(200)])

    @faultside.tool
    def list_crates():
        faultside.record(raw=rows)
        return rows[:500]

    assert judged(lambda: list_crates()).root_cause.detector == "result_cut"


def test_a_result_cut_by_our_own_limit_is_no_fault():
    rows = json.dumps([{"crate": number} for number in range(60_000)])

    def body():
        messages = told("List the crates.")
        model(messages, call="list_crates")
        result = faultside.tool(name="list_crates")(lambda: rows)()
        model([*messages, {"role": "tool", "tool_call_id": "c1", "content": result}], answer="Many.")

    verdict = judged(body)
    assert blame(verdict) == "ok"
    assert "content_cut" in [gap.kind for gap in verdict.gaps]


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


@pytest.mark.parametrize(("named", "expected"), [("crate", MISTRANSLATED), ("dock", "model tool.malformed_arguments")])
def test_an_argument_said_to_be_missing_that_the_model_had_given(named, expected):
    schema = {"type": "object", "properties": {"crate": {"type": "string"}, "dock": {"type": "integer"}}}
    refusal = f"Error: get_crate() missing 1 required positional argument: '{named}'"
    story = Story(tools={"get_crate": schema}).call("get_crate", CRATE, runs=0, shown=refusal)
    assert story.say("Sorry, I could not look.").blame() == expected


@pytest.mark.parametrize(("method", "expected"), [("PUT", MISTRANSLATED), ("GET", "ok")])
def test_a_cached_result_that_a_change_has_outdated(method, expected):
    story = Story().call("get_crate", CRATE, {"dock": 7, "state": "waiting"}, http="GET 200")
    story.call("move_crate", CRATE | {"to": 9}, {"moved": 9}, http=f"{method} 200")
    assert story.call("get_crate", CRATE, {"dock": 7, "state": "waiting"}, runs=0).say("Dock 7.").blame() == expected


@pytest.mark.parametrize(("path", "expected"), [("/docks/north", MISTRANSLATED), ("/docks/south", "ok")])
def test_a_request_that_carries_the_argument_of_the_call_before(path, expected):
    story = Story()
    for dock, asked in (("north", "/docks/north"), ("south", path)):
        call_id = story.ask("get_dock", {"dock": dock})
        with story.executing("get_dock", call_id, {"dock": dock}, {"free": ["bay one"]}) as opened:
            story.http(opened, "GET", 200, asked)
        story.show(call_id, '{"free": ["bay one"]}')
    assert story.say("Bay one is free at both.").blame() == expected


@pytest.mark.parametrize(
    ("tail", "request_", "expected"),
    [("", "Sum these. " * 40, MISTRANSLATED), ("...", "Sum these. " * 40, "ok"), ("", "Sum these.", "ok")],
    ids=["unmarked", "marked", "as long as the telemetry may allow"],
)
def test_a_result_that_breaks_off_in_mid_record_with_no_span_to_compare(tail, request_, expected):
    rows = text([{"crate": f"K-{number}"} for number in range(40)])[:200] + tail
    assert Story(request_).call("list_crates", {}, runs=0, shown=rows).say("Forty.").blame() == expected


@pytest.mark.parametrize(
    ("method", "query", "expected"),
    [
        ("GET", "crate=undefined", MISTRANSLATED),
        ("GET", "crate=K-4471&weight=100", "ok"),
        ("PUT", "crate=K-4471&weight=1", MISTRANSLATED),
        ("PUT", "crate=K-4471&weight=412000", "ok"),
    ],
    ids=["unfilled", "a lookup that is clamped", "another number", "another unit"],
)
def test_a_request_against_the_arguments(method, query, expected):
    story, arguments = Story(), CRATE | {"weight": 412}
    call_id = story.ask("weigh", arguments)
    with story.executing("weigh", call_id, arguments, {"scale": "north"}) as opened:
        story.http(opened, method, 200, f"/scales?{query}")
    story.show(call_id, '{"scale": "north"}')
    assert story.say("Done.").blame() == expected


def test_numbers_that_are_only_coerced_have_not_changed_places():
    story = Story().call("weigh", {"dock": 7, "kg": 412.0}, {"scale": 2}, ran_with={"dock": "7", "kg": "412.0"})
    assert story.say("Done.").blame() == "ok"
