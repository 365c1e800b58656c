"""Works through the queue of live runs, on a thread of its own. The stream only ever adds a row to that queue."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from prometheus_client import CollectorRegistry

from faultside_classifier._feedback.joining import Decision, News
from faultside_classifier._feedback.triage import BUDGET_SHARE, Reason
from faultside_classifier._judge.accounts import OverBudget
from faultside_classifier._judge.client import Client
from faultside_classifier._judge.connections import Connections, Sitting
from faultside_classifier._judge.dossier import Case
from faultside_classifier._judge.health import Health
from faultside_classifier._judge.panel import Endpoint, LiveJudging
from faultside_classifier._judge.voting import is_settled
from faultside_classifier._store import Store, StoreError, feedback, jobs
from faultside_classifier._store.jobs import Job
from faultside_classifier._store.runs import get_verdict
from faultside_classifier._store.spans import load_run

__all__ = ["JudgeRunner", "LiveJudging"]

_log = logging.getLogger("faultside.judge")

_POLL_S = 0.5
_REST = 9
"""Seconds of rest for each second of CPU. Sharing the interpreter with the stream, it takes a tenth at most."""
_GAUGES_EVERY_S = 5
_LEASE_S = 60
"""How long a job stays claimed after its worker was last heard from."""
_LONGEST_PAUSE_S = 300
_LONGEST_POSTPONEMENT_S = 3600


class JudgeRunner:
    """A job leaves the queue in the transaction that stores its judgement, so no crash or outage can lose one."""

    def __init__(
        self,
        store: Store,
        judging: LiveJudging,
        registry: CollectorRegistry,
        count: Callable[[News], None],
        *,
        clock: Callable[[], float] = time.time,
        connect: Callable[[Endpoint], Client] = Client,
    ) -> None:
        self._store = store
        self._judging = judging
        self._count = count
        self._clock = clock
        self._health = Health(registry, [judge.name for judge in judging.panel.judges])
        self.connections = Connections(judging.panel, connect)
        self._running = ExitStack()
        self._claimed: Job | None = None
        self._outages = 0
        self._paused_until = 0.0
        self._unaffordable: dict[Reason, int] = {}
        """The day on which the budget last ran out for each kind of job."""

    def start(self) -> None:
        self._running.enter_context(self.connections)
        self.connections.start(self._work())
        self.connections.start(self._keep_house())

    def stop(self) -> None:
        """Does not wait for a judge. The job in hand goes back into the queue."""
        self._running.close()

    async def _work(self) -> None:
        while True:
            started, worked = time.thread_time(), False
            try:
                worked = await self.step()
            except Exception as error:
                _log.warning("judging is paused: %s", error, exc_info=not isinstance(error, StoreError))
                self._paused_until = self._clock() + _GAUGES_EVERY_S
            busy = time.thread_time() - started
            await asyncio.sleep(busy * _REST if worked else _POLL_S)

    async def _keep_house(self) -> None:
        while True:
            with suppress(StoreError):
                self.refresh()
            await asyncio.sleep(_GAUGES_EVERY_S)

    def refresh(self) -> None:
        """Renew the claim on the job in hand, and bring the gauges up to date."""
        now = self._clock()
        if self._claimed:
            self._postpone(self._claimed, now + _LEASE_S)
        with self._store.read() as session:
            remaining = self._judging.daily_tokens - jobs.spent(session, jobs.day_of(now))
            self._health.show(jobs.backlog(session), remaining, now)

    async def step(self) -> bool:
        """Work on the next job, if one is due."""
        job = self._claim()
        if job is None:
            return False
        self._claimed = job
        try:
            await self._judge(job)
        except OverBudget:
            self._out_of_budget(job)
        except (asyncio.CancelledError, StoreError):
            with suppress(StoreError):
                self._postpone(job, self._clock())
            raise
        except Exception:
            _log.exception("cannot judge run %s; it will be tried again", job.run_id)
            self._retry_later(job)
        finally:
            self._claimed = None
        return True

    def _claim(self) -> Job | None:
        now = self._clock()
        affordable = [reason for reason in Reason if self._unaffordable.get(reason) != jobs.day_of(now)]
        if now < self._paused_until or not affordable:
            return None
        # Looking first keeps an idle worker away from the write lock, which the stream needs.
        with self._store.read() as session:
            job = jobs.next_job(session, max(affordable), now)
        if job is None:
            return None
        with self._store.write() as session:
            return job if jobs.claim(session, job, now, now + _LEASE_S) else None

    async def _judge(self, job: Job) -> None:
        with self._store.read() as session:
            verdict, run = get_verdict(session, job.run_id), load_run(session, job.run_id)
        if verdict is None or run is None:
            self._finish(job, None)
            return
        accounts = _StoreAccounts(self._store, self._health, self._ceiling(job.reason), self._clock)
        sitting = await self.connections.sit(Case(run, verdict), accounts)
        votes = sitting.decision.judgement.votes
        for name, outage in sitting.outages.items():
            _log.warning("judge %s is unavailable: %s", name, outage)
            self._health.votes.labels(name, "unavailable").inc()
        if not is_settled(votes, self._judging.panel.quorum):
            self._wait_out(job, sitting)
            return
        self._outages = 0
        self._finish(job, sitting.decision)
        for vote in votes:
            if vote.problem != "unavailable":
                self._health.votes.labels(vote.judge, vote.answer or vote.problem).inc()

    def _ceiling(self, reason: Reason) -> int:
        return int(self._judging.daily_tokens * BUDGET_SHARE[reason])

    def _finish(self, job: Job, decision: Decision | None) -> None:
        now = self._clock()
        with self._store.write() as session:
            news = feedback.add(session, [(job.run_id, decision)], now) if decision else []
            jobs.finish(session, job, now)
        for item in news:
            self._count(item)
        self._health.jobs.labels(decision.judgement.answer if decision else "dropped").inc()

    def _wait_out(self, job: Job, sitting: Sitting) -> None:
        """The queue pauses, to spare a judge that is down. The job also steps aside, in case it is the cause."""
        self._outages += 1
        asked = min(outage.retry_after for outage in sitting.outages.values())
        self._paused_until = self._clock() + max(asked, _backoff(self._outages, _LONGEST_PAUSE_S))
        self._retry_later(job)

    def _retry_later(self, job: Job) -> None:
        self._postpone(job, self._clock() + _backoff(job.attempts + 2, _LONGEST_POSTPONEMENT_S), failed=True)
        self._health.jobs.labels("postponed").inc()

    def _out_of_budget(self, job: Job) -> None:
        now = self._clock()
        self._unaffordable.update({reason: jobs.day_of(now) for reason in Reason if reason >= job.reason})
        _log.warning("today's judge budget is used up for %s runs; they wait for 00:00 UTC", job.reason.name.lower())
        self._postpone(job, now)

    def _postpone(self, job: Job, until: float, *, failed: bool = False) -> None:
        with self._store.write() as session:
            jobs.postpone(session, job, until, failed=failed)


def _backoff(failures: int, longest: float) -> float:
    return min(2.0 ** min(failures - 1, 30), longest)


@dataclass(slots=True, frozen=True)
class _StoreAccounts:
    store: Store
    health: Health
    ceiling: int
    clock: Callable[[], float]

    def recall(self, judge: str, request: str) -> str | None:
        with self.store.read() as session:
            reply = jobs.cached_reply(session, request)
        if reply is not None:
            self.health.cache_hits.labels(judge).inc()
        return reply

    def remember(self, request: str, reply: str) -> None:
        with self.store.write() as session:
            jobs.cache_reply(session, request, reply, self.clock())

    def reserve(self, judge: str, tokens: int) -> Callable[[int], None]:
        day = jobs.day_of(self.clock())
        with self.store.write() as session:
            if not jobs.reserve(session, day, tokens, self.ceiling):
                raise OverBudget

        def pay(cost: int) -> None:
            self.health.tokens.labels(judge).inc(cost)
            with self.store.write() as session:
                jobs.correct_spend(session, day, cost - tokens)

        return pay
