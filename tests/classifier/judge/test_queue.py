"""The live queue on both databases, a job at a time, by a clock that the test moves."""

import pytest
from prometheus_client import CollectorRegistry

from faultside_classifier._feedback.triage import Reason, Triage
from faultside_classifier._judge import runner as runner_module
from faultside_classifier._judge.panel import LiveJudging
from faultside_classifier._judge.runner import JudgeRunner
from faultside_classifier._store import jobs
from faultside_classifier._store.runs import get_verdict, put_verdicts
from tests.classifier.judge.runs import Clock, classified, judged_finding, panel_of, run_id, spans_of
from tests.support.judges import HANG, PASS, TOKENS_A_REPLY, Http, blames
from tests.support.server import wait_for

MODE = "owner.reasoning_failure"
EVERYTHING = Triage(sample=1)


class Bench:
    def __init__(self, store, judges):
        self.store, self.judges, self.clock = store, judges, Clock()
        self.runs, self.news = {}, []

    def close(self, number, *, risk=0.0, dies=False, ask=None):
        run, verdict = classified(spans_of(number, ask=ask or f"Request {number}.", dies=dies))
        self.runs[run.id], verdict.risk = run, risk
        self.clock.now += 1
        with self.store.write() as session:
            put_verdicts(session, [(verdict, self.clock())], self.clock())
            jobs.enqueue(session, [verdict], EVERYTHING, self.clock())

    def runner(self, *models, budget=2_000_000):
        self.registry = CollectorRegistry()
        panel = panel_of(*(self.judges.spec(model, options=",max_tokens=100") for model in models or "m"), context=500)
        judging = LiveJudging(panel, EVERYTHING, budget)
        options = {"clock": self.clock, "connect": self.clock.connect}
        return JudgeRunner(self.store, judging, self.registry, self.news.append, **options)

    def drain(self, runner):
        done = 0
        while runner.connections.start(runner.step()).result():
            done += 1
        return done

    def verdict(self, number):
        with self.store.read() as session:
            return get_verdict(session, run_id(number))

    def waiting(self):
        with self.store.read() as session:
            return {reason: count for reason, (count, _) in jobs.backlog(session).items()}

    def spent(self):
        with self.store.read() as session:
            return jobs.spent(session, jobs.day_of(self.clock()))

    def metric(self, name, **labels):
        return self.registry.get_sample_value(f"faultside_judge_{name}", labels)


@pytest.fixture
def bench(store, judges, monkeypatch):
    bench = Bench(store, judges)
    monkeypatch.setattr(runner_module, "load_run", lambda session, run_id: bench.runs.get(run_id))
    judges.opinions["m"] = blames(MODE, "the total is 110 euros")
    return bench


def test_unexplained_failures_come_first_then_risk_then_the_sample(bench):
    bench.close(1, risk=0.9)
    bench.close(2, dies=True)
    bench.close(3)
    bench.close(4, dies=True)
    runner = bench.runner()
    with runner.connections:
        assert bench.drain(runner) == 4
    assert [asked.record[2]["text"] for asked in bench.judges.asked[::3]] == [f"Request {n}." for n in (4, 2, 1, 3)]
    assert (bench.verdict(2).fault_side, judged_finding(bench.verdict(2)).mode) == ("unknown", MODE)
    assert [len(item.findings) for item in bench.news] == [1, 1, 1, 1]
    assert (bench.waiting(), bench.spent()) == ({}, 12 * TOKENS_A_REPLY)
    assert bench.metric("tokens_total", judge="m") == 12 * TOKENS_A_REPLY
    assert bench.metric("jobs_total", result="failure") == bench.metric("votes_total", judge="m", result="failure") == 4


def test_an_outage_loses_no_job_however_long_it_lasts(bench):
    bench.close(1)
    bench.close(2, dies=True)
    bench.judges.faults["m"].append(PASS)
    bench.judges.always["m"] = Http(401)
    runner = bench.runner()
    with runner.connections:
        for _ in range(15):
            assert bench.drain(runner) == 1, "it pauses after each failure"
            bench.clock.now += 3601
        runner.refresh()
        assert (bench.verdict(2).judgement, bench.metric("queued_jobs", reason="unexplained")) == (None, 1)
        assert bench.metric("oldest_job_age_seconds", reason="unexplained") == 15 * 3601
        bench.judges.always.clear()
        assert bench.drain(runner) == 2
    assert [bench.verdict(number).judgement.answer for number in (1, 2)] == ["failure", "failure"]
    assert bench.metric("tokens_total", judge="m") == 6 * TOKENS_A_REPLY, "no turn was paid for twice"


