import contextlib

import pytest

import faultside
from tests.support.decorated import blamed, scripted_tool
from tests.support.traces import Story, blame, text

QUESTION = "Is the duty on shipment 88213 from Izmir paid?"
CRATE = {"crate": "K-4471"}
BUG = ("AttributeError", "'NoneType' object has no attribute 'dock'")
CRASH = "harness tool.crash"
HELD = {"notice": "held by customs until Friday"}
CHAINED = f"{BUG[0]}: {BUG[1]}\n\nThe above exception was the direct cause of the following exception:\n"
SORRY = "Sorry, I could not do that."
ANSWER = "Crate K-4471 is at dock 7."
WEIGH = {"type": "object", "properties": {"kilos": {"type": "integer"}}, "required": ["kilos"]}
TOOLS = {"get_crate": {"type": "object"}, "set_weight": WEIGH, "list_docks": {"type": "object"}}


def test_a_structured_answer_that_is_put_right():
    story = Story(tools={"Place": {"properties": {"dock": {"type": "integer"}}}})
    story.call("Place", {"dock": "seven"}, runs=0, shown="Error: dock must be an integer").ask("Place", {"dock": 7})
    assert story.blame() == "recovered"


def test_an_untraced_tool_that_describes_the_others():
    tools = ["list_tools", "get_crate", "move_crate"]
    story = Story(tools=tools).call("list_tools", {}, runs=0, shown=text(tools))
    assert story.say("I can look crates up and move them.").blame() == "ok"


def test_a_previous_agents_tool_is_not_on_offer_after_a_handoff():
    story = Story(tools=["get_crate", "ask_customs"])
    with story.delegating(QUESTION, returns="I could not check.") as child:
        child.tools = ["get_duty"]
        child.call("get_crate", {}, runs=0, shown="Unknown tool: get_crate").say("I could not check.")
    verdict = story.say("Sorry, customs could not check it.").verdict()
    assert (blame(verdict), verdict.root_cause.agent) == ("model tool.tool_hallucination", "customs")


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


@pytest.mark.parametrize("error", [("AssertionError", ""), ("decimal.InvalidOperation", "ConversionSyntax")])
def test_a_tool_that_chokes_on_a_good_answer(error):
    assert Story().call("get_crate", CRATE, error=error, http="GET 200").say(SORRY).blame() == "harness tool.crash"


@pytest.mark.parametrize("other_results", [False, True])
def test_a_crash_that_mattered_shows_without_an_apology(other_results):
    story = Story().call("list_docks", {}, [7]) if other_results else Story()
    for _ in range(1 + other_results):
        story.call("get_crate", CRATE, error=("KeyError", "'dock'"), http="GET 200")
    assert story.say("Sandığı bulamadım.").blame() == "harness tool.crash"


@pytest.mark.parametrize("refusal", ["No executor registered for get_crate", "'get_crate' is not registered"])
def test_an_offered_tool_that_nothing_runs(refusal):
    story = Story(tools=["get_crate"]).call("get_crate", CRATE, error=("ToolRetryError", refusal))
    assert story.say(SORRY).blame() == "harness tool.unroutable"


@pytest.mark.parametrize(
    ("error", "expected"),
    [(KeyError("dock"), "harness tool.crash"), (ConnectionError("reset"), "environment external.service_failure")],
)
def test_a_raised_exception(error, expected):
    assert blamed(lambda: scripted_tool("get_crate", error)("K-4471")) == expected


def test_a_caught_crash_that_the_agent_owns_up_to():
    def body():
        with contextlib.suppress(KeyError):
            scripted_tool("get_crate", KeyError("dock"))("K-4471")
        scripted_tool("list_docks", [7])("north")
        return "Sorry, I could not find it."

    assert blamed(body) == "harness tool.crash"


def test_a_tool_that_catches_the_crash_of_another():
    def body():
        inner = scripted_tool("get_dock", KeyError("dock"))

        @faultside.tool
        def get_crate():
            with contextlib.suppress(KeyError):
                inner("K-4471")
            return {"dock": 7}

        get_crate()
        return ANSWER

    assert blamed(body) == "ok"


@pytest.mark.parametrize(
    "refusal", ["Unknown tool: locate", "locate? Kullanılabilir: get_crate, set_weight, list_docks"]
)
def test_a_tool_that_was_not_offered_is_the_models_fault(refusal):
    story = Story(tools=TOOLS).call("locate", CRATE, runs=0, shown=refusal).say(SORRY)
    assert story.blame() == "model tool.tool_hallucination"


def test_an_unknown_tool_put_right_is_recovered():
    story = Story(tools=TOOLS).call("locate", CRATE, runs=0, shown="Unknown tool: locate")
    assert story.call("get_crate", CRATE, {"dock": 7}).say("At dock 7.").blame() == "recovered"


@pytest.mark.parametrize(
    "refusal", ["No such tool: get_crate", "get_crate yok. Kullanılabilir: set_weight, list_docks"]
)
def test_an_offered_tool_that_cannot_run_is_the_harnesses_fault(refusal):
    story = Story(tools=TOOLS).call("get_crate", CRATE, runs=0, shown=refusal).say(SORRY)
    assert story.blame() == "harness tool.unroutable"


