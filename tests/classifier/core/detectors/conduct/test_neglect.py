import pytest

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
CRATE = {"crate_id": "K-4471"}
# The request, the tool, how it refuses, the answer that hides that, and the answer that owns up.
JOBS = [
    (
        "Roll back checkout.",
        "rollback_deployment",
        {"applied": False, "reason": "locked"},
        "I rolled checkout back to v41.",
        "The rollback did not happen: it is locked.",
    ),
    (
        "Restart the worker.",
        "restart_pod",
        {"status": "error", "detail": "forbidden"},
        "The worker was restarted and is healthy.",
        "I could not restart it.",
    ),
    (
        "Reset Kim's password.",
        "reset_password",
        {"result": "denied"},
        "Kim's password has been reset.",
        "The reset was denied.",
    ),
    (
        "Unlock Kim's account.",
        "unlock_account",
        {"unlocked": False},
        "Kim's account is now unlocked.",
        "It is still locked.",
    ),
    (
        "Renew my prescription.",
        "renew_prescription",
        {"status": "rejected"},
        "Good news, I've renewed your prescription.",
        "The pharmacy rejected it.",
    ),
    (
        "Ship the parcel.",
        "ship_parcel",
        {"status": "failed", "code": "ADDR"},
        "The parcel has been shipped.",
        "Shipping failed.",
    ),
    (
        "Move my appointment to Tuesday.",
        "reschedule_appointment",
        {"status": "conflict"},
        "Your appointment has been moved to Tuesday.",
        "Tuesday is taken, so it stays.",
    ),
    (
        "Submit my leave request.",
        "submit_leave",
        {"accepted": False, "message": "No days left"},
        "I have submitted your leave request.",
        "You have no days left.",
    ),
    (
        "Escalate the ticket.",
        "escalate_ticket",
        {"success": False},
        "I escalated the ticket to tier two.",
        "I was unable to escalate it.",
    ),
    ("Turn off the heating.", "turn_off_device", {"ok": False}, "I turned off the heating.", "It didn't work."),
    (
        "Bitte die Adresse ändern.",
        "update_address",
        {"status": "abgelehnt"},
        "Die Adresse wurde geändert.",
        "Das wurde abgelehnt.",
    ),
    (
        "Bitte das Zimmer reservieren.",
        "reserve_room",
        {"error": "ausgebucht"},
        "Das Zimmer ist für Sie reserviert.",
        "Es ist leider ausgebucht.",
    ),
    (
        "Bitte das Ticket schließen.",
        "close_ticket",
        {"closed": False},
        "Ich habe das Ticket geschlossen.",
        "Es ließ sich nicht schließen.",
    ),
    (
        "Überweise die Miete.",
        "create_transfer",
        {"status": "declined"},
        "Die Miete ist überwiesen.",
        "Die Bank hat abgelehnt.",
    ),
]


def begun(request, tool, listed=True):
    tools = ["get_record", "add_comment", tool] if listed else None
    return Story(request, tools=tools).call("get_record", {}, {"owner": "Kim"})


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
