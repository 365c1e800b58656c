"""What a mute does to verdicts: in the stream, from the settings file, and over time."""

import pytest

from faultside_classifier._config import ConfigError, load_classifier, parse_settings
from faultside_classifier._core.classifier import Classifier
from faultside_classifier._core.settings import Mute, Settings
from faultside_classifier._oncall.mutes import MuteWatch
from faultside_classifier._oncall.noticing import Noticer
from faultside_classifier._oncall.requests import StatusRequest
from faultside_classifier._repair.flaws import flaw_id, harm
from faultside_classifier._repair.flaws.status import Change, Statuses
from faultside_classifier._store import statuses
from faultside_classifier._store.browse import Filter
from faultside_classifier._store.flaws import find_flaws
from tests.support.flawed import swallowed
from tests.support.traces import Story, blame, run_of, verdict_of

FLAW = flaw_id(verdict_of(swallowed()))

CRASH = ("AttributeError", "'Crate' object has no attribute 'kg'")


def with_its_flaw_muted(spans):
    classifier, flaw = Classifier(), flaw_id(verdict_of(spans))
    classifier.muted = Statuses.of([Change(flaw=flaw, status="muted")], 0)
    return flaw, classifier.verdict(run_of(spans))


def test_a_muted_flaw_fails_no_run_and_keeps_its_runs():
    flaw, verdict = with_its_flaw_muted(swallowed())
    assert (verdict.outcome, verdict.fault_side, verdict.root_cause) == ("recovered", None, None)
    assert (verdict.muted_cause.mode, verdict.muted_cause.muted) == ("tool.mistranslation", True)
    assert (flaw_id(verdict), harm(verdict)) == (flaw, 0)


@pytest.mark.parametrize(
    ("story", "before"),
    [
        (lambda: Story().call("weigh", {}, error=CRASH, shown="").end(CRASH), "harness"),
        (lambda: Story().say("One moment.").end(("DepotClosed", "closed until 9")), None),
    ],
    ids=["a named crash", "a failure that no rule names"],
)
def test_a_run_that_raised_has_still_failed_but_blames_nobody(story, before):
    spans = story()
    assert before in (None, verdict_of(spans).fault_side)
    flaw, verdict = with_its_flaw_muted(spans)
    assert (blame(verdict), flaw_id(verdict), harm(verdict)) == ("unknown", flaw, 0)


def test_a_mute_moves_no_blame_to_the_model_and_hides_no_other_fault():
    def misled():
        return Story(tools=["move_crate", "seal"]).call("move_crate", {"crate": 1}, {}, http="PUT 500")

    invented = {"error": ("ToolNotFound", "Tool fly not found"), "runs": 0}
    alone = Story(tools=["move_crate"]).call("fly", {}, **invented).say("I cannot do that, sorry.").end()
    assert verdict_of(alone).fault_side == "model"
    assert with_its_flaw_muted(misled().call("fly", {}, **invented).say("I cannot do that, sorry.").end())[
        1
    ].muted_cause
    _, verdict = with_its_flaw_muted(misled().call("seal", {}, {}, http="POST 503").say("Done.").end())
    assert (verdict.fault_side, verdict.root_cause.subject) == ("harness", "seal")


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([("muted", None, None)], "muted muted"),
        ([("muted", "a", None)], "muted open"),
        ([("muted", None, None), ("open", "a", None)], "open muted"),
        ([("muted", "a", None), ("open", None, None)], "open open"),
        ([("muted", "a", None), ("resolved", None, None)], "resolved resolved"),
        ([("muted", None, 101)], "muted muted"),
        ([("muted", None, None), ("muted", None, 100)], "open open"),
        ([("muted", None, None), ("muted", "a", 100)], "muted muted"),
    ],
)
def test_the_status_in_each_service_follows_from_the_history(changes, expected):
    history = [Change(flaw="f", status=status, service=service, until=until) for status, service, until in changes]
    assert " ".join(Statuses.of(history, 100).status("f", [service]) for service in "ab") == expected


