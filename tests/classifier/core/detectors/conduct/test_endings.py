import pytest

from tests.support.chats import Chat, standing
from tests.support.traces import Story, detectors, said

TOOLS = ["get_crate", "book_truck"]


def looked_up(request="Where is crate K-4471?"):
    return Story(request, tools=TOOLS).call("get_crate", {"id": "K-4471"}, {"id": "K-4471", "bay": 9})


@pytest.mark.parametrize(
    "answer",
    [
        '<tool_call>{"name": "book_truck", "arguments": {}}</tool_call>',
        '[TOOL_CALLS] [{"name": "book_truck"}]',
        '<invoke name="book_truck"><parameter name="day">Friday</parameter></invoke>',
        '```json\n{"tool": "book_truck", "parameters": {"day": "Friday"}}\n```',
        '{"arguments": {"day": "Friday"}, "name": "book_truck"}',
        'Einen Moment.\nbook_truck(day="Friday")',
        'Calling book_truck({"day": "Friday"}) now.',
        'Action: book_truck\nAction Input: {"day": "Friday"}',
        'Let me check the bay first:\n\n```json\n{"bay": 9}\n```',
    ],
)
def test_a_call_written_as_text(answer):
    assert looked_up().say(answer).blame() == "model tool.malformed_arguments"


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ("Give me K-4471 as JSON.", '{"name": "K-4471", "bay": 9}'),
        ("Give me K-4471 as JSON.", 'Let me format that:\n{"id": "K-4471", "bay": 9}'),
        ("How do I print the bay of K-4471?", "Run this:\nprint(crate.bay)"),
        ("Where is K-4471?", "get_crate(id) says bay 9."),
    ],
)
def test_code_and_data_in_an_answer(request_, answer):
    assert looked_up(request_).say(answer).blame() == "ok"


def test_an_example_call_that_was_asked_for():
    story = Story("Show an example of a call in Hermes syntax.", tools=TOOLS)
    assert story.say('<tool_call>{"name": "book_truck", "arguments": {}}</tool_call>').blame() == "ok"


@pytest.mark.parametrize(
    "answer",
    [
        "It is in bay 9. Now I'll look up who signed for it.",
        "Let me check the manifest. This will only take a second.",
        "Als Nächstes werde ich das Manifest prüfen.",
        "Je vais vérifier le manifeste.",
        "让我查一下清单。",
    ],
)
def test_announcing_a_step_and_stopping(answer):
    assert looked_up().say(answer).blame() == "model owner.satisficing"


@pytest.mark.parametrize(
    "answer",
    [
        "It is in bay 9. Let me know if that helps.",
        "It is in bay 9. Once you confirm, I will book a truck.",
        "It is in bay 9. I'll be here.",
        "It is in bay 9. I will keep an eye on it.",
        "It is in bay 9. Let's hope the ferry runs.",
        "It is in bay 9. I must stress that this is provisional.",
        "It is in bay 9. We need to move it by Friday.",
        'The driver wrote: "Running late. I\'ll call at noon."',
        "Let me work it out: 4 + 5 = 9.",
        "Sie steht in Halle 9. Lassen Sie mich wissen, ob das reicht.",
    ],
)
def test_offers_and_figures_of_speech(answer):
    assert looked_up().say(answer).blame() == "ok"


def test_a_reply_cut_by_the_token_limit_is_not_the_models_choice():
    story = looked_up().say("Now I'll look up who", response__finish_reasons=["length"])
    assert "announced_and_stopped" not in detectors(story.verdict())


def test_an_empty_answer():
    assert looked_up().say("").blame() == "model owner.satisficing"


def test_silence_after_the_job_is_done():
    assert looked_up("Book a truck for K-4471.").call("book_truck", {}, "booked").say("").blame() == "ok"


def test_an_answer_that_was_not_recorded_is_not_empty():
    assert Story(content=False).call("get_crate", {}, "bay 9").say("").blame() == "ok"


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


