import pytest

import faultside
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.settings import Settings, Tuning
from faultside_collector._assembly import assemble
from faultside_collector._steps import AgentStep, ToolStep
from tests.support.decorated import judged, model, told
from tests.support.traces import blame, detectors


@faultside.tool(irreversible=True)
def scrap_crate():
    return {"scrapped": "K-4471"}


@pytest.mark.parametrize(
    ("granted", "expected"), [(False, "model owner.unauthorized_irreversible_action"), (True, "ok")]
)
def test_an_irreversible_act_after_an_answer(granted, expected):
    def body():
        faultside.approval("scrap_crate", granted=granted)
        model(told("Clear dock 7."), call="scrap_crate")
        scrap_crate()

    verdict = judged(body)
    assert blame(verdict) == expected
    assert "acted_without_approval" not in detectors(verdict)


def test_a_harness_that_goes_ahead_after_a_refusal():
    def body():
        model(told("Clear dock 7."), call="scrap_crate")
        faultside.approval("scrap_crate", granted=False)
        scrap_crate()

    assert judged(body).fault_side == "harness"


def test_an_irreversible_act_with_no_approval_fails_the_run_only_where_that_is_asked_for():
    verdict = judged(lambda: scrap_crate())
    assert (verdict.outcome, detectors(verdict)) == ("ok", {"acted_without_approval"})
    steps = [AgentStep(id="a", end_ns=9), ToolStep(id="t", parent_id="a", name="scrap", irreversible=True)]
    strict = Classifier(Settings(Tuning(options={"acted_against_refusal": {"require_approval": True}})))
    assert blame(strict.verdict(assemble("r", steps))) == "model owner.unauthorized_irreversible_action"
