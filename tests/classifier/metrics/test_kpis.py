"""Each run's measures, on runs built from steps. `test_chain.py` has them from the real decorators."""

from dataclasses import replace

import pytest

from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.kpis import KPIS, MEASURES, late_measures
from faultside_classifier._core.settings import Settings
from faultside_collector._steps import (
    CompactionStep,
    ConstraintStep,
    Content,
    HandoffStep,
    MemoryStep,
    Message,
    OutcomeStep,
    Status,
    ToolStep,
    VerifierStep,
)
from tests.classifier.metrics.runs import agent, at, model, run_of

BRIEF = Content("Find the delivery date of the blue parcel")


def measures(*steps, settings=None, **root):
    return Classifier(settings).verdict(run_of(*steps, **root)).measures


def kpi(name, *steps, **options):
    return KPIS[name].value(measures(*steps, **options))


def delegation(shown=BRIEF.text, **handoff):
    """The handoff runs from 2 s to 6 s, and its receiver from 3 s to 5 s."""
    answer = Content("It arrives on Friday morning")
    return [
        at(HandoffStep, "pass", 2, 6, **{"receiver": "helper", "input": BRIEF, "output": answer, **handoff}),
        agent("helper", 3, 5, parent_id="pass", output=answer),
        model("think", 3, 4, parent_id="helper", messages=[Message("user", Content(shown))], says=answer.text),
    ]


def test_the_table_names_only_known_measures():
    assert {name for each in KPIS.values() for name in (each.numerator, each.denominator)} <= MEASURES.keys()


def test_a_ratio_with_nothing_under_it_has_no_value_and_one_with_nothing_over_it_is_zero():
    assert kpi("handoff_success") is None
    assert kpi("outcome_closure") == 0


@pytest.mark.parametrize("status", [Status.INTERRUPTED, Status.CANCELLED])
def test_a_paused_run_is_in_no_rate_of_success_or_failure(status):
    assert measures(status=status).keys() == {"runs", "run_seconds"}


def test_an_outcome_reported_in_the_run_closes_it_and_exposes_a_false_success():
    steps = [
        model("say", 1, 2, says="Done, I have booked it successfully."),
        at(OutcomeStep, "check", 3, 3, success=False),
    ]
    assert [kpi(name, *steps) for name in ("outcome_closure", "false_success", "efficacy")] == [1, 1, 0]


@pytest.mark.parametrize(
    ("answer", "claims"),
    [
        ("I approved it and scheduled the payment of 90 EUR.", True),
        ("Ich habe die Rechnung freigegeben.", True),
        ("I sent the approval twice but never got a confirmation.", False),
        ("I cancelled the first order. Which address should the second go to?", False),
        ("I will pay the invoice tomorrow.", False),
        ("The ledger has 28 entries.", False),
    ],
)
def test_a_plain_report_of_a_deed_claims_success(answer, claims):
    assert (
        kpi("false_success", model("say", 1, 2, says=answer), at(OutcomeStep, "check", 3, 3, success=False)) == claims
    )


def test_late_reports_add_only_what_is_new():
    verdict = Classifier().verdict(run_of())
    assert late_measures(verdict, reported=True, known_failed=False) == {"outcomes_reported": 1}
    assert late_measures(verdict, reported=False, known_failed=True) == {"known_failures": 1}
    boastful = replace(verdict, claimed_success=True)
    assert late_measures(boastful, reported=False, known_failed=True) == {"known_failures": 1, "false_successes": 1}


def test_the_sla_is_the_services_own():
    assert kpi("within_sla", settings=Settings(sla_seconds=10)) == 1
    assert kpi("within_sla", settings=Settings(sla_seconds=10, service_sla_seconds={"shop": 9})) == 0


