"""How good a panel is on labelled runs: each judge, each pair of judges, and each quorum."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from typing import Any

from faultside_classifier._core.opinions import Vote
from faultside_classifier._core.stats import Share, kappa
from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.label import Label
from faultside_classifier._judge.voting import category, commonest_mode, majority

_Heard = tuple[Sequence[Vote], Label]


@dataclass(slots=True, frozen=True)
class Score:
    coverage: Share
    """Runs that got an answer, "no failure" included."""
    precision: Share
    """Answers that were right: on failing or not, and on the side where the label has one."""
    recall: Share
    """Failed runs that were called failed, abstentions counting as misses."""
    false_alarms: Share
    """Good runs that were called failed."""
    mode: Share
    """Named modes that match the label's, where it has one."""

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name).to_dict() for field in fields(self)}


@dataclass(slots=True, frozen=True)
class Pair:
    """Two judges, over the runs that both answered. They agree if they name the same edge and side, or no failure."""

    judges: tuple[str, str]
    agreement: Share
    kappa: float | None


@dataclass(slots=True, frozen=True)
class JudgeReport:
    runs: int
    by_judge: dict[str, Score]
    silences: dict[str, Counter[str]]
    """Why each judge gave no answer, and how often."""
    pairs: list[Pair]
    by_quorum: dict[int, Score]

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": self.runs,
            "judges": {
                name: {**score.to_dict(), "no_answer": dict(self.silences[name])}
                for name, score in self.by_judge.items()
            },
            "pairs": [
                {"judges": list(pair.judges), "agreement": pair.agreement.to_dict(), "kappa": pair.kappa}
                for pair in self.pairs
            ],
            "quorums": [{"k": quorum, **score.to_dict()} for quorum, score in self.by_quorum.items()],
        }


def judge_report(labelled: Iterable[tuple[Verdict, Label]]) -> JudgeReport:
    """Every quorum is worked out from the same votes. Runs whose failure the trace cannot show are left out."""
    heard = [(verdict.judgement.votes, label) for verdict, label in labelled if verdict.judgement and label.visible]
    names = list(dict.fromkeys(vote.judge for votes, _ in heard for vote in votes))
    alone = {
        name: [([vote for vote in votes if vote.judge == name], label) for votes, label in heard] for name in names
    }
    return JudgeReport(
        runs=len(heard),
        by_judge={name: _score(alone[name], 1) for name in names},
        silences={name: _silences(alone[name]) for name in names},
        pairs=[_pair(first, second, heard) for first, second in combinations(names, 2)],
        by_quorum={quorum: _score(heard, quorum) for quorum in range(1, len(names) + 1)},
    )


def _score(heard: Sequence[_Heard], quorum: int) -> Score:
    decided = [(majority(votes, quorum), label) for votes, label in heard]
    answered = [(winners, label) for winners, label in decided if winners]
    return Score(
        coverage=Share(len(answered), len(decided)),
        precision=Share.of(_is_right(winners[0], label) for winners, label in answered),
        recall=Share.of(_accuses(winners) for winners, label in decided if label.failed),
        false_alarms=Share.of(_accuses(winners) for winners, label in decided if not label.failed),
        mode=Share.of(commonest_mode(won) == label.mode for won, label in answered if label.mode and _accuses(won)),
    )


def _accuses(winners: Sequence[Vote]) -> bool:
    return bool(winners) and winners[0].answer == "failure"


def _is_right(vote: Vote, label: Label) -> bool:
    return (vote.answer == "failure") == label.failed and label.fault_side in (None, "unknown", vote.fault_side)


def _silences(heard: Sequence[_Heard]) -> Counter[str]:
    return Counter(vote.problem or "cannot_tell" for votes, _ in heard for vote in votes if category(vote) is None)


def _pair(first: str, second: str, heard: Sequence[_Heard]) -> Pair:
    answers = ({vote.judge: category(vote) for vote in votes} for votes, _ in heard)
    both = [(each[first], each[second]) for each in answers if each.get(first) and each.get(second)]
    return Pair((first, second), Share.of(one == other for one, other in both), kappa(both))