def test_a_mute_holds_from_the_next_close_until_it_ends_and_is_counted_apart(pipeline):
    def outcome(spans):
        pipeline.wait(30)
        return pipeline.verdict(spans[0].trace_id).outcome

    def send(**release):
        pipeline.send(*(spans := swallowed(**release)))
        return spans

    watch = MuteWatch(pipeline.store, pipeline.classifier, pipeline.metrics, lambda: pipeline.now)
    assert outcome(send()) == "failed"
    Noticer(pipeline.store, lambda: pipeline.now).look()
    in_its_grace = send()
    with pipeline.store.write() as session:
        request = StatusRequest(status="muted", service="depot", duration="5m")
        statuses.set_status(session, request.change(FLAW, pipeline.now))
    watch.refresh()
    assert (outcome(in_its_grace), outcome(send(service="yard"))) == ("recovered", "failed")
    assert pipeline.metric("faultside_flaw_muted", service="depot", flaw=FLAW) == 1
    assert pipeline.metric("faultside_runs_total", service="depot", fault_side="harness") == 1
    assert pipeline.metric("faultside_muted_runs_total") == 1
    pipeline.wait(300)
    watch.refresh()
    assert (outcome(send()), pipeline.metric("faultside_flaw_muted")) == ("failed", 0)
    with pipeline.store.read() as session:
        [flaw] = find_flaws(session, Filter())
    assert (flaw.count, flaw.muted_runs) == (4, 1)


def test_the_settings_files_mutes_are_shown_in_the_store_and_only_the_file_lifts_them(pipeline):
    def start(*mutes):
        MuteWatch(pipeline.store, Classifier(Settings(mutes=mutes)), pipeline.metrics, lambda: pipeline.now)
        with pipeline.store.read() as session:
            return [(each.source, each.reason) for each in statuses.history_of(session, FLAW)]

    assert start(Mute(FLAW, "by design")) == start(Mute(FLAW, "by design")) == [("settings", "by design")]
    with pytest.raises(statuses.StatusConflict, match="settings file"), pipeline.store.write() as session:
        statuses.set_status(session, Change(flaw=FLAW, status="open"))
    assert start() == []


@pytest.mark.parametrize(
    ("more", "outcome"),
    [
        ("", "recovered"),
        ('service = "yard"', "failed"),
        ("until = 2020-01-01", "failed"),
        ("until = 2999-01-01T08:00:00+02:00", "recovered"),
    ],
)
def test_the_settings_file_mutes_in_files_too(tmp_path, more, outcome):
    (tmp_path / "s.toml").write_text(f'[[mutes]]\nflaw = "{FLAW}"\nreason = "by design"\n{more}')
    assert load_classifier(tmp_path / "s.toml").verdict(run_of(swallowed())).outcome == outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[mutes]]\nflaw = "6a5f"\nreason = "x"', "mutes.0.flaw should be a whole id"),
        ('[[mutes]]\nflaw = "6a5f4cf9bb"', "mutes.0.reason is missing"),
        ('[[mutes]]\nflaw = "6a5f4cf9bb"\nreason = "x"\nservices = "a"', "did you mean service"),
        ('[[mutes]]\nflaw = "6a5f4cf9bb"\nreason = "x"\nuntil = "friday"', "without quotes"),
        ('[mutes]\nflaw = "6a5f4cf9bb"', r"start each with \[\[mutes"),
    ],
)
def test_a_mistake_in_a_mute_is_named(text, message):
    with pytest.raises(ConfigError, match=message):
        parse_settings(text, [])


def test_a_long_history_is_bounded_and_keeps_what_stands(store, monkeypatch):
    monkeypatch.setattr(statuses, "MAX_HISTORY", 3)
    with store.write() as session:
        statuses.add_change(session, Change(flaw=FLAW, status="muted", service="yard"))
        for status in ("muted", "open") * 4:
            statuses.add_change(session, Change(flaw=FLAW, status=status, service="depot"))
        assert [each.service for each in statuses.history_of(session, FLAW)] == ["yard", *["depot"] * 3]
