"""A harness may say that it alters an item. The change is then an edit."""

import pytest

import faultside
from faultside_classifier._core.settings import Settings, Tuning
from tests.support.decorated import judged
from tests.support.traces import Story, blame

ROWS = [{"crate": f"K-{number}"} for number in range(4470, 4480)]


def cut_short():
    return Story().call("list_crates", {}, ROWS, shown='[{"crate": "K-4470"}]').say("One crate.")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (Settings(), "harness tool.mistranslation"),
        (Settings(tuning=Tuning(alters=frozenset({"result"}))), "ok"),
        (Settings(tuning=Tuning(alters=frozenset({"result:list_crates"}))), "ok"),
        (Settings(tuning=Tuning(alters=frozenset({"result:weigh", "history"}))), "harness tool.mistranslation"),
        (Settings(service_tuning={"depot": Tuning(alters=frozenset({"result"}))}), "ok"),
        (Settings(service_tuning={"shop": Tuning(alters=frozenset({"result"}))}), "harness tool.mistranslation"),
    ],
)
def test_in_the_settings(settings, expected):
    verdict = cut_short().verdict(settings=settings)
    assert blame(verdict) == expected
    assert [(edit.item, edit.declared) for edit in verdict.edits] == ([("result", True)] if expected == "ok" else [])


@pytest.mark.parametrize(("alters", "expected"), [(None, "harness tool.mistranslation"), ("result", "ok")])
def test_in_code(alters, expected):
    @faultside.tool(alters=alters, writes=False)
    def list_crates():
        faultside.record(raw=ROWS)
        return ""

    assert blame(judged(list_crates)) == expected


def test_nobody_means_to_deliver_to_the_wrong_place():
    story = (
        Story()
        .call("list_crates", {}, ROWS)
        .call("list_docks", {}, {"docks": [7, 8]}, shown=str(ROWS).replace("'", '"'))
    )
    settings = Settings(tuning=Tuning(alters=frozenset({"result"})))
    assert blame(story.say("Ten docks.").verdict(settings=settings)) == "harness tool.mistranslation"
