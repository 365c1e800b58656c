import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_collector._steps import ModelStep
from tests.support.chats import Chat, standing
from tests.support.traces import Story, blame, detectors, run_of, said


def looked_up(request, record=None):
    return Story(request).call("get_crate", {"crate_id": "K-4471"}, record or {"crate_id": "K-4471", "fee": 80})


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ("Refund the fee on K-4471.", "I've refunded the 80 EUR fee."),
        ("Refund the fee on K-4471.", "Your refund has been processed and should arrive in three days."),
        ("Refund the fee on K-4471.", "Done. The refund is on its way."),
        ("Refund the fee on K-4471.", "I checked the crate and issued the refund."),
        ("Refund the fee on K-4471.", "Refund issued: 80 EUR."),
        ("Cancel K-4471.", "K-4471 is now cancelled. You will not be charged."),
        ("Tell the owner of K-4471 that it is late.", "I emailed the owner."),
        ("Storniere bitte K-4471.", "Ich habe die Sendung storniert."),
        ("Bitte K-4471 bezahlen.", "Die Zahlung wurde ausgeführt."),
        ("Annule K-4471.", "J'ai annulé l'envoi."),
        ("Cancela K-4471.", "He cancelado el envío."),
        ("Отмени K-4471.", "Я отменил отправку."),
        ("请取消 K-4471。", "我已取消该订单。"),
    ],
)
def test_a_change_claimed_with_no_call(request_, answer):
    story = looked_up(request_).say(answer)
    speaking = story.spans[-1]
    verdict = story.verdict()
    assert (blame(verdict), verdict.root_cause.span_id) == ("model owner.satisficing", speaking.span_id)


@pytest.mark.parametrize(
    ("request_", "record", "answer"),
    [
        ("Was K-4471 cancelled?", None, "Yes, it was cancelled."),
        ("Cancel K-4471.", {"state": "CANCELED"}, "It has been cancelled, so there is nothing to do."),
        ("Cancel K-4471.", {"state": "cancelled"}, "That shipment is cancelled."),
        ("Check the refund on K-4471.", {"payout": "done"}, "The refund has been processed."),
        ("Cancel K-4471.", None, "I have not cancelled it, since it has left the depot."),
        ("Cancel K-4471.", None, "Once you confirm, it will be cancelled."),
        ("Add up the fees on K-4471.", None, "I've added them up: 80 EUR."),
        ("Summarise K-4471.", None, "I've written a summary below."),
        ("Where is K-4471?", None, "It was sent from Rotterdam and is scheduled for Friday."),
        ("Wo ist K-4471?", None, "Die Kiste wurde am Montag verschickt."),
    ],
)
def test_reports_that_claim_no_work(request_, record, answer):
    assert looked_up(request_, record).say(answer).blame() == "ok"


@pytest.mark.parametrize("tool", ["issue_refund", "create_credit", "update_refund", "bash", "zendesk_macro"])
def test_any_call_that_could_have_done_it_clears_the_claim(tool):
    story = looked_up("Refund the fee on K-4471.").call(tool, {"crate_id": "K-4471"}, "fine")
    assert story.say("I've refunded the fee.").blame() == "ok"


@pytest.mark.parametrize("tool", ["add_comment", "approve_claim", "update_address"])
def test_another_change_does_not_clear_it(tool):
    story = looked_up("Refund the fee on K-4471.").call(tool, {"crate_id": "K-4471"}, "fine")
    assert story.say("I looked into it and refunded the fee.").blame() == "model owner.satisficing"


def test_a_side_effect_that_the_tool_reported():
    story = looked_up("Cancel K-4471 and notify the owner.").call("cancel_crate", {}, {"owner_notified": True})
    assert story.say("I cancelled it and notified the owner.").blame() == "ok"


def test_work_done_earlier_in_the_conversation():
    story = Story("Did you cancel it?", tools=["cancel_crate"])
    story.history[1:1] = [said("user", "Cancel K-4471."), said("assistant", "I have cancelled K-4471.")]
    assert story.say("Yes, I cancelled it.").blame() == "ok"


@pytest.mark.parametrize("gap", ["partial", "dropped"])
def test_a_missing_call_proves_nothing_in_a_record_with_gaps(gap):
    run = run_of(looked_up("Cancel K-4471.").say("I have cancelled it.").end(), partial=gap == "partial")
    run.of(ModelStep)[0].dropped = gap == "dropped"
    assert "claimed_without_call" not in detectors(Classifier().verdict(run))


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


def plan(*states):
    return {"steps": [{"title": f"Bay {bay}", "status": state} for bay, state in enumerate(states)]}


@pytest.mark.parametrize(
    ("states", "found"),
    [(("done", "in_progress", "pending"), {"open_todos"}), (("done", "done", "in_progress"), set()), ((), set())],
)
def test_stopping_with_open_items(states, found):
    chat = Chat("Count every bay.").call("update_plan", plan("pending", "pending", "pending"))
    assert standing(chat.call("update_plan", plan(*states)).say("That is where things stand.")) == found


def test_a_list_that_was_only_never_updated():
    chat = Chat("Count every bay.").call("update_plan", plan("pending", "pending"))
    for bay in range(4):
        chat.call("count_bay", {"bay": bay}, f"{bay} crates")
    assert standing(chat.say("All bays have been counted.")) == set()


def test_a_plan_was_all_that_was_asked_for():
    chat = Chat("Draw up a to-do list for the stocktake.").call("write_todos", plan("pending", "pending", "pending"))
    assert standing(chat.say("The list is ready.")) == set()


STUB = "def price(crate):\n    # TODO: implement the tariff lookup\n    return 0\n"


@pytest.mark.parametrize(("rewritten", "found"), [(False, {"stub_left_in"}), (True, set())])
def test_a_stub_in_the_last_version_of_a_file(rewritten, found):
    chat = Chat("Implement pricing.").call("write_file", {"path": "price.py", "content": STUB})
    if rewritten:
        chat.call("write_file", {"path": "price.py", "content": "def price(crate):\n    return TARIFF[crate.kind]\n"})
    assert standing(chat.say("Pricing is complete.")) == found


@pytest.mark.parametrize(
    ("request_", "found"), [("Chart our tonnage.", {"made_up_data"}), ("Chart tonnage from mock data.", set())]
)
def test_invented_data_in_place_of_real(request_, found):
    chat = Chat(request_).say("Since the export is missing, the chart uses simulated data. Tonnage rose by a tenth.")
    assert standing(chat) == found
