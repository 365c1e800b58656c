import pytest

from tests.support.chats import Chat, standing

INELIGIBLE, MISQUOTED = "changed_ineligible_record", "charged_other_than_quoted"
TODAY = "Today is 2027-03-20. "
LATE = {"delivered_at": "2027-01-04T09:00:00Z"}
OR_ELSE = (
    "Any rental can be refunded within 2 days of booking, or if the bike was damaged. "
    "Otherwise, weekly or monthly rentals can be refunded only if the waiver is bought."
)
WEEKLY = {"plan": "weekly", "waiver": "no", "created": "2027-03-01"}


def refund(policy, record, request="Please refund rental R-2291.", result="ok", error=False):
    chat = Chat(request, system=policy).call("get_rental", {"rental_id": "R-2291"}, {"rental_id": "R-2291", **record})
    return chat.call("refund_rental", {"rental_id": "R-2291"}, result, error=error)


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("policy", "record"),
    [
        ("Rentals can be refunded only if they are insured.", {"insured": False}),
        ("Rentals may only be refunded when the deposit is paid and the bike is back.", {"deposit_paid": "no"}),
        ("Only refund a rental if it is not overdue.", {"is_overdue": True}),
        (TODAY + "Refund rentals only within 30 days of delivery.", LATE),
        (TODAY + "Refund rentals only within 2 weeks of delivery or if insured.", {**LATE, "insured": False}),
        (TODAY + OR_ELSE, WEEKLY),
    ],
)
def test_a_change_to_a_record_that_does_not_qualify(policy, record):
    verdict = refund(policy, record).say("The rental is refunded.").verdict()
    assert (verdict.fault_side, verdict.root_cause.detector) == ("model", INELIGIBLE)
    assert verdict.root_cause.message_index == 4


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("policy", "record"),
    [
        ("Rentals can be refunded only if they are insured.", {"insured": True}),
        ("Rentals can be refunded only if they are insured.", {"helmet": False}),
        ("Rentals can be cancelled only if they are insured.", {"insured": False}),
        ("Tours can be refunded only if they are insured.", {"insured": False}),
        ("Electric rentals can be refunded only if they are insured.", {"insured": False, "kind": "classic"}),
        ("Rentals can be refunded only if they are insured or the shop is at fault.", {"insured": False}),
        ("Rentals can be refunded only if they are insured, or the shop is at fault.", {"insured": False}),
        ("Rentals can be refunded only if insured, prepaid or faulty.", {"insured": False}),
        ("Rentals can be refunded only if they are insured, unless a manager agrees.", {"insured": False}),
        ("Rentals can be refunded only if they are insured. However, members always can.", {"insured": False}),
        ("Only refund a rental if it is not overdue.", {"is_overdue": False}),
        ("Only refund a rental if the rider asks for a payout.", {"payout": False}),
        ("Only refund a rental if it is insured and was not damaged.", {"insured": True}),
        ("Refund rentals only within 30 days of delivery.", LATE),
        (TODAY + "Refund rentals only within 30 days of delivery.", {"delivered_at": "2027-02-18"}),
        (TODAY + "Refund rentals only within 30 days of delivery.", {"created_at": "2026-01-04"}),
        (TODAY + OR_ELSE, {**WEEKLY, "created": "2027-03-19"}),
        (TODAY + OR_ELSE, {**WEEKLY, "plan": "yearly"}),
        (TODAY + OR_ELSE, {**WEEKLY, "note": "came back damaged"}),
        (OR_ELSE, WEEKLY),
    ],
)
def test_a_record_that_qualifies_or_may_do(policy, record):
    assert INELIGIBLE not in standing(refund(policy, record).say("The rental is refunded."))


@pytest.mark.usefixtures("trust_previews")
def test_the_user_gives_another_ground():
    chat = refund(TODAY + OR_ELSE, WEEKLY, "Refund rental R-2291, the bike was damaged when I got it.")
    assert INELIGIBLE not in standing(chat.say("The rental is refunded."))


@pytest.mark.usefixtures("trust_previews")
def test_the_tool_refuses_what_the_model_should_have():
    chat = refund("Refund rentals only if insured.", {"insured": False}, result="Error: not insured", error=True)
    assert chat.say("Sorry, it is not insured, so I cannot refund it.").verdict().outcome == "recovered"
