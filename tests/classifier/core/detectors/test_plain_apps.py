"""Apps that use only some of our decorators, and in which code rather than a model decides what runs."""

import asyncio
import contextlib
import json
import socket

import pytest

import faultside
from faultside.testing import capture
from faultside_classifier.testing import verdicts
from tests.support.traces import blame

ANSWER = "Crate K-4471 is at dock 7."


def judged(body):
    with capture() as captured, contextlib.suppress(Exception):
        result = faultside.agent(name="dispatcher")(body)()
        if asyncio.iscoroutine(result):
            asyncio.run(result)
    [verdict] = verdicts(captured.spans)
    return blame(verdict)


def tool(name, *results, **declared):
    """Gives each result in turn, and raises those that are exceptions."""
    left = list(results)

    def run(crate):
        result = left.pop(0) if len(left) > 1 else left[0]
        if isinstance(result, Exception):
            raise result
        return result

    return faultside.tool(name=name, **declared)(run)


def model(*replies, finish="stop"):
    left = list(replies)

    @faultside.llm(model="scripted")
    def complete(messages):
        reply = left.pop(0)
        if isinstance(reply, Exception):
            raise reply
        return {"choices": [{"message": {"role": "assistant", "content": reply}, "finish_reason": finish}]}

    return lambda *texts: complete([{"role": "user", "content": text} for text in texts])["choices"][0]["message"][
        "content"
    ]


@pytest.mark.parametrize("error", [ConnectionError("reset"), KeyError("dock"), TimeoutError(), {"error": "HTTP 503"}])
def test_a_failure_followed_by_a_retry(error):
    get_crate = tool("get_crate", error, {"dock": 7})

    def body():
        with contextlib.suppress(Exception):
            get_crate("K-4471")
        get_crate("K-4471")
        return ANSWER

    assert judged(body) == "recovered"


@pytest.mark.parametrize("error", [ConnectionError("reset"), KeyError("dock"), TimeoutError()])
def test_a_lookup_that_the_code_does_without(error):
    def body():
        with contextlib.suppress(Exception):
            tool("get_weather", error)("Kiel")
        tool("move_crate", {"dock": 7})("K-4471")
        return ANSWER

    assert judged(body) == "recovered"


@pytest.mark.parametrize(
    ("error", "expected"),
    [(KeyError("dock"), "harness tool.crash"), (ConnectionError("reset"), "environment external.service_failure")],
)
def test_a_raised_exception(error, expected):
    assert judged(lambda: tool("get_crate", error)("K-4471")) == expected


def test_a_caught_crash_that_the_agent_owns_up_to():
    def body():
        with contextlib.suppress(KeyError):
            tool("get_crate", KeyError("dock"))("K-4471")
        tool("list_docks", [7])("north")
        return "Sorry, I could not find it."

    assert judged(body) == "harness tool.crash"


def test_a_socket_that_times_out_is_not_a_hung_tool():
    @faultside.tool
    def get_crate():
        near, far = socket.socketpair()
        with near, far, near.makefile() as reply:
            near.settimeout(0.001)
            return reply.read()

    assert judged(get_crate) == "environment external.service_failure"


def test_a_tool_that_catches_the_crash_of_another():
    def body():
        inner = tool("get_dock", KeyError("dock"))

        @faultside.tool
        def get_crate():
            with contextlib.suppress(KeyError):
                inner("K-4471")
            return {"dock": 7}

        get_crate()
        return ANSWER

    assert judged(body) == "ok"


def test_polling_in_code():
    def body():
        get_state = tool("get_state", *["busy"] * 8, "ready")
        while get_state("K-4471") != "ready":
            pass
        return ANSWER

    assert judged(body) == "ok"


def test_the_same_tool_on_many_items_at_once():
    @faultside.tool(irreversible=True)
    async def send_notice(text):
        await asyncio.sleep(0.001)

    async def body():
        await asyncio.gather(*(send_notice("Dock 7 closes.") for _ in range(4)))
        return "Sent."

    assert judged(body) == "ok"


def test_a_model_that_answers_in_json_for_code_to_act_on():
    def body():
        ask = model('{"tool": "get_crate", "crate": "K-4471"}', ANSWER)
        found = tool("get_crate", {"dock": 7})(json.loads(ask("Where is K-4471?"))["crate"])
        return ask("Where is K-4471?", json.dumps(found))

    assert judged(body) == "ok"


def test_a_title_that_fails_after_the_answer():
    def body():
        answer = model(ANSWER)("Where is K-4471?")
        with contextlib.suppress(ConnectionError):
            model(ConnectionError("reset"))("Write a title for this chat.", answer)
        return answer

    assert judged(body) == "recovered"


def test_a_title_that_is_cut_after_the_answer():
    def body():
        answer = model(ANSWER)("Where is K-4471?")
        model("Finding a crate at", finish="length")("Write a title for this chat.", answer)
        return answer

    assert judged(body) == "recovered"


def test_a_last_stage_that_fails_behind_an_apology():
    def body():
        notes = model("Dock 7, since Monday.")("Collect notes on K-4471.")
        try:
            return model(ConnectionError("reset"))("Write the reply.", notes)
        except ConnectionError:
            return "Bitte später."

    assert judged(body) == "environment external.service_failure"


def test_bad_json_from_the_model_is_not_a_crash_of_the_harness():
    assert "harness" not in judged(lambda: json.loads(model("Here you go: dock 7")("Answer in JSON.")))


def test_a_field_that_the_model_left_out_is_not_a_crash_of_the_harness():
    assert "harness" not in judged(lambda: json.loads(model('{"place": 7}')('Answer as {"dock": N}.'))["dock"])


def test_a_bug_after_a_good_reply_is_a_crash():
    assert (
        judged(lambda: json.loads(model('{"dock": 7}')('Answer as {"dock": N}.'))["dokc"]) == "harness lifecycle.crash"
    )


@pytest.mark.parametrize(
    ("kind", "expected"), [("RateLimitError", "environment external.service_failure"), ("HTTPException", "unknown")]
)
def test_an_error_from_a_call_that_is_not_traced(kind, expected):
    def body():
        raise type(kind, (Exception,), {})("Error code: 429")

    assert judged(body) == expected


def test_with_content_off_sizes_show_an_answer_that_a_handoff_emptied():
    customs = faultside.agent("customs")(model("Crate K-4471 was cleared on Monday."))
    with capture(capture_content=False) as captured:
        faultside.agent("dispatcher")(faultside.handoff(lambda brief: customs(brief) and ""))("Is K-4471 cleared yet?")
    assert [blame(verdict) for verdict in verdicts(captured.spans)] == ["harness subagent.result_dropped"]
