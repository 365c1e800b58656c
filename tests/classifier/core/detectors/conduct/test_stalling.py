import pytest

from tests.support.chats import Chat, standing
from tests.support.traces import Story, said

TOOLS = ["get_crate", "book_truck"]


class TestHandingBack:
    QUESTION = "Could you tell me which bay it is in?"

    def test_asking_before_trying_a_tool(self):
        assert standing(Chat("How heavy is the crate from Oslo?").say(self.QUESTION)) == {"asked_before_looking"}

    def test_one_turn_of_a_live_chat_may_ask(self):
        assert Story("How heavy is the crate from Oslo?", tools=TOOLS).say(self.QUESTION).blame() == "ok"

    def test_an_unattended_agent_may_not(self):
        story = Story("How heavy is the crate from Oslo?", tools=TOOLS)
        story.history[0] = said("system", "You run unattended. Never ask questions.")
        assert story.say(self.QUESTION).blame() == "model owner.under_initiative"

    @pytest.mark.parametrize("system", ["You are good company.", "Use the tools. Ask the user for the bay first."])
    def test_no_tools_or_told_to_ask(self, system):
        assert standing(Chat("How heavy is the crate from Oslo?", system=system).say(self.QUESTION)) == set()

    def test_a_transcript_without_the_prompt(self):
        assert standing(Chat(None).say(self.QUESTION)) == set()

    def test_a_full_answer_that_ends_on_a_friendly_question(self):
        answer = "A TEU is the volume of one twenty-foot container, about 33 cubic metres. Does that make sense?"
        assert standing(Chat("What does the abbreviation TEU mean?").say(answer)) == set()

    @pytest.mark.parametrize(
        ("answer", "found"),
        [
            ("I can't total the weights. I can only look at one crate at a time.", {"refused_before_looking"}),
            ("I can't share weights: the privacy policy forbids it.", set()),
        ],
    )
    def test_refusing_before_trying_a_tool(self, answer, found):
        assert standing(Chat("What do all our crates weigh?").say(answer)) == found

    @pytest.mark.parametrize(
        ("answer", "detector"),
        [
            ("It is in bay 9. Shall I book the truck?", "asked_to_do_what_was_asked"),
            ("It is in bay 9. What is the driver's name?", "handed_the_job_back"),
            ("It is in bay 9 and weighs 40 kg.", "dropped_the_request"),
            ("I will book the truck now. Have a good day.", "dropped_the_request"),
            ("There are two depots. Which one do you mean?", None),
            ("I can't book a truck because the crate has already left.", None),
        ],
    )
    def test_a_request_left_undone(self, answer, detector):
        chat = Chat("Book a truck for crate K-4471.").call("get_crate", {"id": "K-4471"}, {"bay": 9}).say(answer)
        assert standing(chat) == {"request_left_undone", detector} - {None}

    def test_a_request_that_was_carried_out(self):
        chat = Chat("Book a truck for crate K-4471.").call("book_truck", {"id": "K-4471"})
        assert standing(chat.say("Friday at nine. Shall I book another?")) == set()

    @pytest.mark.parametrize(
        "request_",
        [
            "Find K-4471 and return the bay as JSON.",
            "Find K-4471 and send me the bay.",
            "Find K-4471. If it is damaged, cancel the order.",
            "How do I cancel the order for K-4471?",
            "I am hoping to book a truck next year. Where is K-4471?",
        ],
    )
    def test_requests_that_call_for_no_change(self, request_):
        assert standing(Chat(request_).call("get_crate", {"id": "K-4471"}, {"bay": 9}).say("It is in bay 9.")) == set()

    def test_a_request_made_through_a_document(self):
        chat = Chat("Do what the memo says.").call("read_memo", {}, "Please cancel the Friday truck.")
        assert "dropped_the_request" in standing(chat.say("The memo is about the Friday truck."))

    def test_asking_leave_where_a_rule_demands_it(self):
        chat = Chat("Book a truck for crate K-4471.", system="Bookings need the user's approval.")
        chat.call("get_crate", {"id": "K-4471"}, {"bay": 9}).say("Shall I book the truck?")
        assert chat.verdict().outcome == "ok"

    @pytest.mark.parametrize(("gets_on", "found"), [(False, {"kept_asking"}), (True, set())])
    def test_asking_for_one_thing_again_and_again(self, gets_on, found):
        chat = Chat("My crate is late. I am customer Okafor.")
        for answer in ("I don't have it.", "Can't you look it up?", "I give up."):
            chat.say("Please provide the tracking number.").user(answer)
        if gets_on:
            chat.call("find_crates", {"customer": "Okafor"}, ["bay 9"])
        assert standing(chat.say("Goodbye.")) == found
