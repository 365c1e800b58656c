import json

import pytest

from tests.support.decorated import blamed, scripted_model, scripted_tool
from tests.support.traces import Story

ANSWER = "Crate K-4471 is at dock 7."
CRATE = {"crate": "K-4471"}


@pytest.mark.parametrize(("side", "expected"), [("Input", "interrupted"), ("Output", "unknown")])
def test_a_guardrail_that_stops_the_run(side, expected):
    assert Story().say("No.").blame((f"{side}GuardrailTripwireTriggered", "Guardrail triggered tripwire")) == expected


def test_a_model_that_answers_in_json_for_code_to_act_on():
    def body():
        ask = scripted_model('{"tool": "get_crate", "crate": "K-4471"}', ANSWER)
        found = scripted_tool("get_crate", {"dock": 7})(json.loads(ask("Where is K-4471?"))["crate"])
        return ask("Where is K-4471?", json.dumps(found))

    assert blamed(body) == "ok"


def test_bad_json_from_the_model_is_not_a_crash_of_the_harness():
    assert "harness" not in blamed(lambda: json.loads(scripted_model("Here you go: dock 7")("Answer in JSON.")))


def test_a_field_that_the_model_left_out_is_not_a_crash_of_the_harness():
    assert "harness" not in blamed(lambda: json.loads(scripted_model('{"place": 7}')('Answer as {"dock": N}.'))["dock"])


def test_a_bug_after_a_good_reply_is_a_crash():
    assert (
        blamed(lambda: json.loads(scripted_model('{"dock": 7}')('Answer as {"dock": N}.'))["dokc"])
        == "harness lifecycle.crash"
    )


@pytest.mark.parametrize(
    ("kind", "expected"), [("RateLimitError", "environment external.service_failure"), ("HTTPException", "unknown")]
)
def test_an_error_from_a_call_that_is_not_traced(kind, expected):
    def body():
        raise type(kind, (Exception,), {})("Error code: 429")

    assert blamed(body) == expected


def test_a_bug_in_the_loop():
    story = Story().call("get_crate", CRATE, {"dock": 7})
    assert story.blame(("AttributeError", "'dict' object has no attribute 'role'")) == "harness lifecycle.crash"


def test_an_error_with_no_clear_cause_is_unknown():
    verdict = Story().call("get_crate", CRATE, {"dock": 7}).verdict(("RuntimeError", "stop"))
    assert (verdict.outcome, verdict.fault_side, verdict.root_cause) == ("failed", "unknown", None)
    assert verdict.failure.quote == "RuntimeError: stop"


def test_the_agents_own_machine_runs_out_of_memory():
    assert Story().say("Working.").blame(("MemoryError", "")) == "environment local.sandbox_failure"
