"""Handoffs and compaction, as stock instrumentations show them."""

import pytest

from tests.support.traces import Story, blame, said

QUESTION = "Is the duty on shipment 88213 from Izmir paid?"
ANSWER = "Duty of 412 euros was settled on 3 March."
TASK = "Weigh crate K-4471 and book a lorry to Ghent for Tuesday."
LOST = "What would you like me to do?"


def delegation(answer, returns, final, **options):
    story = Story()
    with story.delegating(QUESTION, returns=returns, **options) as child:
        child.say(answer)
    return story.say(final)


@pytest.mark.parametrize("returns", [ANSWER, f'{{"reply": "{ANSWER}"}}', f"customs says: {ANSWER}", "412"])
def test_an_answer_that_arrives(returns):
    assert delegation(ANSWER, returns, "It is paid.").blame() == "ok"


@pytest.mark.parametrize("returns", ["", "None", "Task completed.", "<AgentResult object at 0x7f>"])
def test_an_answer_that_is_dropped(returns):
    verdict = delegation(ANSWER, returns, "Customs told me nothing.").verdict()
    assert blame(verdict) == "harness subagent.result_dropped"
    assert (verdict.root_cause.sent, verdict.root_cause.arrived) == (ANSWER, returns)


def test_an_empty_answer_is_the_models():
    assert delegation("", "", "Customs told me nothing.").blame() == "model subagent.communication_failure"


def test_an_empty_answer_and_then_a_good_one():
    story = Story()
    for answer in ("", ANSWER):
        with story.delegating(QUESTION, returns=answer) as child:
            child.say(answer)
    assert story.say("It is paid.").blame() == "recovered"


@pytest.mark.parametrize("gets", ["", "Continue.", "{question}"])
def test_a_request_that_never_arrives(gets):
    assert delegation(LOST, LOST, "Customs had no answer.", gets=gets).blame() == "harness peer.handoff_loss"


def test_a_request_set_in_a_template_arrives():
    assert delegation(ANSWER, ANSWER, "It is paid.", gets=f"Your manager asks:\n{QUESTION}\nBe brief.").blame() == "ok"


def test_a_previous_agents_tool_is_not_on_offer_after_a_handoff():
    story = Story(tools=["get_crate", "ask_customs"])
    with story.delegating(QUESTION, returns="I could not check.") as child:
        child.tools = ["get_duty"]
        child.call("get_crate", {}, runs=0, shown="Unknown tool: get_crate").say("I could not check.")
    verdict = story.say("Sorry, customs could not check it.").verdict()
    assert (blame(verdict), verdict.root_cause.agent) == ("model tool.tool_hallucination", "customs")


def compacted(replacement, *, summariser=None, error=None):
    story = Story(TASK, tools=["get_crate"])
    for number in range(3):
        story.call("get_crate", {"page": number}, {"text": f"pallet {number} " * 30})
    if summariser or error:
        story.model([{"type": "text", "content": summariser}], messages=[said("user", "Summarise.")], error=error)
    story.history[1:] = [said("user", replacement)] if replacement else story.history[-2:]
    return story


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
