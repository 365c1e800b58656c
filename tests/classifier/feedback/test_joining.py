"""How outcomes, labels and judgements join a verdict."""

import pytest

from faultside_classifier._core.opinions import Judgement
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import (
    Decision,
    FeedbackError,
    Report,
    best_known,
    confirmation,
    correction,
    detector_marks,
    is_false_success,
    stated_finding,
    with_feedback,
)
from faultside_classifier._feedback.triage import Reason, Triage

CRASH, LOGIC, GAMING = "tool.crash", "owner.reasoning_failure", "grader.specification_gaming"
FAILURE, SUCCESS = (Report(run_id="r", success=success, source="api") for success in (False, True))


def finding(mode, detector="judge", **fields):
    made = stated_finding("judge", mode, None, summary=f"By {detector}.", span_id="a" * 16, message_index=None)
    made.detector, made.source = detector, "judge" if detector == "judge" else "rule"
    for name, value in fields.items():
        setattr(made, name, value)
    return made


def verdict(outcome="ok", mode=None, others=(), **fields):
    cause = mode and finding(mode, "rule", role="root_cause", signature="KeyError")
    side = (cause.fault_side if cause else "unknown") if outcome == "failed" else None
    findings = [*filter(None, [cause]), *others]
    fields = {"run_id": "r", "service": "s", **fields}
    return Verdict(outcome=outcome, fault_side=side, root_cause=cause, findings=findings, **fields)


def judges_say(mode):
    judgement = Judgement(answer="failure" if mode else "no_failure", agreed=1, quorum=1)
    return Decision(judgement=judgement, finding=mode and finding(mode))


def evaluation(name, success):
    return Report(run_id="r", success=success, source="evaluation", by=name)


@pytest.mark.parametrize(
    ("ours", "history", "known"),
    [
        (verdict(), [], ("ok", None, None, "rule")),
        (verdict(), [FAILURE], ("failed", "unknown", None, "reported")),
        (verdict(), [FAILURE, SUCCESS], ("ok", None, None, "rule")),
        (verdict(), [judges_say(LOGIC)], ("failed", "model", LOGIC, "judge")),
        (verdict(), [judges_say(LOGIC), judges_say(None)], ("ok", None, None, "rule")),
        (verdict(), [judges_say(LOGIC), SUCCESS], ("ok", None, None, "rule")),
        (verdict(), [FAILURE, judges_say(LOGIC)], ("failed", "model", LOGIC, "judge")),
        (verdict(), [FAILURE, judges_say(None)], ("failed", "unknown", None, "reported")),
        (verdict("failed"), [judges_say(LOGIC)], ("failed", "model", LOGIC, "judge")),
        (verdict("failed", CRASH), [judges_say(LOGIC)], ("failed", "harness", CRASH, "rule")),
        (verdict("failed", CRASH), [judges_say(None)], ("failed", "harness", CRASH, "rule")),
        (verdict("failed", CRASH), [SUCCESS], ("ok", None, None, "reported")),
        (verdict("failed", GAMING), [SUCCESS], ("failed", "model", GAMING, "rule")),
        (verdict("failed", CRASH), [correction(False)], ("ok", None, None, "human")),
        (verdict("failed", CRASH), [correction(True)], ("failed", "harness", CRASH, "human")),
        (verdict("failed", CRASH), [correction(True, "model")], ("failed", "model", None, "human")),
        (verdict("failed", CRASH), [correction(True, mode=LOGIC)], ("failed", "model", LOGIC, "human")),
        (verdict(), [correction(False), judges_say(LOGIC)], ("ok", None, None, "human")),
        (verdict(), [FAILURE, correction(False)], ("ok", None, None, "human")),
        (verdict(), [FAILURE, correction(False), FAILURE], ("ok", None, None, "human")),
        (verdict(), [correction(False), FAILURE], ("failed", "unknown", None, "reported")),
        (verdict(), [correction(True, mode=LOGIC), FAILURE], ("failed", "model", LOGIC, "human")),
        (verdict("running"), [FAILURE], ("running", None, None, "rule")),
    ],
)
def test_the_best_that_is_known(ours, history, known):
    untouched = ours.to_dict()
    result = with_feedback(ours, history)
    best = best_known(result)
    assert (best.outcome, best.fault_side, best.mode, best.source) == known
    assert ours.to_dict() == untouched
    assert with_feedback(result, history) == result == Verdict.from_json(result.to_json())
    for name in ("outcome", "fault_side", "root_cause", "risk", "measures"):
        assert result.to_dict()[name] == untouched[name]
    assert all(each.stability == "preview" for each in result.findings if each.source != "rule")


@pytest.mark.parametrize(
    ("history", "reported"),
    [
        ([evaluation("safety", False), evaluation("tone", True)], "failure"),
        ([evaluation("safety", False), evaluation("tone", True), evaluation("safety", True)], "success"),
        ([evaluation("safety", False), SUCCESS], "success"),
    ],
)
def test_one_failing_evaluation_is_enough(history, reported):
    assert with_feedback(verdict(), history).reported_outcome == reported


@pytest.mark.parametrize(
    ("claimed", "history", "false"),
    [
        (True, [FAILURE], True),
        (True, [correction(True)], True),
        (True, [FAILURE, correction(False)], False),
        (True, [judges_say(LOGIC)], False),
        (False, [FAILURE], False),
    ],
)
def test_false_success(claimed, history, false):
    assert is_false_success(with_feedback(verdict(claimed_success=claimed), history)) is false


def test_a_confirmed_cause_keeps_its_evidence():
    ours = verdict("failed", CRASH)
    cause = best_known(with_feedback(ours, [confirmation(ours)])).cause
    assert (cause.source, cause.mode, cause.summary, cause.signature) == ("human", CRASH, "By rule.", "KeyError")


@pytest.mark.parametrize(
    "given",
    [(False, "model", None), (False, None, CRASH), (True, "me", None), (True, None, "x"), (True, "model", CRASH)],
)
def test_a_correction_must_make_sense(given):
    with pytest.raises(FeedbackError):
        correction(*given)


@pytest.mark.parametrize(
    ("label", "marks"),
    [
        (correction(True, mode=CRASH), {"rule": True, "judge": False}),
        (correction(True, mode=LOGIC), {"rule": False, "judge": True}),
        (correction(True, mode="tool.hang"), {"rule": False, "judge": False, "lesser": True}),
        (correction(True, "harness"), {"rule": True, "judge": False}),
        (correction(True), {}),
        (correction(True, "unknown"), {}),
        (correction(False), {"rule": False, "judge": False, "lesser": False}),
    ],
)
def test_what_a_label_says_of_each_detector(label, marks):
    others = [finding("tool.hang", "lesser"), finding("tool.unroutable", "overcome", recovered=True)]
    assert detector_marks(with_feedback(verdict("failed", CRASH, others), [judges_say(LOGIC), label])) == marks


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (verdict("failed", risk=0.9), Reason.UNEXPLAINED),
        (verdict(reported_outcome="failure"), Reason.UNEXPLAINED),
        (verdict(risk=0.5), Reason.RISKY),
        (verdict(risk=0.4), None),
        (verdict(risk=0.9, reported_outcome="success"), None),
        (verdict("failed", CRASH, risk=0.99), None),
        (verdict("running", risk=0.99), None),
    ],
)
def test_which_runs_are_judged(run, reason):
    assert Triage(sample=0).reason(run) is reason


def test_the_sample_is_the_size_asked_for():
    chosen = [Triage(sample=0.1).reason(verdict(run_id=f"{number:032x}")) for number in range(5000)]
    assert 430 < chosen.count(Reason.SAMPLE) < 570
