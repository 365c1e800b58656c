"""Posts notices to a webhook: in order, from one classifier at a time, and until they are taken or refused."""

import hashlib
import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import httpx
from prometheus_client import CollectorRegistry, Counter

from faultside_classifier._judge.client import is_loopback
from faultside_classifier._oncall.messages import News, as_json, for_slack, news_of
from faultside_classifier._repair.flaws.identity import flaw_cause, flaw_id
from faultside_classifier._store import Session, Store, notices
from faultside_classifier._store.browse import Filter
from faultside_classifier._store.flaws import INCIDENTS, examples
from faultside_classifier._store.notices import Notice, Progress
from faultside_classifier._store.runs import get_verdict
from faultside_classifier._store.statuses import load_statuses

logger = logging.getLogger(__name__)

Result = Literal["sent", "retried", "refused", "expired", "withdrawn"]

_SLACK_HOSTS = ("hooks.slack.com", "hooks.slack-gov.com")
_SLACK_PATH = re.compile(r"/services/T\w+/B\w+/\w+")
_TIMEOUT_S = 10.0
_LEASE_S = 60.0
_SPACING_S = 1.1  # Slack takes one message a second
_BURST, _REFILL_S = 5, 60.0
"""A channel gets so many messages at once, and then one in so many seconds. More news than that comes as one list."""
_MOST_AT_ONCE = 200
_LONGEST_BACKOFF_S = 300.0
_LONGEST_RETRY_AFTER_S = 3600.0
_GIVE_UP_S = 86_400.0


@dataclass(frozen=True)
class Webhook:
    """Its URL is a secret, so neither the store nor any message holds it."""

    url: httpx.URL = field(repr=False)
    is_slack: bool

    @staticmethod
    def parse(text: str) -> "Webhook":
        """Raises ValueError. `slack+` before the scheme asks for Slack's format from any host."""
        try:
            url = httpx.URL(text.strip().removeprefix("slack+"))
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("give a whole URL that starts with http:// or https://")
        named = url.host in _SLACK_HOSTS and url.path.startswith("/services/")
        return Webhook(url, text.strip().startswith("slack+") or named or bool(_SLACK_PATH.fullmatch(url.path)))

    @property
    def name(self) -> str:
        return hashlib.sha256(str(self.url).encode()).hexdigest()[:16]


def results_counter(registry: CollectorRegistry) -> Counter:
    counter = Counter(
        "faultside_notifications", "Notices of flaws, by what became of them", ["result"], registry=registry
    )
    for result in get_args(Result):
        counter.labels(result)
    return counter


class Courier:
    def __init__(
        self, store: Store, webhook: Webhook, base_url: str, results: Counter, clock: Callable[[], float] = time.time
    ) -> None:
        self._store = store
        self._webhook = webhook
        self._base_url = base_url.rstrip("/")
        self._results = results
        self._clock = clock
        # A proxy would look for a loopback address on its own machine.
        direct = httpx.HTTPTransport(verify=webhook.url.scheme == "https") if is_loopback(str(webhook.url)) else None
        self._http = httpx.Client(timeout=_TIMEOUT_S, transport=direct)
        with store.write() as session:
            notices.subscribe(session, webhook.name)

    def close(self) -> None:
        self._http.close()

    def deliver(self) -> None:
        """Makes at most one request."""
        now = self._clock()
        with self._store.read() as session:
            progress = notices.progress_of(session, self._webhook.name)
            batch = self._due(notices.notices_after(session, progress.position, _MOST_AT_ONCE), progress, now)
            fresh = [notice for notice in batch if notice.at > now - _GIVE_UP_S]
            news = self._news(session, fresh, now) if fresh else []
        claimed = replace(progress, due_at=now + _LEASE_S)
        if not batch or not self._advance(progress, claimed):
            return
        result, wait = self._post(news, progress.failures) if news else ("withdrawn", 0.0)
        due_at = self._clock() + wait
        if result == "retried":
            self._advance(claimed, replace(progress, due_at=due_at, failures=progress.failures + 1))
        else:
            rested_at = max(progress.rested_at, now) + _REFILL_S * (result == "sent")
            self._advance(claimed, Progress(batch[-1].id, due_at, 0, rested_at))
            self._results.labels("expired").inc(len(batch) - len(fresh))
            self._results.labels("withdrawn").inc(len(fresh) - len(news))
        self._results.labels(result).inc(len(news))

    def _due(self, waiting: list[Notice], progress: Progress, now: float) -> list[Notice]:
        allowance = _BURST - max(0.0, progress.rested_at - now) / _REFILL_S
        if progress.due_at > now or (self._webhook.is_slack and allowance < 1):
            return []
        return waiting if self._webhook.is_slack and len(waiting) > allowance else waiting[:1]

    def _advance(self, old: Progress, new: Progress) -> bool:
        with self._store.write() as session:
            return notices.advance(session, self._webhook.name, old, new)

    def _news(self, session: Session, batch: Sequence[Notice], now: float) -> list[News]:
        """Leaves out a flaw that has been muted meanwhile, or whose runs have been forgotten or labelled otherwise."""
        statuses, news = load_statuses(session, now), []
        for notice in batch:
            run = get_verdict(session, notice.run_id)
            if run is None or flaw_id(run) != notice.flaw:
                run = next(iter(examples(session, Filter(service=notice.service), notice.flaw)), None)
            if run and (cause := flaw_cause(run)) and statuses.status(notice.flaw, [notice.service]) != "muted":
                sql = f"SELECT COUNT(*), {INCIDENTS} FROM runs WHERE flaw_id = ? AND service = ?"
                [(runs, incidents)] = session.rows(sql, [notice.flaw, notice.service])
                news.append(news_of(notice, run, cause, (runs, incidents), self._base_url))
        return news

    def _post(self, news: Sequence[News], failures: int) -> tuple[Result, float]:
        """What came of it, and how long to wait before the next request."""
        body: dict[str, Any] = for_slack(news) if self._webhook.is_slack else as_json(news[0])
        backoff = min(2.0 ** min(failures + 1, 20), _LONGEST_BACKOFF_S)
        headers = {"Idempotency-Key": news[0].id}
        try:
            with self._http.stream("POST", self._webhook.url, json=body, headers=headers) as response:
                if response.is_success:
                    return "sent", _SPACING_S
                said = next(response.iter_bytes(), b"")[:60]
        except httpx.HTTPError as error:
            self._log(f"could not be reached ({type(error).__name__}); trying again in {backoff:.0f} s")
            return "retried", backoff
        # Slack names the trouble in one word. Anything longer might repeat the URL.
        answer = f"answered {response.status_code}" + (f" {said.decode()}" if re.fullmatch(rb"\w+", said) else "")
        if response.status_code in (408, 425, 429) or response.is_server_error:
            asked = response.headers.get("retry-after", "")
            wait = min(int(asked), _LONGEST_RETRY_AFTER_S) if re.fullmatch("[0-9]{1,9}", asked) else backoff
            self._log(f"{answer}; trying again in {wait:.0f} s")
            return "retried", max(wait, _SPACING_S)
        self._log(f"{answer}, so news of flaw {news[0].flaw} is dropped; check the URL given to --notify")
        return "refused", _SPACING_S

    def _log(self, what: str) -> None:
        logger.warning("The webhook at %s %s", self._webhook.url.host, what)
