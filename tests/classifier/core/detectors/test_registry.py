import pytest

from faultside_classifier import Call, detector
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.detectors import BUILT_IN
from faultside_classifier._core.findings import signature
from faultside_classifier._core.taxonomy import MAST, MODES


def test_every_mode_that_evidence_can_show_has_a_detector():
    wanted = {mode.id for mode in MODES.values() if mode.tier != "J"}
    assert len(wanted) == 24 + 26
    assert wanted - {found.mode for found in BUILT_IN} == set()


def test_the_table_has_the_papers_modes_and_valid_references():
    papers = [mode for mode in MODES.values() if not mode.extension]
    assert (len(papers), sum(mode.fault_side == "model" for mode in papers)) == (41, 36)
    assert all(mode.mast is None or mode.mast in MAST for mode in MODES.values())
    assert MODES["tool.mistranslation"].layer == "tooling"
    assert MODES["peer.handoff_loss"].component() == "lifecycle"


@pytest.mark.parametrize(
    "name",
    "dropped_the_request invented_identifier handed_the_job_back asked_to_do_what_was_asked broke_stated_rule "
    "changed_ineligible_record result_withheld".split(),
)
def test_rules_that_did_not_carry_over_to_unseen_runs_fail_nothing(name):
    assert [(each.stability, each.basis) for each in BUILT_IN if each.name == name] == [("preview", "wording")]


def test_mistakes_in_a_detector_are_named_when_it_is_defined():
    with pytest.raises(ValueError, match="not a failure mode"):
        detector("tool.gremlins", on=Call)
    with pytest.raises(ValueError, match="needs a docstring"):
        detector("tool.crash", on=Call)(lambda call, run: None)
    with pytest.raises(ValueError, match="two detectors are named"):
        Classifier(plugins=BUILT_IN[:1])


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        ("RateLimitError: Error code: 429 - 500 of 500 used", "HTTP 429"),
        ("KeyError: 'carrier'", "KeyError: 'carrier'"),
        ("No crate 'K-4471' at https://depot.test/4471\nDetails follow", "No crate … at …"),
        ('{"ok":false,"error":"crate 12 is sealed"}', "crate … is sealed"),
    ],
)
def test_a_signature_keeps_what_errors_of_one_kind_share(error, expected):
    assert signature(error) == expected
