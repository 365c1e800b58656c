"""The judges' own metrics. They exist only where a judge is configured."""

from collections.abc import Mapping, Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge

from faultside_classifier._core.opinions import Answer, Problem
from faultside_classifier._feedback.triage import Reason

JOB_RESULTS = ("failure", "no_failure", "abstained", "postponed", "dropped")


class Health:
    def __init__(self, registry: CollectorRegistry, judges: Sequence[str]) -> None:
        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"faultside_judge_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"faultside_judge_{name}", text, labels, registry=registry)

        self.jobs = counter("jobs", "Jobs taken from the queue, by how they ended", "result")
        self.votes = counter("votes", "Each judge's answers, and its reasons for having none", "judge", "result")
        self.tokens = counter("tokens", "Tokens spent on each judge, input and output together", "judge")
        self.cache_hits = counter("cache_hits", "Requests answered from the cache", "judge")
        self._queued = gauge("queued_jobs", "Runs that wait for the judges, in the whole store", "reason")
        self._oldest = gauge("oldest_job_age_seconds", "How long the oldest job has waited", "reason")
        self._remaining = gauge("budget_remaining_tokens", "What is left of the day's budget, in the whole store")
        for result in JOB_RESULTS:
            self.jobs.labels(result)
        for judge in judges:
            self.tokens.labels(judge)
            self.cache_hits.labels(judge)
            for result in (*get_args(Answer), *get_args(Problem)):
                self.votes.labels(judge, result)

    def show(self, backlog: Mapping[Reason, tuple[int, float]], remaining: int, now: float) -> None:
        self._remaining.set(max(0, remaining))
        for reason in Reason:
            count, oldest = backlog.get(reason, (0, now))
            self._queued.labels(reason.name.lower()).set(count)
            self._oldest.labels(reason.name.lower()).set(max(0, now - oldest))