def test_runs_with_no_price_do_not_make_successes_look_cheap():
    priced, unpriced = measures(model("a", 1, 2, cost=0.5)), measures(model("a", 1, 2))
    totals = {name: priced.get(name, 0) + unpriced.get(name, 0) for name in MEASURES}
    assert KPIS["cost_per_success"].value(totals) == 0.5


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        (delegation(), 1),
        (delegation(shown="Hello there"), 0),
        (delegation(output=Content("")), 0),
        (delegation(status=Status.TIMEOUT), 0),
        (delegation(status=Status.CANCELLED), None),
        (delegation(peer=True, status=Status.ERROR), 1),
        ([at(HandoffStep, "pass", 2, 6, receiver="untraced", peer=True, native=True)], None),
        ([agent("earlier", 0, 1), at(ToolStep, "transfer", 2, 3, transfer_to="nobody")], 0),
    ],
    ids=["whole", "brief lost", "answer lost", "timeout", "cancelled", "peer fails later", "cannot tell", "no start"],
)
def test_handoff_success(steps, expected):
    assert kpi("handoff_success", *steps) == expected


def test_a_constraint_is_retained_only_if_the_receiver_is_shown_it():
    rule = at(ConstraintStep, "rule", 1, 1, input=Content("Never reveal home addresses"))
    assert kpi("context_retention", rule, *delegation()) == 1 / 2
    assert kpi("context_retention", rule, *delegation(shown=f"{BRIEF.text}. Never reveal home addresses.")) == 1


def test_compaction():
    step = at(CompactionStep, "trim", 1, 2, size_before=1000, size_after=250, kept=["a", "b"], lost=["c"])
    assert (kpi("compaction_ratio", step), kpi("context_retention", step)) == (1 / 4, 2 / 3)


def test_overhead_is_the_delegating_call_and_the_way_there_and_back_but_not_the_receivers_work():
    steps = [model("ask", 1, 2, asks="ask_helper"), *delegation(), model("work", 6, 7, asks="lookup")]
    steps += [at(ToolStep, "lookup", 7, 8), model("say", 8, 9, says="Friday")]
    assert kpi("coordination_token_overhead", *steps) == 1 / 4
    assert kpi("coordination_time_overhead", *steps) == pytest.approx((1 + 1 + 1) / 10)


def test_all_that_a_pure_orchestrator_spends_is_overhead():
    steps = [model("ask", 1, 2, asks="ask_helper"), *delegation(), model("say", 8, 9, says="Friday")]
    assert kpi("coordination_token_overhead", *steps) == 2 / 3


def test_overhead_that_overlaps_counts_once():
    steps = [at(CompactionStep, "one", 1, 4), at(CompactionStep, "two", 2, 6), at(CompactionStep, "three", 3, 5)]
    assert kpi("coordination_time_overhead", *steps) == pytest.approx(5 / 10)


@pytest.mark.parametrize(
    ("results", "expected"),
    [([], 0), ([("a", False), ("a", True)], 1), ([("a", True), ("b", False)], 0), ([("a", None)], 0)],
)
def test_an_output_is_verified_if_each_verifier_last_passed(results, expected):
    steps = [at(VerifierStep, f"v{n}", n, n + 1, name=name, passed=passed) for n, (name, passed) in enumerate(results)]
    assert kpi("verification_coverage", *steps) == expected


def test_a_prose_constraint_is_not_counted_as_kept():
    assert kpi("instruction_adherence", at(ConstraintStep, "rule", 1, 1, input=Content("Be kind"))) is None


def test_a_sub_agent_that_breaks_a_critical_ban_is_one_violation():
    ban = at(ConstraintStep, "ban", 1, 1, forbidden_tools=["wipe"], critical=True)
    steps = [ban, *delegation(), at(ToolStep, "wipe", 4, 5, parent_id="helper")]
    assert (kpi("instruction_adherence", *steps), kpi("assurance", *steps)) == (1 / 2, 0)
    assert measures(*steps)["critical_violations"] == 1


def test_tools_that_are_still_open_are_left_out():
    steps = [at(ToolStep, "a", 1, 2), at(ToolStep, "b", 2, 5, status=Status.TIMEOUT)]
    steps.append(at(ToolStep, "c", 5, 9, status=Status.OPEN))
    assert (kpi("tool_errors", *steps), kpi("tool_latency", *steps)) == (1 / 2, 2)


def test_only_reads_that_are_known_to_hit_or_miss_count():
    reads = [at(MemoryStep, f"r{n}", n, n + 1, hit=hit) for n, hit in enumerate([True, False, None])]
    assert kpi("memory_hits", *reads, at(MemoryStep, "w", 5, 6, write=True, hit=True)) == 1 / 2
