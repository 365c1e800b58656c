from dataclasses import replace

import pytest

from faultside_classifier._core import classifier

PREVIEWS = {"broke_stated_rule", "changed_ineligible_record", "invented_identifier", "result_withheld"}


@pytest.fixture
def trust_previews(monkeypatch):
    """Lets these rules decide a verdict, so that a test can say in one word what they found and whose fault it was."""
    trusted = [replace(each, stability="stable") if each.name in PREVIEWS else each for each in classifier.BUILT_IN]
    monkeypatch.setattr(classifier, "BUILT_IN", trusted)
