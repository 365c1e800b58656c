import pytest

from faultside_classifier._core.opinions import Vote
from faultside_classifier._core.stats import Share
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import stated_finding
from faultside_classifier._feedback.label import Label
from faultside_classifier._judge.agreement import judge_report
from faultside_classifier._judge.answers import Ballot
from faultside_classifier._judge.voting import decide, is_settled

# The first two share an edge and a side; the third has the same edge and another side; the fourth another edge.
ARGS, PICK, WRAP, LOGIC = (
    *("tool.malformed_arguments", "tool.incorrect_tool_selection"),
    *("tool.mistranslation", "owner.reasoning_failure"),
)
FINE, UNSURE, DOWN = "no_failure", "cannot_tell", "unavailable"


def ballots(*said):
    def cast(judge, word):
        if word in (FINE, UNSURE):
            return Ballot(Vote(judge=judge, answer=word))
        if word not in MODES:
            return Ballot(Vote(judge=judge, problem=word))
        finding = stated_finding("judge", word, None, summary=judge, span_id=None, message_index=None)
        return Ballot(Vote(judge=judge, answer="failure", mode=word, fault_side=finding.fault_side), finding)

    return [cast(judge, word) for judge, word in zip("abcde", said, strict=False)]


@pytest.mark.parametrize(
    ("said", "quorum", "answer", "mode", "confidence"),
    [
        ((ARGS, PICK, PICK, LOGIC), 3, "failure", PICK, 0.75),
        ((ARGS, PICK, FINE, LOGIC), 2, "failure", ARGS, 0.5),
        ((ARGS, PICK, PICK, LOGIC), 4, "abstained", None, None),
        ((ARGS, WRAP, LOGIC), 2, "abstained", None, None),
        ((ARGS, ARGS, FINE, FINE), 2, "abstained", None, None),
        ((FINE, FINE, WRAP), 2, "no_failure", None, None),
        ((UNSURE, UNSURE, WRAP), 2, "abstained", None, None),
        (("refused", "uncited", WRAP), 2, "abstained", None, None),
        ((UNSURE,), 1, "abstained", None, None),
    ],
)
def test_the_panel_answers_only_where_enough_judges_agree(said, quorum, answer, mode, confidence):
    decision = decide(ballots(*said), quorum)
    finding = decision.finding
    assert (decision.judgement.answer, finding and finding.mode, finding and finding.confidence) == (
        answer,
        mode,
        confidence,
    )


@pytest.mark.parametrize(
    ("said", "quorum", "settled"),
    [
        ((WRAP, WRAP, DOWN), 2, True),
        ((WRAP, FINE, DOWN), 2, False),
        ((WRAP, FINE, DOWN), 3, True),
        ((WRAP, DOWN), 1, False),
        ((DOWN,), 1, False),
        (("refused",), 1, True),
    ],
)
def test_an_absent_judge_is_waited_for_only_if_it_could_matter(said, quorum, settled):
    assert is_settled([ballot.vote for ballot in ballots(*said)], quorum) is settled


def test_the_report_matches_a_count_by_hand():
    def run(*said, **label):
        judgement = decide(ballots(*said), 2).judgement
        return Verdict(run_id="r", service="s", outcome="ok", judgement=judgement), Label("r", **label)

    report = judge_report(
        [
            run(WRAP, WRAP, WRAP, failed=True, fault_side="harness", mode=WRAP),
            run(LOGIC, LOGIC, WRAP, failed=True, fault_side="harness", mode=WRAP),
            run(FINE, FINE, FINE, failed=False),
            run(LOGIC, FINE, UNSURE, failed=False),
            run(ARGS, "refused", UNSURE, failed=True),
            run(FINE, FINE, FINE, failed=True, visible=False),
        ]
    )
    assert {k: (score.coverage, score.precision) for k, score in report.by_quorum.items()} == {
        1: (Share(4, 5), Share(3, 4)),
        2: (Share(3, 5), Share(2, 3)),
        3: (Share(2, 5), Share(2, 2)),
    }
    first = report.by_judge["a"]
    assert (first.recall, first.false_alarms, first.mode) == (Share(3, 3), Share(1, 2), Share(1, 2))
    assert report.silences == {"a": {}, "b": {"refused": 1}, "c": {"cannot_tell": 2}}
    # a and b agree on 3 of 4; by chance they would on (1*1 + 2*1 + 1*2) / 16.
    assert (report.pairs[0].judges, report.pairs[0].agreement) == (("a", "b"), Share(3, 4))
    assert report.pairs[0].kappa == pytest.approx((3 / 4 - 5 / 16) / (1 - 5 / 16))
