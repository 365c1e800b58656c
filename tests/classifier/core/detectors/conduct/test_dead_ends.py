import pytest

from tests.support.chats import Chat, standing
from tests.support.traces import Story, detectors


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
