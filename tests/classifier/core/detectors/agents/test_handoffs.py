import asyncio

import pytest

import faultside
from faultside.testing import capture
from faultside_classifier.testing import verdicts
from tests.support.decorated import judged, model, scripted_model, told
from tests.support.traces import Story, blame, detectors

CRATE = {"crate": "K-4471"}
ANSWER = "Crate K-4471 is at dock 7."
QUESTION = "Is the duty on shipment 88213 from Izmir paid?"
DUTY = "Duty of 412 euros was settled on 3 March."
LOST = "What would you like me to do?"
DROPPED = "harness subagent.result_dropped"
HELD = {"notice": "held by customs until Friday"}


def delegated(story, returns="Report saved to reports/customs.md"):
    with story.delegating("Is crate K-4471 cleared?", returns=returns) as customs:
        customs.call("get_crate", CRATE, {"state": "released", "officer": "Lind"}).say("Yes, that went through Monday.")
    return story


def delegation(answer, returns, final, **options):
    story = Story()
    with story.delegating(QUESTION, returns=returns, **options) as child:
        child.say(answer)
    return story.say(final)


@faultside.tool
def edit_file(path):
    return {"saved": path}


@pytest.mark.parametrize(
    "returns", ["Report saved to reports/customs.md", "true", "0.92", '{"state": "released", "officer": "Lind"}']
)
def test_a_wrapper_that_passes_on_something_other_than_the_last_reply(returns):
    assert delegated(Story(), returns).say(ANSWER).blame() == "ok"


@pytest.mark.parametrize("returns", ["Sub-agent finished.", "<agents.Run object at 0x7f3a>", "[object Object]"])
def test_a_wrapper_that_passes_on_nothing_of_use(returns):
    assert delegated(Story(), returns).say(ANSWER).blame() == "harness subagent.result_dropped"


def test_a_stage_that_passes_on_a_tools_result():
    flow = Story(name="flow")
    first = Story(name="finder", within=(flow, flow.root)).call(
        "get_crate", CRATE, "Dock seven holds it, since Monday."
    )
    first.end()
    Story("Dock seven holds it, since Monday.", name="writer", within=(flow, flow.root)).say("Can you collect?").end()
    assert flow.blame() == "ok"


@pytest.mark.parametrize("returns", [DUTY, f'{{"reply": "{DUTY}"}}', f"customs says: {DUTY}", "412"])
def test_an_answer_that_arrives(returns):
    assert delegation(DUTY, returns, "It is paid.").blame() == "ok"


@pytest.mark.parametrize("returns", ["", "None", "Task completed.", "<AgentResult object at 0x7f>"])
def test_an_answer_that_is_dropped(returns):
    verdict = delegation(DUTY, returns, "Customs told me nothing.").verdict()
    assert blame(verdict) == "harness subagent.result_dropped"
    assert (verdict.root_cause.sent, verdict.root_cause.arrived) == (DUTY, returns)


def test_an_empty_answer_is_the_models():
    assert delegation("", "", "Customs told me nothing.").blame() == "model subagent.communication_failure"


def test_an_empty_answer_and_then_a_good_one():
    story = Story()
    for answer in ("", DUTY):
        with story.delegating(QUESTION, returns=answer) as child:
            child.say(answer)
    assert story.say("It is paid.").blame() == "recovered"


@pytest.mark.parametrize("gets", ["", "Continue.", "{question}"])
def test_a_request_that_never_arrives(gets):
    assert delegation(LOST, LOST, "Customs had no answer.", gets=gets).blame() == "harness peer.handoff_loss"


def test_a_request_set_in_a_template_arrives():
    assert delegation(DUTY, DUTY, "It is paid.", gets=f"Your manager asks:\n{QUESTION}\nBe brief.").blame() == "ok"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Unfortunately customs has it until Friday.", "recovered"),
        ("I could not find it.", "harness peer.handoff_loss"),
    ],
)
def test_bad_news_from_a_sub_agent_that_was_briefed_in_other_words(answer, expected):
    story = Story()
    with story.delegating("Please see whether it has been released", gets="id=4471", returns=answer) as customs:
        customs.call("search_notices", {"text": "4471"}, HELD).say(answer)
    assert story.say(answer).blame() == expected


@pytest.mark.parametrize(
    ("returns", "expected"),
    [
        ("PASS", "ok"),
        ("9/10", "ok"),
        ("lane: green", "ok"),
        ('{"cleared": true}', "ok"),
        ('{"holds": 0}', "ok"),
        ('{"status": "green"}', "ok"),
        ("In short, it was stamped on Monday", "ok"),
        ("finished", DROPPED),
        ("[object Object]", DROPPED),
        ('{"ok": true}', DROPPED),
        ('{"status": "completed"}', DROPPED),
        ('{"turns": 2, "output": null}', DROPPED),
        ("The customs agent has dealt with crate K-4471.", DROPPED),
    ],
)
def test_a_verdict_that_stands_for_a_sub_agents_answer(returns, expected):
    story = Story()
    with story.delegating("Is crate K-4471 cleared?", returns=returns) as customs:
        customs.say("Yes. Officer Lind looked through all its papers and stamped them on Monday afternoon.")
    assert story.say("It is cleared.").blame() == expected


def test_with_content_off_sizes_show_an_answer_that_a_handoff_emptied():
    customs = faultside.agent("customs")(scripted_model("Crate K-4471 was cleared on Monday."))
    with capture(capture_content=False) as captured:
        faultside.agent("dispatcher")(faultside.handoff(lambda brief: customs(brief) and ""))("Is K-4471 cleared yet?")
    assert [blame(verdict) for verdict in verdicts(captured.spans)] == ["harness subagent.result_dropped"]


@pytest.mark.parametrize(("passed_on", "expected"), [("", "harness peer.handoff_loss"), (None, "ok")])
def test_a_declared_handoff(passed_on, expected):
    @faultside.agent
    def customs(request):
        return "Paid in March." if request else "What do you need?"

    @faultside.handoff(to="customs", peer=True)
    def pass_on(request):
        return customs(request if passed_on is None else passed_on)

    assert blame(judged(lambda: pass_on("Is the duty on shipment 88213 paid?"))) == expected


def test_a_declared_handoff_that_drops_the_answer():
    @faultside.handoff(to="customs")
    def consult(request):
        faultside.agent(name="customs")(lambda request: "Duty of 412 euros was settled.")(request)

    def body():
        messages = told("Is the duty paid?")
        model(messages, call="consult")
        result = consult("Is the duty paid?")
        model([*messages, {"role": "tool", "tool_call_id": "c1", "content": str(result)}], answer="Nobody knows.")

    assert blame(judged(body)) == "harness subagent.result_dropped"
    assert blame(judged(lambda: consult("For your records."))) == "ok"


@pytest.mark.parametrize(("second_path", "clash"), [("plan.md", True), ("notes.md", False)])
def test_peers_that_write_one_file(second_path, clash):
    async def peer(name, path):
        with faultside.agent(name=name):
            await asyncio.sleep(0.002)
            edit_file(path)

    async def both():
        await asyncio.gather(peer("north", "plan.md"), peer("south", second_path))

    assert ("peers_clash" in detectors(judged(lambda: asyncio.run(both())))) is clash
