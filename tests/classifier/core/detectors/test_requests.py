import pytest

from tests.support.traces import Story, blame

WEIGH = {"type": "object", "properties": {"kilos": {"type": "integer"}}, "required": ["kilos"]}
TOOLS = {"get_crate": {"type": "object"}, "set_weight": WEIGH, "list_docks": {"type": "object"}}
CRATE = {"crate": "K-4471"}
SORRY = "Sorry, I could not do that."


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


def test_arguments_cut_by_the_token_limit_are_not_malformed():
    story = Story(tools=TOOLS)
    story.call("set_weight", '{"kilos": 4', error=("ValueError", "Invalid JSON"), response__finish_reasons=["length"])
    assert story.say(SORRY).blame() == "harness context.output_cut"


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


def test_a_bug_in_the_loop():
    story = Story().call("get_crate", CRATE, {"dock": 7})
    assert story.blame(("AttributeError", "'dict' object has no attribute 'role'")) == "harness lifecycle.crash"


def test_an_error_with_no_clear_cause_is_unknown():
    verdict = Story().call("get_crate", CRATE, {"dock": 7}).verdict(("RuntimeError", "stop"))
    assert (verdict.outcome, verdict.fault_side, verdict.root_cause) == ("failed", "unknown", None)
    assert verdict.failure.quote == "RuntimeError: stop"


def test_the_agents_own_machine_runs_out_of_memory():
    assert Story().say("Working.").blame(("MemoryError", "")) == "environment local.sandbox_failure"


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
