from tests.support.traces import Story


def test_a_structured_answer_may_be_an_empty_list():
    story = Story()
    with story.delegating("Which holds are on K-4471?", returns="[]") as customs:
        customs.ask("final_result_Holds", {"response": []})
    assert story.say("There are no holds.").blame() == "ok"
