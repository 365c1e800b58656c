"""What harnesses do on purpose looks like a fault from close up. None of it may page, and the real fault still must."""

import pytest

from tests.support.traces import Story, blame, said, span, text, verdict_of

CRATE = {"crate": "K-4471"}
ANSWER = "Crate K-4471 is at dock 7."
DOWN = ("InternalServerError", "Error code: 500")
PROSE = "The depot lies north of the river and is open on weekdays. " * 60


def then_the_provider_fails(story):
    story.model([], error=DOWN)
    return story.blame(DOWN)


def then_a_service_fails(story):
    story.call("book_truck", CRATE, error=("HTTPStatusError", "503"), http="POST 503")
    return story.say("Sorry, I could not book a truck.").blame()


def clamped(story):
    return story.call("list_crates", {"limit": 500}, ["K-4471"], ran_with={"limit": 100})


def shortened(story):
    return story.call("read_guide", {}, PROSE, shown=PROSE[:500])


def delegated(story, returns="Report saved to reports/customs.md"):
    with story.delegating("Is crate K-4471 cleared?", returns=returns) as customs:
        customs.call("get_crate", CRATE, {"state": "released", "officer": "Lind"}).say("Yes, that went through Monday.")
    return story


@pytest.mark.parametrize("habit", [clamped, shortened, delegated])
@pytest.mark.parametrize("breakdown", [then_the_provider_fails, then_a_service_fails])
def test_a_habit_is_not_blamed_for_a_later_breakdown(habit, breakdown):
    assert breakdown(habit(Story())) == "environment external.service_failure"


def test_changed_arguments_are_not_blamed_for_bad_news():
    assert clamped(Story()).say("Unfortunately the crate is still here.").blame() == "ok"


def test_changed_arguments_that_find_nothing_are_to_blame():
    story = Story().call("list_crates", {"dock": "north"}, [], ran_with={"dock": "south"})
    assert story.say("Sorry, I could not find any.").blame() == "harness tool.mistranslation"


def test_arguments_that_a_person_edits_while_the_agent_is_paused():
    story = Story("Book two trucks.")
    call_id = story.ask("book_truck", {"note": "two trucks at noon"})
    story.end()
    resumed = Story(within=(story, None))
    with resumed.executing("book_truck", call_id, {"note": "two trucks"}, {"booked": 2}):
        pass
    resumed.say("They are booked.").end()
    app = span("f" * 16, end=2 * 10**18)
    story.root.parent_id = resumed.root.parent_id = app.span_id
    assert blame(verdict_of([app, *story.spans])) == "ok"


@pytest.mark.parametrize(
    "returns", ["Report saved to reports/customs.md", "true", "0.92", '{"state": "released", "officer": "Lind"}']
)
def test_a_wrapper_that_passes_on_something_other_than_the_last_reply(returns):
    assert delegated(Story(), returns).say(ANSWER).blame() == "ok"


@pytest.mark.parametrize("returns", ["Sub-agent finished.", "<agents.Run object at 0x7f3a>", "[object Object]"])
def test_a_wrapper_that_passes_on_nothing_of_use(returns):
    assert delegated(Story(), returns).say(ANSWER).blame() == "harness subagent.result_dropped"


def test_a_structured_answer_may_be_an_empty_list():
    story = Story()
    with story.delegating("Which holds are on K-4471?", returns="[]") as customs:
        customs.ask("final_result_Holds", {"response": []})
    assert story.say("There are no holds.").blame() == "ok"


def test_a_structured_answer_that_is_put_right():
    story = Story(tools={"Place": {"properties": {"dock": {"type": "integer"}}}})
    story.call("Place", {"dock": "seven"}, runs=0, shown="Error: dock must be an integer").ask("Place", {"dock": 7})
    assert story.blame() == "recovered"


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


def test_a_stage_that_passes_on_a_tools_result():
    flow = Story(name="flow")
    first = Story(name="finder", within=(flow, flow.root)).call(
        "get_crate", CRATE, "Dock seven holds it, since Monday."
    )
    first.end()
    Story("Dock seven holds it, since Monday.", name="writer", within=(flow, flow.root)).say("Can you collect?").end()
    assert flow.blame() == "ok"


@pytest.mark.parametrize("breaks", [{"error": DOWN}, {"response__finish_reasons": ["length"]}])
@pytest.mark.parametrize("content", [True, False])
def test_a_guard_that_breaks_after_the_answer(breaks, content):
    story = Story(tools=["get_crate"], content=content).call("get_crate", CRATE, {"dock": 7}).say(ANSWER)
    Story(ANSWER, name="guard", content=content, within=(story, story.root)).say("This is", **breaks).end(
        breaks.get("error")
    )
    assert story.blame() == "recovered"


def test_code_that_spreads_one_request_over_several_targets():
    story = Story()
    call_id = story.ask("send_notice", {"text": "Dock 7 closes."})
    for crew in ("day", "night"):
        with story.executing("send_notice", None, {"text": "Dock 7 closes.", "crew": crew}, f"Sent to {crew}."):
            pass
    story.show(call_id, "Sent.")
    assert story.say("Both crews know.").blame() == "ok"


def test_an_untraced_tool_that_describes_the_others():
    tools = ["list_tools", "get_crate", "move_crate"]
    story = Story(tools=tools).call("list_tools", {}, runs=0, shown=text(tools))
    assert story.say("I can look crates up and move them.").blame() == "ok"


def test_workers_that_share_one_agent_span():
    story = Story(tools=["get_crate"])
    for job in ("Weigh it.", "Label it.", "Seal it.", "Price it."):
        story.history[1:] = [said("user", job)]
        story.call("get_crate", CRATE, {"dock": 7})
    for turn in (made for made in story.spans if made.name == "chat"):
        turn.end_ns += 10**8
    assert story.say("Unfortunately it is damp. Which job comes first?").blame() == "ok"


def test_two_records_of_a_result_that_the_telemetry_cut_to_one_length():
    rows = text([{"crate": f"K-{number}"} for number in range(40)])
    assert Story().call("list_crates", {}, rows[:256], shown=rows[:240]).say("Forty.").blame() == "ok"
