"""From stored runs to a webhook, on both databases and on a clock that the test moves."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from prometheus_client import CollectorRegistry

from faultside_classifier._core.verdict import Evidence
from faultside_classifier._oncall.delivery import Courier, Webhook, results_counter
from faultside_classifier._oncall.noticing import Noticer
from faultside_classifier._oncall.requests import StatusRequest
from faultside_classifier._repair.flaws import flaw_id
from faultside_classifier._store import statuses
from faultside_classifier._store.deletion import delete_runs
from faultside_classifier._store.feedback import FeedbackStore
from tests.support.slack import Slack, live_parts
from tests.support.verdicts import cause, put, verdict

PAGES = "https://faultside.test/ops"
FLAW = flaw_id(verdict(cause()))


class Desk:
    def __init__(self, store, stack):
        self.store, self.now, self._stack = store, 1_800_000_000.0, stack
        self.slack = stack.enter_context(Slack(self.clock))
        self.registry = CollectorRegistry()
        self._results = results_counter(self.registry)
        self.noticer = Noticer(store, self.clock)

    def clock(self):
        return self.now

    def courier(self, url=None):
        courier = Courier(self.store, Webhook.parse(url or self.slack.url), PAGES, self._results, self.clock)
        return self._stack.enter_context(closing(courier))

    def close(self, *runs, after=60):
        self.now += after
        put(self.store, runs, start=self.now, step=0)
        self.noticer.look()
        return runs

    def set(self, status, **more):
        with self.store.write() as session:
            statuses.set_status(session, StatusRequest(status=status, **more).change(FLAW, self.now))

    def deliver(self, courier, seconds):
        for _ in range(seconds):
            self.now += 1
            courier.deliver()

    def notices(self):
        with self.store.read() as session:
            return [kind for (kind,) in session.rows("SELECT kind FROM notices ORDER BY id")]

    def counted(self, result):
        return self.registry.get_sample_value("faultside_notifications_total", {"result": result})


@pytest.fixture
def desk(store):
    with ExitStack() as stack:
        yield Desk(store, stack)


def mix(flawed, runs, **fields):
    return [verdict(cause() if index < flawed else None, **fields) for index in range(runs)]


def test_a_flaw_is_news_once_in_each_service_however_many_classifiers_look(desk):
    couriers = [desk.courier() for _ in range(3)]
    put(desk.store, mix(30, 30), start=desk.now, step=0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Noticer.look, [Noticer(desk.store, desk.clock) for _ in range(3)]))
        list(pool.map(Courier.deliver, couriers))
    desk.close(verdict(cause()), verdict(cause(), service="yard"))
    desk.deliver(desk.courier(), 5)
    assert len(desk.slack.requests) == 2
    assert [message["text"].partition(":")[0] for message in desk.slack.messages] == [
        "New flaw in depot",
        "New flaw in yard",
    ]


def test_a_plain_webhook_gets_the_evidence_the_links_and_the_incidents(desk):
    courier = desk.courier(f"{desk.slack.origin}/hook")
    broken = cause(origin_run_id="a" * 32, sent="three turns", arrived="[]")
    desk.close(*(verdict(broken, service_version="1.2", run_id=f"turn/{n}") for n in range(5)))
    desk.deliver(courier, 3)
    [body] = desk.slack.messages
    assert (body["event"], body["flaw"], body["version"], body["fault_side"]) == ("new_flaw", FLAW, "1.2", "harness")
    assert body["evidence"] == ["PUT /crates -› 500", "Sent: three turns", "Arrived: []"]
    assert body["detail"] == "5 runs in 1 incident so far."
    assert (body["url"], body["run_url"][:-1]) == (f"{PAGES}/flaws/{FLAW}", f"{PAGES}/runs/turn%2F")
    assert desk.slack.requests[0]["Idempotency-Key"] == body["id"]


@pytest.mark.parametrize(
    ("ran", "fixed_in", "returns_in", "regressed"),
    [
        (["1.9"], "1.10", "1.9", False),
        (["1.9"], "1.10", "1.8", False),
        (["1.9"], "1.10", "1.10", True),
        (["2.0", "1.9"], "1.10", "2.0", True),
        (["f00d", "1234567"], "beef", "1234567", False),
        (["f00d"], "beef", "cafe", True),
        (["f00d", "beef", "cafe"], "beef", "cafe", True),
        (["1.9"], None, "1.9", True),
        ([None], "1.10", None, True),
    ],
)
def test_only_the_fixed_version_or_a_later_one_regresses(desk, ran, fixed_in, returns_in, regressed):
    for version in ran:
        desk.close(verdict(cause(), service_version=version))
    desk.set("resolved", version=fixed_in)
    desk.close(verdict(cause(), service_version=fixed_in), after=-1)  # it began before anyone said so
    desk.close(*mix(2, 2, service_version=returns_in))
    with desk.store.read() as session:
        status = statuses.load_statuses(session, desk.now).status(FLAW, ["depot"])
    assert (desk.notices()[1:], status) == ((["regression"], "open") if regressed else ([], "resolved"))


@pytest.mark.parametrize(
    ("before", "lately", "rises"),
    [
        (mix(2, 100), mix(12, 20), 1),
        (mix(50, 100), mix(12, 20), 0),
        (mix(2, 100), mix(4, 4), 0),
        (mix(2, 20), mix(12, 120), 0),
        (mix(2, 100), [verdict(cause(origin_run_id="a" * 32)) for _ in range(12)], 0),
    ],
    ids=["a surge", "steady", "too few", "more traffic", "one incident"],
)
def test_a_sharp_rise_is_news_once(desk, before, lately, rises):
    desk.close(verdict(cause()))
    desk.close(*before)
    desk.close(*lately, after=3600)
    desk.close(verdict(lately[0].root_cause) if rises else verdict())
    assert desk.notices() == ["new_flaw", *["rise"] * rises]


def test_a_new_flaw_that_goes_on_is_no_rise(desk):
    desk.close(*mix(0, 200))
    for _ in range(4):
        desk.close(*mix(10, 20), after=600)
    assert desk.notices() == ["new_flaw"]


def test_a_failure_that_no_rule_names_is_news_at_its_third_run(desk):
    for number in range(3):
        assert desk.notices() == []
        desk.close(verdict(outcome="failed", failure=Evidence(None, None, f"TimeoutError: job {number}")))
    assert desk.notices() == ["new_flaw"]


def test_a_label_on_an_old_run_is_no_news(desk):
    runs = desk.close(*mix(0, 3))
    desk.now += 2 * 86_400
    for run in runs:
        FeedbackStore(desk.store).correct(run.run_id, failed=True, mode="tool.crash")
    desk.noticer.look()
    assert desk.notices() == []


def test_failures_that_an_earlier_release_left_ungrouped_are_grouped(desk):
    [run] = put(desk.store, [verdict(outcome="failed")], start=desk.now)
    with desk.store.write() as session:
        session.execute("UPDATE runs SET flaw_id = NULL, harm = 0")
    desk.noticer.look()
    with desk.store.read() as session:
        assert session.rows("SELECT flaw_id, harm FROM runs") == [(flaw_id(run), 1)]


def test_trace_text_can_neither_mention_nor_link_and_fits_slack(desk):
    hostile = (
        "<!channel> <@U012AB3CD> <#C123> @here #general <https://evil.example|sign in> www.evil.example & "
        "me@evil.example mailto:boss [x](evil) ``` \u202e" + "w" * 5000
    )
    found = cause(summary=hostile, repair=hostile, sent=hostile, arrived=hostile)
    found.evidence = [Evidence(None, None, hostile)] * 6
    run = verdict(found, service=hostile[:120], service_version="@everyone")
    courier = desk.courier()
    desk.close(run)
    desk.deliver(courier, 1)
    [message] = desk.slack.messages
    assert live_parts(message) == [f"{PAGES}/flaws/{FLAW}", f"{PAGES}/runs/{run.run_id}"]
    assert "evil.example" in json.dumps(message).replace("\\u200b", "")


def test_delivery_outlasts_outages_and_restarts_and_obeys_retry_after(desk, caplog):
    desk.slack.answers += [(None, "", {}), (500, "rollup_error", {}), (429, "rate_limited", {"Retry-After": 30})]
    first = desk.courier()
    desk.close(verdict(cause()))
    desk.deliver(first, 2)
    second = desk.courier()
    desk.deliver(second, 30)
    assert (len(desk.slack.requests), desk.slack.messages) == (3, [])
    desk.deliver(second, 10)
    assert (len(desk.slack.messages), desk.counted("retried"), desk.counted("sent")) == (1, 3, 1)
    assert "answered 500 rollup_error" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    "answer",
    [(400, "invalid_payload"), (403, "action_prohibited"), (404, "no_service"), (410, "channel_is_archived")],
)
def test_a_refusal_is_final_and_holds_up_nothing(desk, answer, caplog):
    desk.slack.answers.append((*answer, {}))
    courier = desk.courier()
    desk.close(verdict(cause()), verdict(cause("tool.crash")))
    desk.deliver(courier, 10)
    assert (len(desk.slack.requests), desk.counted("refused"), desk.counted("sent")) == (2, 1, 1)
    assert answer[1] in caplog.text


def test_a_flood_becomes_a_few_messages_and_nothing_is_lost(desk):
    courier = desk.courier()
    desk.close(*(verdict(cause(subject=f"tool {n}")) for n in range(40)))
    for number in range(30):
        desk.close(verdict(cause(subject=f"other {number}")), after=0)
        desk.deliver(courier, 2)
    desk.deliver(courier, 65)
    assert desk.slack.messages[0]["text"] == "News of 41 flaws"
    assert len(desk.slack.requests) == len(desk.slack.messages) <= 7
    assert desk.counted("sent") == 70


@pytest.mark.parametrize("meanwhile", ["muted", "erased", "a day passes"])
def test_news_that_waited_may_no_longer_be_news(desk, meanwhile):
    courier = desk.courier()
    [run] = desk.close(verdict(cause()))
    if meanwhile == "muted":
        desk.set("muted")
    elif meanwhile == "erased":
        with desk.store.write() as session:
            delete_runs(session, [run.run_id])
    else:
        desk.now += 86_400
    desk.deliver(courier, 3)
    assert (desk.slack.requests, desk.counted("withdrawn") + desk.counted("expired")) == ([], 1)


def test_a_webhook_that_is_added_later_hears_no_old_news(desk):
    desk.close(verdict(cause()))
    desk.deliver(desk.courier(), 2)
    assert desk.slack.requests == []


@pytest.mark.parametrize(
    ("url", "is_slack"),
    [
        ("https://hooks.slack.com/services/T1/B2/x", True),
        ("slack+https://chat.example/hooks/x", True),
        ("https://hooks.slack.com/triggers/T1/2/x", False),
        ("https://example.com/hook", False),
    ],
)
def test_the_format_follows_from_the_url(url, is_slack):
    assert Webhook.parse(url).is_slack is is_slack
