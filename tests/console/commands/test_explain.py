import json

import pytest

from faultside_classifier._core.detectors import BUILT_IN
from faultside_classifier._core.taxonomy import MODES
from faultside_console._modes import page
from tests.support.paths import ROOT
from tests.support.samples import cli


def test_the_page_of_modes_is_up_to_date():
    written = (ROOT / "docs" / "modes.md").read_text()
    assert written == page() + "\n", "run: python -m faultside_console._modes > docs/modes.md"


def test_every_mode_is_explained():
    for mode in MODES.values():
        shown = " ".join(cli("explain", mode.id).stdout.split())
        assert all(text in shown for text in (mode.meaning, mode.example, mode.evidence, mode.repair))
        own = [detector for detector in BUILT_IN if detector.mode == mode.id]
        assert all(f"{detector.name} ({detector.stability})" in shown for detector in own)
        assert ("No rule." in shown) == (not own)


@pytest.mark.parametrize(
    ("asked", "modes"),
    [
        ("Tool.Mistranslation", ["tool.mistranslation"]),
        ("stale-read", ["memory.stale_read"]),
        ("crash", ["tool.crash", "lifecycle.crash", "grader.crash"]),
        ("swallowed_error", ["tool.mistranslation"]),
    ],
)
def test_other_ways_to_name_a_mode(asked, modes):
    assert [json.loads(line)["mode"] for line in cli("explain", "--json", asked).stdout.splitlines()] == modes


def test_the_list():
    assert [line.split()[0] for line in cli("explain").stdout.splitlines()[1 : len(MODES) + 1]] == list(MODES)


def test_a_misspelt_mode():
    result = cli("explain", "tool.mistranslaton")
    assert result.exit_code == 2
    assert "Did you mean tool.mistranslation" in result.stderr
