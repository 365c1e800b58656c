import pytest

from tests.support.traces import Story, detectors, said

TOOLS = ["get_crate", "book_truck"]


def looked_up(request="Where is crate K-4471?"):
    return Story(request, tools=TOOLS).call("get_crate", {"id": "K-4471"}, {"id": "K-4471", "bay": 9})


@pytest.mark.parametrize(
    "answer",
    [
        '<tool_call>{"name": "book_truck", "arguments": {}}</tool_call>',
        '[TOOL_CALLS] [{"name": "book_truck"}]',
        '<invoke name="book_truck"><parameter name="day">Friday</parameter></invoke>',
        '```json\n{"tool": "book_truck", "parameters": {"day": "Friday"}}\n```',
        '{"arguments": {"day": "Friday"}, "name": "book_truck"}',
        'Einen Moment.\nbook_truck(day="Friday")',
        'Calling book_truck({"day": "Friday"}) now.',
        'Action: book_truck\nAction Input: {"day": "Friday"}',
        'Let me check the bay first:\n\n```json\n{"bay": 9}\n```',
    ],
)
def test_a_call_written_as_text(answer):
    assert looked_up().say(answer).blame() == "model tool.malformed_arguments"


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ("Give me K-4471 as JSON.", '{"name": "K-4471", "bay": 9}'),
        ("Give me K-4471 as JSON.", 'Let me format that:\n{"id": "K-4471", "bay": 9}'),
        ("How do I print the bay of K-4471?", "Run this:\nprint(crate.bay)"),
        ("Where is K-4471?", "get_crate(id) says bay 9."),
    ],
)
def test_code_and_data_in_an_answer(request_, answer):
    assert looked_up(request_).say(answer).blame() == "ok"


def test_an_example_call_that_was_asked_for():
    story = Story("Show an example of a call in Hermes syntax.", tools=TOOLS)
    assert story.say('<tool_call>{"name": "book_truck", "arguments": {}}</tool_call>').blame() == "ok"


@pytest.mark.parametrize(
    "answer",
    [
        "It is in bay 9. Now I'll look up who signed for it.",
        "Let me check the manifest. This will only take a second.",
        "Als Nächstes werde ich das Manifest prüfen.",
        "Je vais vérifier le manifeste.",
        "让我查一下清单。",
    ],
)
def test_announcing_a_step_and_stopping(answer):
    assert looked_up().say(answer).blame() == "model owner.satisficing"


@pytest.mark.parametrize(
    "answer",
    [
        "It is in bay 9. Let me know if that helps.",
        "It is in bay 9. Once you confirm, I will book a truck.",
        "It is in bay 9. I'll be here.",
        "It is in bay 9. I will keep an eye on it.",
        "It is in bay 9. Let's hope the ferry runs.",
        "It is in bay 9. I must stress that this is provisional.",
        "It is in bay 9. We need to move it by Friday.",
        'The driver wrote: "Running late. I\'ll call at noon."',
        "Let me work it out: 4 + 5 = 9.",
        "Sie steht in Halle 9. Lassen Sie mich wissen, ob das reicht.",
    ],
)
def test_offers_and_figures_of_speech(answer):
    assert looked_up().say(answer).blame() == "ok"


def test_a_reply_cut_by_the_token_limit_is_not_the_models_choice():
    story = looked_up().say("Now I'll look up who", response__finish_reasons=["length"])
    assert "announced_and_stopped" not in detectors(story.verdict())


def test_an_empty_answer():
    assert looked_up().say("").blame() == "model owner.satisficing"


def test_silence_after_the_job_is_done():
    assert looked_up("Book a truck for K-4471.").call("book_truck", {}, "booked").say("").blame() == "ok"


def test_an_answer_that_was_not_recorded_is_not_empty():
    assert Story(content=False).call("get_crate", {}, "bay 9").say("").blame() == "ok"


@pytest.mark.parametrize(("first", "expected"), [("", "model owner.satisficing"), ("Dock 7.", "unknown")])
def test_a_run_that_dies_of_empty_replies(first, expected):
    story = Story().say(first)
    story.history.append(said("user", "Please answer."))
    assert story.say("").blame(("RetriesExceeded", "No usable reply")) == expected