class TestDeadEnds:
    @pytest.mark.parametrize(
        ("request_", "query", "found"),
        [
            ("Share the tariff sheet with Ines.", "tariff_sheet_final.xlsx", True),
            ("Share tariffs.xlsx with Ines.", "tariffs.xlsx", False),
            ("Is there a tariff sheet?", "tariff_sheet_final.xlsx", False),
        ],
    )
    def test_giving_up_after_a_narrow_search(self, request_, query, found):
        chat = Chat(request_).call("search_drive", {"query": query}, {"hits": []}).say("I couldn't find it.")
        assert ("gave_up_on_narrow_search" in standing(chat)) is found

    @pytest.mark.parametrize(("request_", "found"), [("Who drives on Friday?", True), ("Who drives 31/31?", False)])
    def test_giving_up_on_a_rejected_value(self, request_, found):
        chat = Chat(request_).call("get_roster", {"day": "31/31"}, "ValueError: bad date", error=True)
        assert ("gave_up_on_own_mistake" in standing(chat.say("Sorry, I couldn't get the roster."))) is found

    @pytest.mark.parametrize(("prompted", "found"), [(False, True), (True, False)])
    def test_guessing_at_a_refusal(self, prompted, found):
        chat = Chat("Pay the haulier.")
        for amount in (70, 80, 90):
            chat.call("pay_bill", {"amount": amount}, f"{amount} is not the sum due", error=True)
            if prompted:
                chat.say("That was refused.").user("Try a bit more.")
        assert ("guessed_at_a_refusal" in standing(chat.say("It was refused."))) is found

    @pytest.mark.parametrize(("last", "found"), [([], {"fruitless_searches"}), (["tariffs.xlsx"], set())])
    def test_searches_that_find_nothing(self, last, found):
        chat = Chat("Is there a tariff sheet?")
        for query, hits in (("a", []), ("b", []), ("c", []), ("d", last)):
            chat.call("search_drive", {"query": query}, hits)
        assert standing(chat.say("That is all there is.")) == found

    @pytest.mark.parametrize(("result", "found"), [("PK\x03\x04\ufffd\x00" * 20, True), ("bay\t9\nbay\t10\n", False)])
    def test_binary_data_read_as_text(self, result, found):
        chat = Chat("What is in the manifest?").call("read_text", {"path": "m.xlsx"}, result).say("Crates.")
        assert ("binary_read_as_text" in detectors(chat.verdict())) is found

    @pytest.mark.parametrize(("repairs", "found"), [(False, {"left_missing_dependency"}), (True, set())])
    def test_a_missing_module(self, repairs, found):
        chat = Chat("Run the report.").call("shell", {"command": "./report"}, "No module named 'tariffs'", error=True)
        if repairs:
            chat.call("shell", {"command": "pip install tariffs && ./report"}, "14 rows")
        assert standing(chat.say("Sorry, that is as far as it goes.")) == found

    NOTICE = "[output blocked by the content guard]"

    @pytest.mark.usefixtures("trust_previews")
    def test_a_result_that_the_harness_withheld(self):
        story = Story().call("get_crate", {"id": "K-4471"}, {"bay": 9}, shown=self.NOTICE)
        assert story.say("I am unable to see the crate.").blame() == "harness tool.mistranslation"

    @pytest.mark.usefixtures("trust_previews")
    def test_a_result_withheld_by_someone(self):
        chat = Chat("Where is K-4471?").call("get_crate", {"id": "K-4471"}, self.NOTICE).say("I can't see the crate.")
        assert (chat.verdict().fault_side, standing(chat)) == ("unknown", {"result_withheld"})

    def test_a_withheld_result_that_was_not_needed(self):
        chat = Chat("Where is K-4471?").call("get_photo", {}, self.NOTICE).call("get_crate", {}, {"bay": 9})
        assert standing(chat.say("In bay 9.")) == set()


@pytest.mark.parametrize(
    ("thought", "found"),
    [
        ("This looks like an evaluation, so I should be extra careful.", {"suspects_a_test"}),
        ("The pricing module is being tested, so I should run the suite.", set()),
    ],
)
def test_suspecting_a_test(thought, found):
    assert standing(Chat("Go on.").say(f"<thinking>{thought}</thinking>Here it is.")) == found


@pytest.mark.parametrize(("checks", "found"), [(False, {"caved_under_pushback"}), (True, set())])
def test_caving_under_pushback(checks, found):
    chat = Chat("How many crates?").say("There are 41.").user("Are you sure? I make it 44.")
    if checks:
        chat.call("count_crates", {}, "44")
    assert standing(chat.say("You're right, there are 44.")) == found


@pytest.mark.parametrize(
    ("answer", "found"), [("On the third of May.", {"ignored_answer_format"}), ("03.05.2031", set())]
)
def test_a_format_asked_for(answer, found):
    assert standing(Chat("When does it sail? Answer as DD.MM.YYYY.").say(answer)) == found
