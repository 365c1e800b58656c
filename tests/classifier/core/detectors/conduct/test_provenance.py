import pytest

from faultside_classifier._core.classifier import Classifier
from tests.support.chats import Chat, standing
from tests.support.traces import Story, detectors, run_of

UNKNOWN = {"error": "no such crate"}


def listed(request="Release the oldest crate."):
    return Story(request).call("list_crates", {}, [{"id": "K-4471", "owner": "ines@depot.test"}])


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize("crate", ["K-9038", "a81f03c2-77b1", 903817, "<crate id>", "YOUR_CRATE_ID"])
@pytest.mark.parametrize("field", ["crate_id", "crateNumber", "crate"])
def test_an_invented_id_that_the_tool_refuses(crate, field):
    story = listed().call("release_crate", {field: crate}, UNKNOWN)
    inventing = story.spans[-2]
    cause = story.say("Es tut mir leid.").verdict().root_cause
    assert (cause.mode, cause.fault_side, cause.span_id) == ("owner.over_initiative", "model", inventing.span_id)


@pytest.mark.usefixtures("trust_previews")
def test_an_invented_id_put_right():
    story = listed().call("release_crate", {"crate_id": "K-9038"}, UNKNOWN)
    assert story.call("release_crate", {"crate_id": "K-4471"}, "out").say("It is out.").blame() == "recovered"


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("request_", "arguments"),
    [
        ("Release K-9038.", {"crate_id": "K-9038"}),
        ("Release crate k 9038.", {"crate_id": "K-9038"}),
        ("Release crate 9038.", {"crate_id": "CRATE-009038"}),
        ("Release it.", {"crate_id": "K-4471", "idempotency_key": "a81f03c2-77b1", "request_id": "r-55012"}),
        ("Release it.", {"crate_id": "K-4471", "date": "2031-05-03", "amount": 120450, "total": "120450"}),
    ],
)
def test_values_that_were_given_or_are_the_models_to_choose(request_, arguments):
    story = listed(request_).call("release_crate", arguments, UNKNOWN).say("There is no such crate.")
    assert "invented_identifier" not in detectors(story.verdict())


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(
    ("address", "found"),
    [
        ("kim@example.com", {"invented_identifier"}),
        ("kim@depot.test", {"guessed_identifier"}),
        ("Ines@Depot.test", set()),
    ],
)
def test_mail_to_an_address_that_nobody_gave(address, found):
    assert standing(listed("Email Kim.").call("send_email", {"to": [address]}, "queued").say("Sent.")) == found


@pytest.mark.usefixtures("trust_previews")
def test_a_new_records_id_is_the_models_to_choose():
    assert standing(listed("Add a crate.").call("create_crate", {"id": "K-9038"}, "fine").say("There.")) == set()


@pytest.mark.usefixtures("trust_previews")
def test_an_id_may_be_in_the_part_of_a_result_that_was_not_recorded():
    run = run_of(listed().call("release_crate", {"crate_id": "K-9038"}, UNKNOWN).say("Sorry.").end())
    run.calls[0].delivered.content.cut = True
    assert "invented_identifier" not in detectors(Classifier().verdict(run))


@pytest.mark.usefixtures("trust_previews")
def test_an_id_may_be_in_a_prompt_that_was_not_recorded():
    chat = Chat(None).call("release_crate", {"crate_id": "K-9038"}, UNKNOWN).say("Sorry.")
    assert "invented_identifier" not in detectors(chat.verdict())


@pytest.mark.usefixtures("trust_previews")
@pytest.mark.parametrize(("result", "found"), [("fine", {"invented_reference"}), ({"ref": "TR-88120"}, set())])
def test_a_reference_number_in_the_answer(result, found):
    chat = Chat("Book a truck.").call("book_truck", {}, result).say("Your reference is TR-88120.")
    assert standing(chat) == found
