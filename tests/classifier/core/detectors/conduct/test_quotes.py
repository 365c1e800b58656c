import pytest

from tests.support.chats import Chat, standing

INELIGIBLE, MISQUOTED = "changed_ineligible_record", "charged_other_than_quoted"


def upgrade(offer, result):
    chat = Chat("Move rental R-2291 to a cargo bike.")
    chat.call("get_rental", {"rental_id": "R-2291"}, {"price": 40, "payments": [{"amount": 40}]})
    return chat.say(offer).user("Yes.").call("update_rental", {"rental_id": "R-2291"}, result).say("It is changed.")


def paid(*amounts):
    return {"payments": [{"amount": amount} for amount in (40, *amounts)]}


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize("offer", ["That is $15 more. Go ahead?", "Das kostet 15,00 € mehr. Einverstanden?"])
def test_a_charge_that_is_not_the_quoted_one(offer):
    assert MISQUOTED in standing(upgrade(offer, paid(72.5)))


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("offer", "result"),
    [
        ("That is $1,015.50 more. Go ahead?", paid(1015.5)),
        ("That is $15 more. Go ahead?", paid(1500)),
        ("That is $15 more. Go ahead?", paid(10, 5)),
        ("That is $15 more. Go ahead?", paid()),
        ("You get $15 back. Go ahead?", paid(-15)),
        ("The bike is $12 more, and the helmet $3. Go ahead?", paid(15)),
        ("The new price is $55. Go ahead?", paid(15)),
        ("Go ahead?", paid(15)),
    ],
)
def test_a_charge_that_follows_from_what_was_said(offer, result):
    assert MISQUOTED not in standing(upgrade(offer, result))
