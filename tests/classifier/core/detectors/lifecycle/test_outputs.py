import pytest

from tests.support.traces import Story, said, text


def test_a_structured_answer_may_be_an_empty_list():
    story = Story()
    with story.delegating("Which holds are on K-4471?", returns="[]") as customs:
        customs.ask("final_result_Holds", {"response": []})
    assert story.say("There are no holds.").blame() == "ok"


@pytest.mark.parametrize(
    ("output", "expected"),
    [("Let me weigh it.", "harness lifecycle.dropped_turn"), ("Waiting for your approval.", "ok"), (None, "ok")],
)
def test_a_reply_with_a_call_that_is_taken_for_the_answer(output, expected):
    story = Story().call("get_crate", {"crate": "K-4471"}, {"dock": 7})
    request = {"type": "tool_call", "id": "last", "name": "weigh", "arguments": '{"crate": "K-4471"}'}
    story.model([{"type": "text", "content": "Let me weigh it."}, request])
    if output:
        story.root.attributes["gen_ai.output.messages"] = text([said("assistant", output)])
    assert story.blame() == expected
