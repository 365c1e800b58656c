"""Selective voting: a panel answers only where enough of its judges agree."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from faultside_classifier._core.opinions import Judgement, Vote
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._feedback.joining import Decision
from faultside_classifier._judge.answers import Ballot

NO_FAILURE = "no_failure"


def category(vote: Vote) -> str | None:
    """What judges must share to agree: the edge and the side, or that nothing failed. None supports no answer."""
    if vote.answer == "failure" and vote.mode in MODES:
        return f"{MODES[vote.mode].edge}/{vote.fault_side}"
    return NO_FAILURE if vote.answer == "no_failure" else None


def majority(votes: Sequence[Vote], quorum: int) -> list[Vote]:
    """The votes that carry the panel; none if no category has a quorum, or two are level."""
    first, second = _leading_counts(votes)
    if first < quorum or first == second:
        return []
    winner = _tally(votes).most_common(1)[0][0]
    return [vote for vote in votes if category(vote) == winner]


def commonest_mode(votes: Sequence[Vote]) -> str | None:
    """A tie goes to the judge that was named first."""
    return Counter(vote.mode for vote in votes).most_common(1)[0][0]


def is_settled(votes: Sequence[Vote], quorum: int) -> bool:
    """Whether the judges that could not be reached are too few to change which category wins."""
    absent = sum(vote.problem == "unavailable" for vote in votes)
    first, second = _leading_counts(votes)
    return not absent or first + absent < quorum or (first >= quorum and first > second + absent)


def decide(ballots: Sequence[Ballot], quorum: int) -> Decision:
    votes = [ballot.vote for ballot in ballots]
    judgement = Judgement(answer="abstained", agreed=_leading_counts(votes)[0], quorum=quorum, votes=votes)
    winners = majority(votes, quorum)
    if not winners:
        return Decision(judgement=judgement)
    mode = commonest_mode(winners)
    finding = next(ballot.finding for ballot in ballots if ballot.vote in winners and ballot.vote.mode == mode)
    judgement.answer = "failure" if finding else "no_failure"
    return Decision(judgement=judgement, finding=finding and replace(finding, confidence=len(winners) / len(votes)))


def _tally(votes: Sequence[Vote]) -> Counter[str]:
    return Counter(name for name in map(category, votes) if name)


def _leading_counts(votes: Sequence[Vote]) -> tuple[int, int]:
    counts = [*sorted(_tally(votes).values(), reverse=True), 0, 0]
    return counts[0], counts[1]