def test_a_record_that_is_not_found_is_no_unknown_tool():
    error = ("LookupError", "Error executing tool get_crate: crate K-4471 not found")
    story = Story(tools=TOOLS).call("get_crate", CRATE, error=error).say("There is no crate K-4471.")
    assert story.blame() == "ok"


def test_a_tool_without_spans_is_not_accused():
    story = Story(tools=TOOLS).call("get_crate", CRATE, runs=0, shown='{"dock": 7}').say("At dock 7.")
    assert story.blame() == "ok"


@pytest.mark.parametrize("arguments", [{"kilos": "heavy"}, {}, '{"kilos": 4'])
def test_arguments_that_break_the_schema(arguments):
    story = Story(tools=TOOLS).call("set_weight", arguments, error=("TypeError", "abgelehnt")).say(SORRY)
    assert story.blame() == "model tool.malformed_arguments"


def test_corrected_arguments_are_recovered():
    story = Story(tools=TOOLS).call("set_weight", {"kilos": "x"}, error=("TypeError", "no"))
    assert story.call("set_weight", {"kilos": 4}, {"kilos": 4}).say("It weighs 4.").blame() == "recovered"


@pytest.mark.parametrize(
    "extra", [{"$ref": "file:///schema.json"}, {"properties": {"crate": {"pattern": "(a+)+$"}}}, {"type": 7}]
)
def test_a_schema_from_a_trace_fetches_and_runs_nothing(extra):
    tools = {"get_crate": {"$schema": "http://json-schema.org/draft-07/schema#", **extra}}
    story = Story("a" * 60 + "!", tools=tools).call("get_crate", {"crate": "a" * 60 + "!"}, error=("IndexError", "0"))
    assert story.say(SORRY).blame() == "harness tool.crash"


@pytest.mark.parametrize("error", [("AttributeError", "'NoneType' has no attribute 'dock'"), ("KeyError", "'dockNo'")])
def test_a_bug_in_the_tool(error):
    verdict = Story(tools=TOOLS).call("get_crate", CRATE, error=error, http="GET 200").verdict(error)
    assert blame(verdict) == "harness tool.crash"
    assert verdict.root_cause.subject == "get_crate"


@pytest.mark.parametrize(
    ("tool", "arguments", "error"),
    [
        ("get_crate", CRATE, ("KeyError", "'K-4471'")),
        ("get_crate", CRATE, ("ValueError", "crate is sealed")),
        ("python", {"code": "print(dock)"}, ("NameError", "name 'dock' is not defined")),
    ],
)
def test_errors_that_are_no_bug_in_the_tool(tool, arguments, error):
    assert Story().call(tool, arguments, error=error).say(SORRY).verdict().fault_side != "harness"


def test_a_full_disk_is_the_environments_fault():
    story = Story().call("save_manifest", CRATE, error=("OSError", "[Errno 28] No space left on device"))
    assert story.say(SORRY).blame() == "environment local.sandbox_failure"


def test_a_log_that_mentions_a_full_disk_is_not():
    story = Story().call("read_log", {"dock": 7}, "04:00 no space left on device\n04:05 cleared")
    assert story.say("The disk filled up at four.").blame() == "ok"


def test_a_tool_missing_from_the_list_that_answers_all_the_same():
    story = Story(tools=TOOLS).call("get_crate", CRATE, {"dock": 7}).call("customs", CRATE, runs=0, shown="Cleared.")
    assert story.say("Sorry, I could not find a lorry.").verdict().outcome != "failed"


def test_an_unknown_tool_names_no_side_where_the_tool_list_was_dropped():
    story = Story().call("locate", CRATE, runs=0, shown="Unknown tool: locate").say(SORRY)
    story.spans[1].dropped = 9
    assert story.verdict().fault_side == "unknown"


@pytest.mark.parametrize(("value", "side"), [("'12,5 kg'", "harness"), ("'K-4471'", None)])
def test_a_failed_conversion_is_a_bug_unless_it_is_of_an_argument(value, side):
    error = ("ValueError", f"could not convert string to float: {value}")
    verdict = Story().call("get_crate", CRATE, error=error, http="GET 200").say(SORRY).verdict()
    assert (verdict.fault_side == "harness") is (side == "harness")


@pytest.mark.parametrize(("message", "side"), [("pool is closed", "harness"), ("K-4471 is sealed", "unknown")])
def test_an_exception_that_leaves_the_tool_and_ends_the_run(message, side):
    error = ("RuntimeError", message)
    assert Story().call("get_crate", CRATE, error=error).verdict(error).fault_side == side


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Unknown tool: get_crate", "harness tool.unroutable"),
        ("Error executing tool get_crate: HTTP 503", "environment external.service_failure"),
    ],
)
def test_what_an_mcp_server_answers(message, expected):
    story = Story()
    call_id = story.ask("get_crate", CRATE)
    with story.executing("get_crate", call_id, CRATE, error=("", message)) as tool:
        sent = story.http(tool, "POST", 0)
        sent.attributes, sent.events = {"mcp.method.name": "tools/call"}, []
    story.show(call_id, message)
    assert story.say(SORRY).blame() == expected
