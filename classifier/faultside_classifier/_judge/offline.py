"""Judging runs from files."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

from faultside_classifier._core.verdict import Verdict
from faultside_classifier._feedback.joining import with_feedback
from faultside_classifier._judge.accounts import Accounts
from faultside_classifier._judge.client import Unavailable
from faultside_classifier._judge.connections import Connections, Sitting
from faultside_classifier._judge.dossier import Case
from faultside_collector._runs import Run

_RUNS_AT_ONCE = 4
_OUTAGES_IN_A_ROW = 3
"""A judge is then given up, so that a dead endpoint does not cost its timeout on every run of a large file."""


def judge_runs(
    connections: Connections, accounts: Accounts, pairs: Iterable[tuple[Run, Verdict]]
) -> Iterator[tuple[Run, Verdict]]:
    """The same runs in the same order, each verdict with the panel's judgement beside it."""
    waiting: deque[tuple[Run, Verdict, Future[Sitting]]] = deque()
    streaks: Counter[str] = Counter()
    absent: dict[str, Unavailable] = {}

    def finish_oldest() -> tuple[Run, Verdict]:
        run, verdict, future = waiting.popleft()
        sitting = future.result()
        for vote in sitting.decision.judgement.votes:
            outage = sitting.outages.get(vote.judge)
            streaks[vote.judge] = streaks[vote.judge] + 1 if outage else 0
            if outage and streaks[vote.judge] >= _OUTAGES_IN_A_ROW:
                absent[vote.judge] = outage
        return run, with_feedback(verdict, [sitting.decision])

    for run, verdict in pairs:
        waiting.append((run, verdict, connections.start(connections.sit(Case(run, verdict), accounts, dict(absent)))))
        if len(waiting) == _RUNS_AT_ONCE:
            yield finish_oldest()
    while waiting:
        yield finish_oldest()
