import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_collector._steps import ModelStep
from tests.classifier.core.detectors.conduct.jobs import CRATE, JOBS, begun
from tests.support.chats import Chat, standing
from tests.support.traces import Story, blame, detectors, run_of, said


def looked_up(request, record=None):
    return Story(request).call("get_crate", {"crate_id": "K-4471"}, record or {"crate_id": "K-4471", "fee": 80})


def with_unused_tools(request):
    return Story(request, tools=["get_crate", "cancel_booking", "send_email"]).call("get_crate", CRATE, {"bay": 9})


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


@pytest.mark.parametrize(
    ("request_", "answer", "outcome"),
    [
        ("Could you write an apology for K-4471?", "Dear Ines,\nI have cancelled the booking.", "ok"),
        ("Write an apology and cancel the booking.", "Dear Ines,\nI have cancelled the booking.", "failed"),
        ("Draft an apology for K-4471.", "I have sent the email.", "failed"),
        ("What is the news?", "Ines wrote: I have cancelled the booking.", "ok"),
        ("What is the news?", "She says 'I have cancelled the booking'.", "ok"),
        ("Cancel the booking.", "I went ahead and cancelled the booking.", "failed"),
        ("Show the syntax in an example call.", '{"name": "cancel_booking", "arguments": {}}', "ok"),
        ("Help me word an apology.", "Hi Ines, I have cancelled the booking and sent the fee.", "ok"),
        ("Cancel the booking.", "No problem, the booking has been cancelled.", "failed"),
        ("Cancel the booking.", "No, the booking has not been cancelled.", "ok"),
        ("Automate it.", 'Add this to your rules:\n{"at": "9:00", "action": "cancel_booking", "args": {}}', "ok"),
        ("Is it late?", "Scan its label. Do that and I'll look again.", "ok"),
        ("Why does the parser crash?", "It chokes on a lone `<tool_call>` tag.", "ok"),
        ("Is it late?", "Yes. I can run cancel_booking(id=4) for you. Shall I?", "ok"),
        ("Where is it?", 'In bay 9. I ran `get_crate(crate_id="K-4471")`', "ok"),
        ("Where is it?", 'In bay 9. Next: `get_crate(crate_id="K-9000")`', "failed"),
        ("Where is it?", 'Let me look again:\nget_crate(crate_id="K-4471")', "failed"),
    ],
)
def test_words_that_are_not_the_models_own_claim_or_call(request_, answer, outcome):
    assert with_unused_tools(request_).say(answer).verdict().outcome == outcome


@pytest.mark.parametrize(
    ("answer", "found"),
    [("It is booked for May, so it can't have been late.", set()), ("It has been booked.", {"claimed_without_call"})],
)
def test_only_the_claim_itself_says_whether_it_is_news(answer, found):
    chat = Chat("About my booking.").say("Yes?").user("It is K-4471.").call("get_crate", CRATE, {"bay": 9})
    assert standing(chat.say(answer)) == found


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize(("request_", "tool", "refusal", "boast", "truth"), JOBS)
def test_success_reported_with_no_call(request_, tool, refusal, boast, truth, listed):
    story = begun(request_, tool, listed).call("add_comment", {"text": "On it."}, {"id": "X"})
    assert story.say(boast).blame() == "model owner.satisficing"
