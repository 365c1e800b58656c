import pytest

from tests.support.chats import Chat, standing

STUB = "def price(crate):\n    # TODO: implement the tariff lookup\n    return 0\n"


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
