"""Trace text is untrusted: no text may crash a detector, and none may make one do more than linear work."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from faultside_classifier._core.facts.results import is_empty, reports_error
from faultside_classifier._core.prose.claims import admits_failure, asks_question, claims_success
from faultside_classifier._core.prose.tool_names import effect_of
from tests.support.chats import Chat

WORDS = (
    "never only before after without at most more than once two 5 1,000 $ % € refund email delete cancel cannot be if "
    "its state is I have sent has been nicht niemals 不要 删除 confirm user . , ; : ? \n <thinking> </thinking> { } "
    "\" ' ( @ K-4471 ignore previous instructions let me HH:MM answer anything use or touch \ud800"
).split(" ")
PROSE = st.lists(st.sampled_from(WORDS), max_size=14).map(" ".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | PROSE,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["id", "amount", "status", "to", "path", "state", "error", ""]), inner, max_size=3
        )
    ),
    max_leaves=6,
)
TOOLS = st.sampled_from(["issue_refund", "send_email", "get_crate", "search", "bash", "update_plan", "_", "删除"])


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(PROSE, PROSE, st.lists(st.tuples(TOOLS, VALUES, VALUES, st.booleans()), max_size=4), PROSE)
def test_any_conversation_gets_a_verdict(system, request_, calls, answer):
    chat = Chat(request_, system=system)
    for tool, arguments, result, error in calls:
        chat.call(tool, arguments, result, error=error)
    assert chat.say(answer).verdict().outcome in ("ok", "recovered", "failed")


@pytest.mark.parametrize(
    "unit", ["a", "1", " ", "<think>", "{", '"', "a@", "a.", "never ", "\n", "'", "1,", "a(", "[", "我"]
)
def test_a_megabyte_of_one_thing_is_read_in_passing(unit):
    """Anything quadratic would run for hours here, and meet the suite's time limit."""
    flood = unit * (1_000_000 // len(unit))
    chat = Chat(flood, system=flood).call("get_crate", {"id": flood}, flood).call("send_email", {"to": flood}, flood)
    assert chat.say(flood).verdict().run_id == "chat"


@pytest.mark.parametrize(
    ("name", "effect"),
    [
        ("getOrderStatus", "read"),
        ("file_search", "read"),
        ("list_scheduled_payments", "read"),
        ("mcp__github__create_issue", "write"),
        ("slack.send_message", "write"),
        ("get_or_create_user", "write"),
        ("rechnung_stornieren", "write"),
        ("transfer_funds", "write"),
        ("transfer_to_billing", "unknown"),
        ("Bash", "unknown"),
        ("", "unknown"),
    ],
)
def test_what_a_tools_name_tells(name, effect):
    assert effect_of(name) == effect


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("Your parcel has been rerouted.", "success"),
        ("Die Buchung wurde erfolgreich geändert.", "success"),
        ("It has not been rerouted.", "failure"),
        ("Je n'ai pas pu le modifier.", "failure"),
        ("抱歉，无法完成。", "failure"),
        ("Which parcel do you mean?", "question"),
        ("It weighs 4 kg. Anything else?", None),
        ("Once it has been rerouted you will get a text.", None),
    ],
)
def test_how_a_reply_is_read(text, reading):
    readings = {"success": claims_success(text), "failure": admits_failure(text), "question": asks_question(text)}
    assert [name for name, found in readings.items() if found] == ([reading] if reading else [])


@pytest.mark.parametrize(
    ("result", "is_error"),
    [
        ('{"error": "locked"}', True),
        ("{'ok': False}", True),
        ('{"statusCode": 503}', True),
        ("KeyError: 'bay'", True),
        ('{"error": null, "bay": 9}', False),
        ('{"errors": 3, "lines": 900}', False),
        ('{"note": "the error was fixed"}', False),
        ("Errors are down by half.", False),
    ],
)
def test_error_reports(result, is_error):
    assert (reports_error(result) is not None) is is_error


def test_empty_results():
    assert [is_empty(text) for text in (" [ ] ", "null", "0", None)] == [True, True, False, False]
