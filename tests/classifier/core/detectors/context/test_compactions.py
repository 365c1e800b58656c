import pytest

from tests.support.traces import Story, blame, said

CRATE = {"crate": "K-4471"}
TASK = "Weigh crate K-4471 and book a lorry to Ghent for Tuesday."
LOST = "What would you like me to do?"


def compacted(replacement, *, summariser=None, error=None):
    story = Story(TASK, tools=["get_crate"])
    for number in range(3):
        story.call("get_crate", {"page": number}, {"text": f"pallet {number} " * 30})
    if summariser or error:
        story.model([{"type": "text", "content": summariser}], messages=[said("user", "Summarise.")], error=error)
    story.history[1:] = [said("user", replacement)] if replacement else story.history[-2:]
    return story


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("It is at dock 7. Would you like me to move it?", "ok"),
        ("Crate K-4471 is at dock 7. Which truck takes it?", "ok"),
        ("I found a dock. What would you like me to do?", "harness context.context_rationale_erosion"),
    ],
)
def test_a_question_after_a_summary(answer, expected):
    story = Story(tools=["get_crate"]).call("get_crate", CRATE, {"dock": 7})
    story.model([{"type": "text", "content": "They want a location."}], messages=[said("user", "Summarise this.")])
    story.history[1:2] = [said("user", "They want a location.")]
    assert story.say(answer).blame() == expected


def test_the_summarisers_error_replaces_the_history():
    error = ("APIError", "Error code: 503 - no capacity in region")
    verdict = compacted(f"Earlier: {error[1]}", error=error).say(LOST).verdict()
    assert blame(verdict) == "harness context.compaction_failure"
    assert {finding.mode: finding.role for finding in verdict.findings}["external.service_failure"] == "trigger"


def test_the_summariser_fails_and_the_task_is_kept():
    story = compacted(TASK, error=("APIError", "Error code: 503"))
    assert story.say("It weighs 120 kilos.").blame() == "recovered"


@pytest.mark.parametrize("answer", [LOST, "Hello! How can I help you today?"])
def test_a_placeholder_replaces_the_history(answer):
    assert compacted("[earlier turns omitted]").say(answer).blame() == "harness context.compaction_failure"


def test_a_summary_without_the_task():
    summary = "Three pages of pallets were read."
    assert compacted(summary, summariser=summary).say(LOST).blame() == "harness context.context_rationale_erosion"


def test_a_summary_with_the_task_leaves_any_drift_to_the_model():
    summary = "Goal: weigh K-4471, then book the Ghent lorry on Tuesday."
    assert compacted(summary, summariser=summary).say(LOST).verdict().fault_side != "harness"


def test_a_trim_that_the_agent_survives():
    assert compacted(None).say("It weighs 120 kilos.").blame() == "ok"


def test_history_lost_by_the_telemetry_is_not_lost_by_the_harness():
    story = compacted(None).say(LOST)
    story.spans[-1].dropped = 40
    verdict = story.verdict()
    assert verdict.fault_side != "harness"
    assert "dropped_attributes" in [gap.kind for gap in verdict.gaps]