def test_the_queue_waits_as_long_as_retry_after_says(bench):
    bench.close(1)
    bench.close(2)
    bench.judges.faults["m"].append(Http(429, headers={"retry-after": 900}))
    runner = bench.runner()
    with runner.connections:
        bench.drain(runner)
        bench.clock.now += 899
        assert (bench.drain(runner), len(bench.judges.asked)) == (0, 1)
        bench.clock.now += 2
        assert bench.drain(runner) == 2


def test_a_run_that_a_judge_chokes_on_does_not_block_the_rest(bench):
    bench.close(1)
    bench.close(2, dies=True, ask="Poison.")
    bench.judges.always["m"] = lambda asked: Http(400) if "Poison." in asked.turns[0] else PASS
    runner = bench.runner()
    with runner.connections:
        for _ in range(3):
            bench.drain(runner)
            bench.clock.now += 1
    assert (bench.verdict(1).judgement.answer, bench.waiting()) == ("failure", {Reason.UNEXPLAINED: 1})


def test_a_panel_goes_on_without_a_judge_that_cannot_matter(bench):
    bench.close(1)
    bench.judges.always["down"] = Http(401)
    runner = bench.runner("a", "b", "down")
    with runner.connections:
        bench.drain(runner)
    judgement = bench.verdict(1).judgement
    assert (judgement.answer, judgement.votes[2].problem, bench.waiting()) == ("no_failure", "unavailable", {})


def test_a_job_whose_worker_died_comes_back(bench):
    bench.close(1)
    now = bench.clock()
    with bench.store.write() as session:
        job = jobs.next_job(session, Reason.SAMPLE, now)
        assert [jobs.claim(session, job, now, now + 60) for _ in range(2)] == [True, False]
    runner = bench.runner()
    with runner.connections:
        assert bench.drain(runner) == 0
        bench.clock.now += 60
        assert bench.drain(runner) == 1


def test_stopping_does_not_wait_for_the_judge_and_returns_the_job(bench):
    bench.close(1)
    bench.judges.faults["m"].append(HANG)
    runner = bench.runner()
    runner.start()
    wait_for(lambda: bench.judges.asked)
    runner.stop()
    runner = bench.runner()
    with runner.connections:
        assert bench.drain(runner) == 1


def test_the_budget_holds_keeps_room_for_failures_and_renews_daily(bench):
    for number in range(1, 11):
        bench.close(number)
    runner = bench.runner(budget=30_000)
    with runner.connections:
        bench.drain(runner)
        assert 9000 <= bench.spent() <= 15_000
        sampled = bench.waiting()[Reason.SAMPLE]
        for number in range(11, 21):
            bench.close(number, dies=True)
        bench.drain(runner)
        assert 24_000 <= bench.spent() <= 30_000
        assert bench.waiting()[Reason.SAMPLE] == sampled
        assert 0 < bench.waiting()[Reason.UNEXPLAINED] < 10
    restarted = bench.runner(budget=30_000)
    with restarted.connections:
        asked = len(bench.judges.asked)
        bench.drain(restarted)
        assert len(bench.judges.asked) == asked
        bench.clock.now += jobs.DAY_S
        bench.drain(restarted)
        assert Reason.UNEXPLAINED not in bench.waiting()


def test_equal_runs_are_paid_for_once(bench):
    for number in (1, 2):
        bench.close(number, ask="The same.")
    runner = bench.runner()
    with runner.connections:
        bench.drain(runner)
    assert (len(bench.judges.asked), bench.metric("cache_hits_total", judge="m")) == (3, 3)
    assert all(judged_finding(bench.verdict(number)) for number in (1, 2))


def test_a_job_without_spans_is_dropped_and_counted(bench):
    bench.close(1)
    bench.runs.clear()
    runner = bench.runner()
    with runner.connections:
        bench.drain(runner)
    assert (bench.waiting(), bench.metric("jobs_total", result="dropped"), bench.judges.asked) == ({}, 1, [])
