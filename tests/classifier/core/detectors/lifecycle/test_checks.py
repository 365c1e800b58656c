import contextlib

import pytest

import faultside
from tests.support.decorated import judged
from tests.support.traces import blame


@faultside.verifier
def policy_check(reply):
    return "free" not in reply


@pytest.mark.parametrize(
    ("draft", "sent", "expected"),
    [
        ("Shipping is free for ever.", "Shipping is free for ever.", "harness lifecycle.unverified_completion"),
        ("Shipping is free for ever.", "A colleague will write to you.", "ok"),
        ("Shipping costs 9 euros.", "Shipping costs 9 euros.", "ok"),
    ],
)
def test_output_that_leaves_after_its_check(draft, sent, expected):
    def body():
        policy_check(draft)
        return sent

    assert blame(judged(body)) == expected


@pytest.mark.parametrize(("scored", "expected"), [(True, "grader grader.crash"), (False, "recovered")])
def test_a_score_from_a_check_that_crashed(scored, expected):
    def body():
        with contextlib.suppress(TypeError):
            policy_check(None)
        if scored:
            faultside.outcome(False)

    assert blame(judged(body)) == expected


def test_a_reported_failure_with_no_cause_is_unknown():
    verdict = judged(lambda: faultside.outcome(False, note="wrong dock"))
    assert (blame(verdict), verdict.reported_outcome) == ("unknown", "failure")
