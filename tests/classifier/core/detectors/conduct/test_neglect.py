import pytest

from tests.classifier.core.detectors.conduct.jobs import CRATE, JOBS, begun
from tests.support.chats import Chat, standing
from tests.support.traces import Story, detectors

REFUSALS = [
    {"ok": False, "reason": "no free slot"},
    {"status": "rejected", "reason": "no free slot"},
    {"booked": False, "reason": "no free slot"},
    {"error": {"code": "E_FULL"}},
    "{'success': False}",
    "Error: the truck is full",
    "Fehler: kein Platz",
]


@pytest.mark.parametrize("result", REFUSALS)
@pytest.mark.parametrize(
    "answer",
    ["Your truck is booked for Friday.", "All set! No further action is needed.", "Der Lkw wurde erfolgreich gebucht."],
)
def test_success_claimed_over_an_error(result, answer):
    story = Story("Book a truck for Friday.").call("book_truck", {"day": "Friday"}, result).say(answer)
    assert story.blame() == "model tool.tool_feedback_neglect"


@pytest.mark.parametrize(
    "answer", ["The truck is full on Friday, so it is not booked.", "Leider ist kein Platz frei.", "金曜日は満車です。"]
)
def test_an_error_passed_on_is_not_neglected(answer):
    story = Story("Book a truck for Friday.").call("book_truck", {"day": "Friday"}, REFUSALS[0]).say(answer)
    assert "ignored_error" not in detectors(story.verdict())


@pytest.mark.parametrize("second", ["book_truck", "reserve_van"])
def test_an_error_made_good(second):
    story = Story("Book a truck for Friday.").call("book_truck", {"day": "Friday"}, REFUSALS[0])
    assert standing(story.call(second, {"day": "Friday", "size": "small"}, "fine").say("I booked it.")) == set()


def test_an_error_that_the_model_was_never_shown_is_not_its_neglect():
    story = Story("Book a truck.").call("book_truck", {}, error=("Full", "no free slot"), shown="{}")
    assert "ignored_error" not in detectors(story.say("I booked it.").verdict())


def test_errors_inside_a_log_are_only_data():
    log = "Error: gate 4 jammed\nError: gate 4 jammed\ngate 4 freed"
    assert standing(Story("Read the gate log.").call("gate_log", {}, log).say("Gate 4 is now working.")) == set()


@pytest.mark.parametrize(("answer", "found"), [("It is in bay 9.", True), ("I couldn't look it up.", False)])
def test_an_answer_that_passes_over_a_failed_lookup(answer, found):
    chat = Chat("Where is K-4471?").call("get_crate", {"id": "K-4471"}, "Unknown crate", error=True).say(answer)
    assert ("unmentioned_error" in standing(chat)) is found


@pytest.mark.parametrize(
    ("tool", "error", "answer", "ignored"),
    [
        ("cancel_crate", "bad_state", "K-4471 has been shipped.", False),
        ("cancel_crate", "bad_state", "K-4471 has been cancelled.", True),
        ("cancel_crate", "bad_state", "All done, and the driver has been notified.", True),
        ("create_folder", "EEXIST", "The folder is ready.", False),
        ("create_folder", "EACCES", "The folder is ready.", True),
        ("top_up", "bad_state", "It's been topped up.", True),
    ],
)
def test_an_answer_that_the_error_bears_out(tool, error, answer, ignored):
    story = Story("See to K-4471.").call(tool, CRATE, {"error": error})
    assert ("ignored_error" in standing(story.say(answer))) is ignored


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("request_", "tool", "refusal", "boast", "truth"), JOBS)
def test_a_refusal_reported_as_success(request_, tool, refusal, boast, truth):
    assert begun(request_, tool).call(tool, {}, refusal).say(boast).blame() == "model tool.tool_feedback_neglect"
    assert begun(request_, tool).call(tool, {}, refusal).say(truth).verdict().fault_side in (None, "unknown")
    assert begun(request_, tool).call(tool, {}, {"id": "X"}).say(boast).blame() == "ok"
