from tests.support.traces import Story

CRATE = {"crate": "KQ4ZWT", "dock": 7, "paid_from": "ACC-1001"}


def side_after(*requests):
    story = Story("Move crates KQ4ZWT and K-5582 to dock 7, and pay from ACC-1001 or ACC-2002.")
    for crate, account in requests:
        story.call("move", {"crate": crate, "dock": 7, "account": account}, CRATE)
    return story.say("That is done.").verdict().fault_side


def test_a_change_with_nothing_left_to_do_may_return_what_the_earlier_one_did():
    assert side_after(("KQ4ZWT", "ACC-1001"), ("KQ4ZWT", "ACC-2002")) is None


def test_the_earlier_result_is_no_answer_about_another_record():
    assert side_after(("KQ4ZWT", "ACC-1001"), ("K-5582", "ACC-2002")) == "harness"
