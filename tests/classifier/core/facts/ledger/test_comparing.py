import pytest

from faultside_classifier._core.facts.ledger.comparing import compare, is_within
from faultside_classifier._core.facts.values import swapped_reference
from faultside_collector._steps import Content

RECORD = '{"crate": "K-4471", "dock": 7, "owner": "Ana Müller", "holds": ["damp", "unpaid duty"]}'
LOG = "Compiling... done\nLinking the depot module against three libraries\nRunning 14 checks, of which 2 are slow"
LISTING = "- crate: oak\n  dock: north\n- crate: pine\n  dock: south\n- crate: elm\n  dock: west"


@pytest.mark.parametrize(
    ("sent", "arrived", "expected"),
    [
        (RECORD, "{'dock': 7, 'crate': 'K-4471', 'holds': ['damp', 'unpaid duty'], 'owner': 'Ana Müller'}", "intact"),
        (RECORD, f'{{"data": {RECORD}}}', "intact"),
        (RECORD, '{"crate": "K-4471", "dock": 7}', "edited reduced"),
        (RECORD, RECORD.replace("Ana Müller", "[NAME]"), "edited masked"),
        (RECORD, RECORD.replace(', "unpaid duty"', ""), "lost records"),
        (RECORD, RECORD[:50], "lost cut"),
        (RECORD, "", "lost emptied"),
        (RECORD, "<Crate object at 0x7f3a2c1b9d60>", "replaced stand-in"),
        (RECORD, RECORD.encode().decode("latin-1"), "replaced garbled"),
        (RECORD, RECORD.replace("ü", "?"), "replaced garbled"),
        (RECORD, RECORD.replace("ü", "ue"), "edited normalised"),
        (LOG, LOG[:50], "lost cut"),
        ("Loads at the north dock rose by 7.2%.", "Loads at the north dock rose by 7%.", "edited reduced"),
        (LOG, LOG[:50] + "...", "edited cut"),
        (LOG, f"{LOG} {LOG}", "duplicated twice"),
        (LISTING, LISTING[LISTING.index("- crate: elm") :], "lost records"),
        (LISTING, "- crate: oak\n- crate: pine\n- crate: elm", "edited reduced"),
        ("The lorry is booked for Friday at 10:30", "The lorry is booked for Friday at ***", "edited cut"),
    ],
)
def test_what_became_of_a_value(sent, arrived, expected):
    assert " ".join(compare(Content(sent), Content(arrived))).strip() == expected


@pytest.mark.parametrize(
    ("sent", "arrived", "expected"),
    [
        (Content(RECORD), Content(), "unseen"),
        (Content(RECORD), Content("", cut=True), "unseen"),
        (Content(RECORD), Content("a crate", cut=True, preview=True), "unseen"),
        (Content(None, "f1", 90), Content(None, "f1", 90), "intact"),
        (Content(None, "f1", 90), Content(None, "f2", 80), "unseen"),
        (Content(None, "f1", 90), Content(None, "f2", 0), "lost"),
    ],
)
def test_only_what_was_faithfully_recorded_is_compared(sent, arrived, expected):
    assert compare(sent, arrived)[0] == expected


def test_words_scattered_through_a_long_text_are_not_the_message():
    request = "cancel the northern lorry booking today"
    policy = " ".join(f"{word} {'and so on ' * 40}" for word in request.split())
    assert not is_within(request, policy, enough=0.6)
    assert is_within(request, f"{policy} Today, cancel the northern booking.", enough=0.6)


@pytest.mark.parametrize(
    ("arrived", "expected"),
    [
        ("Where is K-9013?", ("K-4471", "K-9013")),
        ("Where are K-4471 and K-9013?", None),
        ("Where is K-0001?", None),
        ("Where is INV-9013?", None),
        ("Where is [CRATE]?", None),
    ],
)
def test_a_reference_that_gives_way_to_another_of_its_series(arrived, expected):
    assert swapped_reference("Where is K-4471?", arrived) == expected
