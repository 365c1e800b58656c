"""Healthy runs that have much in common with a harness fault, each beside the fault that it resembles."""

import pytest

from tests.support.traces import Story

CRATE = {"crate": "K-4471"}
BUG = ("AttributeError", "'NoneType' object has no attribute 'dock'")
CRASH = "harness tool.crash"
MISTRANSLATED = "harness tool.mistranslation"
DROPPED = "harness subagent.result_dropped"
OUTAGE = "environment external.service_failure"
HELD = {"notice": "held by customs until Friday"}


@pytest.mark.parametrize(
    ("found", "answer", "expected"),
    [
        (HELD, "Unfortunately, customs has it.", "recovered"),
        (HELD, "Sorry, it is not available: customs has it until Friday.", "recovered"),
        ({"free": False}, "I'm afraid not. It is taken.", "recovered"),
        ([], "Unfortunately, there is no such crate.", "recovered"),
        (HELD, "I couldn't get the dock, but customs has it until Friday.", CRASH),
        (HELD, "Unfortunately the lookup failed. Customs has it until Friday.", CRASH),
        ([], "Sorry! There was a problem.", CRASH),
        (HELD, "Sorry, the crate record for customs on Friday is unavailable.", CRASH),
    ],
)
def test_bad_news_after_a_crash_that_was_worked_round(found, answer, expected):
    story = Story().call("get_crate", CRATE, error=BUG).call("search_notices", {"text": "4471"}, found)
    assert story.say(answer).blame() == expected


@pytest.mark.parametrize(
    ("found", "expected"), [(HELD, "recovered"), ({"notice": "customs feed unavailable since Friday"}, OUTAGE)]
)
def test_an_error_that_is_passed_on_is_no_news(found, expected):
    story = Story().call("get_crate", CRATE, error=("HTTPError", "503"), http="GET 503")
    story.call("search_notices", {"text": "4471"}, found)
    assert story.say("Sorry, no luck with customs on Friday.").blame() == expected


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Unfortunately customs has it until Friday.", "recovered"),
        ("I could not find it.", "harness peer.handoff_loss"),
    ],
)
def test_bad_news_from_a_sub_agent_that_was_briefed_in_other_words(answer, expected):
    story = Story()
    with story.delegating("Please see whether it has been released", gets="id=4471", returns=answer) as customs:
        customs.call("search_notices", {"text": "4471"}, HELD).say(answer)
    assert story.say(answer).blame() == expected


@pytest.mark.parametrize(
    ("other_results", "attempts", "expected"), [(True, 1, "recovered"), (True, 2, OUTAGE), (False, 1, OUTAGE)]
)
def test_a_failed_lookup_with_content_off(other_results, attempts, expected):
    story = Story(content=False)
    if other_results:
        story.call("get_crate", CRATE, {"dock": 7})
    for _ in range(attempts):
        story.call("get_weather", {}, error=("HTTPError", ""), http="GET 503")
    assert story.say("").blame() == expected


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (("KeyError", "'k-4471'"), "ok"),
        (("KeyError", "'no crate K-4471 on file'"), "ok"),
        (("IndexError", "K-4471 is past the last crate"), "ok"),
        (("NotImplementedError", "K-4471 is a reefer, which this depot does not track"), "ok"),
        (("KeyError", "'dock'"), CRASH),
        (("IndexError", "list index out of range"), CRASH),
    ],
)
def test_an_exception_that_answers_the_request(error, expected):
    assert Story().call("get_crate", CRATE, error=error).say("We have no such crate.").blame() == expected


CHAINED = f"{BUG[0]}: {BUG[1]}\n\nThe above exception was the direct cause of the following exception:\n"


@pytest.mark.parametrize(
    ("error", "stack", "crashed"),
    [
        (BUG, 'File "<string>", line 4, in __init__\nFile "depot.py", line 9, in __post_init__', True),
        (BUG, 'File "depot.py", line 9, in get_crate\nFile "<string>", line 1, in <module>', False),
        (("ToolRetryError", f"Lookup failed: {BUG[1]}"), CHAINED + "  a frame\n" * 900, True),
        (("ToolRetryError", "There is no such crate."), CHAINED, False),
    ],
    ids=["through generated code", "in evaluated code", "wrapped", "turned into a refusal"],
)
def test_what_the_stack_says_of_a_crash(error, stack, crashed):
    story = Story().call("get_crate", CRATE, error=error)
    story.spans[-1].events[0].attributes["exception.stacktrace"] = stack
    assert (story.say("Sorry, I could not do it.").blame() == CRASH) is crashed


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
    ("returns", "expected"),
    [
        ("PASS", "ok"),
        ("9/10", "ok"),
        ("lane: green", "ok"),
        ('{"cleared": true}', "ok"),
        ('{"holds": 0}', "ok"),
        ('{"status": "green"}', "ok"),
        ("In short, it was stamped on Monday", "ok"),
        ("finished", DROPPED),
        ("[object Object]", DROPPED),
        ('{"ok": true}', DROPPED),
        ('{"status": "completed"}', DROPPED),
        ('{"turns": 2, "output": null}', DROPPED),
        ("The customs agent has dealt with crate K-4471.", DROPPED),
    ],
)
def test_a_verdict_that_stands_for_a_sub_agents_answer(returns, expected):
    story = Story()
    with story.delegating("Is crate K-4471 cleared?", returns=returns) as customs:
        customs.say("Yes. Officer Lind looked through all its papers and stamped them on Monday afternoon.")
    assert story.say("It is cleared.").blame() == expected


@pytest.mark.parametrize(("tools", "expected"), [(None, "ok"), (["get_crate"], "harness context.output_cut")])
def test_a_tiny_output_limit_is_a_choice_only_without_tools(tools, expected):
    story = Story(tools=tools).say("The crate is", request__max_tokens=8, response__finish_reasons=["length"])
    assert story.blame() == expected


@pytest.mark.parametrize(("side", "expected"), [("Input", "interrupted"), ("Output", "unknown")])
def test_a_guardrail_that_stops_the_run(side, expected):
    assert Story().say("No.").blame((f"{side}GuardrailTripwireTriggered", "Guardrail triggered tripwire")) == expected
