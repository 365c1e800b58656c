"""The usual faults, as other libraries, languages and wrappers bring them about."""

import pytest

from tests.support.traces import Story

CRATE = {"crate": "K-4471"}
MISTRANSLATED = "harness tool.mistranslation"
OUTAGE = "environment external.service_failure"
LIMIT = ("UsageLimitExceeded", "The next request would exceed the limit")
SORRY = "Sorry, I could not do it."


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
    ("tool", "result"),
    [
        ("move_crate", {"status": "offline"}),
        ("move_crate", {"status": "skipped", "reason": "maintenance"}),
        ("move_crate", "Depot offline, saved for later"),
        ("get_crate", "No answer from the depot."),
        ("get_crate", "No podemos consultar el almacén."),
    ],
)
def test_an_outage_that_is_told_in_few_words(tool, result):
    assert Story().call(tool, CRATE, result, http="POST 503").say(SORRY).blame() == OUTAGE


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


@pytest.mark.parametrize("field", ["request_id", "ts", "took_ms"])
def test_a_loop_whose_answers_differ_only_in_bookkeeping(field):
    story = Story()
    for attempt in range(5):
        story.call("get_crate", CRATE, {"dock": None, field: attempt})
    assert story.blame(LIMIT) == "model context.state_tracking_failure"


def test_the_same_change_over_and_over_is_not_progress():
    story = Story()
    for attempt in range(4):
        story.call("move_crate", CRATE, {"move": attempt}, http="POST 201")
    assert "harness" not in story.blame(LIMIT)


def test_a_limit_that_stops_a_second_round_of_the_same_calls_is_not_too_low():
    story = (
        Story().call("get_crate", CRATE, {"dock": 7}).call("list_docks", {}, [7]).call("get_crate", CRATE, {"dock": 7})
    )
    story.ask("list_docks", {})
    assert story.blame(LIMIT) == "unknown"


@pytest.mark.parametrize("error", [("AssertionError", ""), ("decimal.InvalidOperation", "ConversionSyntax")])
def test_a_tool_that_chokes_on_a_good_answer(error):
    assert Story().call("get_crate", CRATE, error=error, http="GET 200").say(SORRY).blame() == "harness tool.crash"


@pytest.mark.parametrize("other_results", [False, True])
def test_a_crash_that_mattered_shows_without_an_apology(other_results):
    story = Story().call("list_docks", {}, [7]) if other_results else Story()
    for _ in range(1 + other_results):
        story.call("get_crate", CRATE, error=("KeyError", "'dock'"), http="GET 200")
    assert story.say("Sandığı bulamadım.").blame() == "harness tool.crash"


def test_a_network_failure_in_javascript_is_no_bug():
    assert Story().call("get_crate", CRATE, error=("TypeError", "fetch failed")).say(SORRY).blame() == OUTAGE


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (("APIError", "The server had an error while processing your request"), OUTAGE),
        (("ReadError", ""), OUTAGE),
        (("TypeError", "fetch failed"), OUTAGE),
        (
            ("ModelBehaviorError", "incomplete_details=Details(reason='max_output_tokens')"),
            "harness context.output_cut",
        ),
    ],
)
def test_a_model_call_that_fails_with_no_status(error, expected):
    story = Story()
    story.model([], error=error)
    assert story.blame(error) == expected


def test_a_request_whose_url_has_no_host():
    story = Story()
    call_id = story.ask("get_crate", CRATE)
    with story.executing("get_crate", call_id, CRATE, error=("HTTPError", "503")) as tool:
        story.http(tool, "GET", 503).attributes["url.full"] = "/crates?id=7"
    story.show(call_id, "Error: 503")
    assert story.say(SORRY).verdict().root_cause.evidence[0].quote == "GET /crates -> 503"


@pytest.mark.parametrize("refusal", ["No executor registered for get_crate", "'get_crate' is not registered"])
def test_an_offered_tool_that_nothing_runs(refusal):
    story = Story(tools=["get_crate"]).call("get_crate", CRATE, error=("ToolRetryError", refusal))
    assert story.say(SORRY).blame() == "harness tool.unroutable"
