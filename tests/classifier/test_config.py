"""The settings file and plugins, as docs/settings.md shows them."""

import re
import sys

import pytest

from faultside_classifier._config import load_classifier
from faultside_classifier._core.settings import Price
from tests.support.paths import ROOT
from tests.support.samples import call, chat, cli, trajectory, verdicts, write

PAGE = (ROOT / "docs" / "settings.md").read_text()
SETTINGS, ENTRY_POINT = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
(PLUGIN,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Puts a distribution on the path, as pip would."""

    def install(source, target="shop_detectors"):
        about = tmp_path / "site" / "shop_detectors-1.dist-info"
        about.mkdir(parents=True)
        write(about / "METADATA", "Metadata-Version: 2.1\nName: shop-detectors\nVersion: 1\n")
        group = re.search(r'entry-points\."(.+)"', ENTRY_POINT)[1]
        write(about / "entry_points.txt", f"[{group}]\nshop = {target}\n")
        write(about.parent / "shop_detectors.py", source)
        monkeypatch.syspath_prepend(about.parent)

    yield install
    sys.modules.pop("shop_detectors", None)


def refund(run_id, cents, service="shop"):
    messages = [
        {"role": "user", "content": f"Please refund {cents} cents."},
        call("refund", {"cents": cents}),
        {"role": "tool", "tool_call_id": "call_1", "content": "refunded"},
        {"role": "assistant", "content": "I have refunded it."},
    ]
    return {"id": run_id, "service": service, "messages": messages}


def outcomes(*args):
    return {run_id: verdict["outcome"] for run_id, verdict in verdicts(*args).items()}


def test_the_documented_file_loads(tmp_path):
    settings = load_classifier(write(tmp_path / "faultside.toml", SETTINGS.encode("utf-8-sig"))).settings
    assert (settings.sla_seconds, settings.service_sla_seconds) == (30, {"research-agent": 900})
    assert settings.service_tuning["research-agent"].options == {"loop": {"rounds": 6}}
    assert settings.prices["gpt-4.1"] == Price(2, 8, 0.5)


def test_a_mode_is_switched_off_for_one_service(tmp_path):
    runs = write(tmp_path / "runs", [chat(name, declined=True, service=name) for name in ("a", "b")])
    settings = write(tmp_path / "s.toml", '[services.a]\ndisable = ["tool.tool_feedback_neglect"]')
    modes = {k: [f["mode"] for f in v["findings"]] for k, v in verdicts("--settings", settings, runs).items()}
    assert "tool.tool_feedback_neglect" not in modes["a"]
    assert "tool.tool_feedback_neglect" in modes["b"]


def test_prices_and_the_sla_reach_the_verdict(tmp_path, monkeypatch):
    record = trajectory("a")
    del record["steps"][1]["metrics"]["cost_usd"]
    runs = write(tmp_path / "runs", [record])
    assert "runs_within_sla" in verdicts(runs)["a"]["measures"]
    settings = write(tmp_path / "s.toml", "[services.counter]\nsla_seconds = 5\n[prices.m]\ninput = 1\noutput = 10")
    monkeypatch.setenv("FAULTSIDE_SETTINGS", str(settings))
    verdict = verdicts(runs)["a"]
    assert verdict["cost_usd"] == pytest.approx((220 * 1 + 12 * 10) / 1e6)
    assert "runs_within_sla" not in verdict["measures"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("disable = [", "not valid TOML"),
        ("version = 2", "version is 2; this release reads version 1"),
        ("sla_second = 3", "sla_second is not a setting; did you mean sla_seconds?"),
        ("sla_seconds = 0", "sla_seconds should be greater than 0"),
        ("sla_seconds = nan", "sla_seconds should be a finite number"),
        ('disable = "loop"', "disable should be a valid list"),
        ('disable = ["lop"]', "'lop' is neither a detector nor a mode; did you mean loop?"),
        ("[services.a.detectors.looop]", "services.a.detectors.looop: there is no such detector; did you mean loop?"),
        ("[detectors.loop]\nround = 2", "detectors.loop.round is not an option; did you mean rounds?"),
        ("[detectors.loop]\nrounds = 2.5", "should be a whole number, at least 1, not 2.5"),
        ("[detectors.loop]\nrounds = true", "should be a whole number"),
        ("[detectors.loop]\nrounds = 0", "at least 1"),
        ("[detectors.loop]\nenabled = false", 'to switch it off, write disable = ["loop"]'),
        ("[prices.gpt-4.1]\ninput = 1\noutput = 2", 'a name with a dot needs quotes, as in [prices."gpt-4.1"]'),
        ("[prices.m]\ninput = 1", "prices.m.output is missing"),
        ("[prices.m]\ninput = -1\noutput = 1", "prices.m.input should be greater than or equal to 0"),
    ],
)
def test_a_mistake_stops_the_start(tmp_path, content, message):
    settings = write(tmp_path / "s.toml", content)
    result = cli("classify", "--settings", settings, write(tmp_path / "runs", [chat("a")]))
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith(f"Error: {settings}: ")
    assert message in result.stderr


@pytest.mark.parametrize("option", ["--settings", "--risk-model"])
def test_a_missing_file(tmp_path, option):
    result = cli("classify", option, tmp_path / "absent", "-")
    assert result.exit_code == 2
    assert "absent: no such file" in result.stderr.lower()


@pytest.mark.parametrize("target", ["shop_detectors", "shop_detectors:large_refund"])
def test_the_documented_plugin(tmp_path, install, target):
    runs = write(tmp_path / "runs", [refund("small", 900), refund("large", 45_000), refund("vip", 45_000, "vip")])
    assert set(outcomes(runs).values()) == {"ok"}
    install(PLUGIN, target)
    settings = write(tmp_path / "s.toml", "[services.vip.detectors.large_refund]\nmost_cents = 50_000")
    assert outcomes("--settings", settings, runs) == {"small": "ok", "large": "failed", "vip": "ok"}
    assert "most_cents = 10000" in cli("explain", "large_refund").stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_module", "does not load: ModuleNotFoundError"),
        ("x = 1", "must name a function under @detector"),
        (PLUGIN.replace("large_refund", "loop"), "and faultside both name a detector loop"),
    ],
)
def test_a_broken_plugin_stops_the_start(install, source, message):
    install(source)
    result = cli("classify", "-", stdin="")
    assert result.exit_code == 2
    assert "the plugin shop (shop_detectors)" in result.stderr
    assert message in result.stderr


def test_a_plugin_that_raises_costs_only_its_own_findings(tmp_path, install):
    install(PLUGIN.replace("most_cents:\n", "most_cents / 0:\n"))
    result = cli("classify", write(tmp_path / "runs", [refund("a", 900), chat("b")]))
    assert result.exit_code == 2
    assert re.search(r"run a, large_refund \(.*shop_detectors.py:\d+\) raised ZeroDivisionError", result.stderr)
    assert "2 runs: 2 ok" in result.stdout
