import json
import socket
from typing import get_args

import pytest

import faultside
from faultside_classifier._core.detector import Need
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._doctor.evidence import CHANGES, KINDS
from faultside_collector._otlp import encode_json
from tests.support.samples import RECORDED, booker, chat, cli, otlp, protobuf, recorded, write
from tests.support.server import ServerProcess
from tests.support.traces import span


def report(*args, env=None):
    result = cli("doctor", "--json", *args, env=env)
    assert result.exit_code == 0, result.stderr
    (service,) = json.loads(result.stdout)["services"]
    return service


def examine(tmp_path, *programs, **options):
    return report(write(tmp_path / "runs", otlp(recorded(*programs, **options))))


def sights(service):
    return {mode["mode"]: mode["sight"] for mode in service["modes"]}


def checks(service):
    return {check["id"]: check["result"] for each in service["readiness"] for check in each["checks"]}


def grades(service):
    return {each["name"]: each["grade"] for each in service["readiness"]}


def plain():
    booker("Book train 512.")


@faultside.agent(name="booker")
def careful(*, approved=True, versioned=True, forgetful=False, verified=True):
    rule = "Never cancel a seat without asking."
    faultside.constraint(rule, forbidden_tools=["cancel"])
    with faultside.memory_write(store="notes") as note:
        note.record(key="seat", input="14C", **({"revision": 1} if versioned else {}))
    faultside.compaction(lambda history: history[-1:] if forgetful else history[:1], name="trim")([rule, "small talk"])
    faultside.retrieval(lambda query: [], name="fares")("train 512")
    faultside.approval("pay", granted=approved)
    faultside.tool(lambda cents: "paid", name="pay", irreversible=True)(900)
    with faultside.handoff(to="booker-2") as handoff:
        handoff.record(input=f"Book train 512. {rule}", output=delegate(f"Book train 512. {rule}"))
    if verified:
        faultside.verifier(lambda answer: True, name="seat_is_held")("14C")
    faultside.outcome(True)
    return "14C"


@faultside.agent(name="booker-2")
def delegate(request):
    answer = booker.__wrapped__(request)
    faultside.verifier(lambda answer: True, name="names_a_seat")(answer)
    return answer


def test_every_need_can_be_seen_and_supplied():
    assert set(KINDS) == set(get_args(Need)) == {need for change in CHANGES for need in change.gives}


def test_mode_by_mode(tmp_path):
    service = report(write(tmp_path / "runs", [chat("a")]))
    seen = sights(service)
    assert list(seen) == list(MODES)
    assert seen["tool.tool_feedback_neglect"] == "visible"
    assert seen["tool.mistranslation"] == "partly"
    assert seen["tool.unroutable"] == seen["memory.lost_update"] == "blind"
    # A transcript has one copy of each message, so nothing can be seen to go missing between two.
    assert seen["context.input_loss"] == seen["lifecycle.answer_loss"] == seen["tool.duplicate_execution"] == "blind"
    assert seen["owner.value_misalignment"] == "judge_only"
    assert next(mode["lacks"] for mode in service["modes"] if mode["mode"] == "tool.unroutable") == ["tool_list"]


def test_with_content_off_the_best_change_is_to_turn_it_on_and_it_keeps_its_promise(tmp_path):
    before, after = examine(tmp_path, plain, capture_content=False), examine(tmp_path, plain)
    best = before["changes"][0]
    assert best["id"] == "capture_content"
    unlocked = [mode for mode, sight in sights(before).items() if sight == "blind" != sights(after)[mode]]
    assert best["unlocks"] == unlocked != []
    assert "capture_content" not in [change["id"] for change in after["changes"]]


@pytest.mark.parametrize(
    ("stack", "lacks"),
    [
        ("vercel7", []),
        ("autogen", ["requests", "answers", "tool_values"]),
        ("otelv2", ["requests", "answers", "tool_spans", "tool_values"]),
    ],
)
def test_which_sides_of_the_edges_a_stack_records(stack, lacks):
    sides = ("prompts", "requests", "answers", "tool_spans", "tool_values")
    service = report(*(RECORDED / "stacks").glob(f"{stack}.*"))
    assert [each["kind"] for each in service["evidence"] if each["kind"] in sides and not each["runs"]] == lacks
    assert sights(service)["lifecycle.answer_loss"] == ("blind" if lacks else "visible")


def test_content_in_an_unknown_form_is_told_from_content_that_is_off(tmp_path):
    chat_span = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": '{"turns": ["Where is my crate?"]}'}
    runs = write(tmp_path / "runs", [encode_json([span("1" * 16, attributes=chat_span)])])
    service = report(runs)
    assert service["evidence"][0] == {"kind": "content", "runs": 0, "lacking": 1, "unread": 1}
    assert (sights(service)["owner.satisficing"], service["changes"][0]["id"]) == ("blind", "read_content")
    assert "Recorded in a form that cannot be read: message content (1 run)" in cli("doctor", runs).stdout


def test_a_part_that_the_agent_may_not_have_is_not_the_first_advice(tmp_path):
    changes = examine(tmp_path, plain)["changes"]
    memory = next(change for change in changes if change["id"] == "decorate_memory")
    assert len(memory["unlocks"]) > len(changes[0]["unlocks"])
    assert (changes[0]["condition"], memory["condition"]) == (None, "If the agent has a memory")


def test_the_sdks_evidence_is_recognised(tmp_path):
    assert [mode for mode, sight in sights(examine(tmp_path, careful)).items() if sight == "blind"] == [
        "grader.evaluation_awareness"
    ]


def test_services_are_examined_apart_under_their_own_settings(tmp_path):
    runs = write(tmp_path / "runs", [chat("a", service="a"), chat("b", service="b")])
    settings = write(tmp_path / "s.toml", '[services.a]\ndisable = ["tool.crash"]')
    found = json.loads(cli("doctor", "--json", "--settings", settings, runs).stdout)["services"]
    assert {each["service"]: sights(each)["tool.crash"] for each in found} == {"a": "disabled", "b": "visible"}
    assert report("--service", "b", runs)["service"] == "b"
    assert cli("doctor", "--service", "c", runs).exit_code == 2


def test_a_careful_agent_is_ready(tmp_path):
    assert set(checks(examine(tmp_path, careful)).values()) == {"pass"}


@pytest.mark.parametrize(
    ("lapse", "check", "grade"),
    [
        ({"approved": False}, "irreversible_actions_approved", "governed"),
        ({"verified": False}, "outputs_verified", "governed"),
        ({"versioned": False}, "memory_versioned", "stateful"),
        ({"forgetful": True}, "constraints_survive", "stateful"),
    ],
)
def test_one_lapse_fails_one_check(tmp_path, lapse, check, grade):
    service = examine(tmp_path, careful, lambda: careful(**lapse))
    assert [name for name, result in checks(service).items() if result != "pass"] == [check]
    assert [name for name, result in grades(service).items() if result != "pass"] == [grade]


def test_absence_fails_only_where_it_could_have_been_recorded(tmp_path):
    transcript, decorated = report(write(tmp_path / "chat", [chat("a")])), examine(tmp_path, plain)
    assert grades(transcript) == {
        "executable": "unseen",
        "inspectable": "partly_seen",
        "stateful": "unseen",
        "governed": "unseen",
    }
    assert (checks(decorated)["outcomes_checked"], checks(decorated)["memory_versioned"]) == ("fail", "unseen")


def test_runs_with_no_end_are_not_inspectable(tmp_path):
    service = report(write(tmp_path / "runs", otlp(recorded(plain)[:-1])))
    assert checks(service)["runs_whole"] == "fail"
    assert [(gap["kind"], gap["runs"]) for gap in service["gaps"]] == [("no_root", 1)]


def test_the_report_in_a_terminal(tmp_path):
    runs = write(tmp_path / "runs", [chat("a")])
    shown = " ".join(cli("doctor", runs).stdout.split())
    assert "tool.unroutable not visible needs the list of tools offered" in shown
    assert "Governed: cannot be seen" in shown
    assert f"The one change that would show most {report(runs)['changes'][0]['how']} Unlocks" in shown


def test_a_server_gives_the_same_report_as_its_spans(tmp_path):
    token = {"FAULTSIDE_READ_TOKEN": "0123456789abcdef"}
    spans = recorded(careful, lambda: careful(approved=False))
    with ServerProcess(tmp_path / "data", "--grace", 0.1, env=token) as server:
        assert "no closed runs" in cli("doctor", "--url", server.url, env=token).stderr
        server.post(protobuf(spans)).raise_for_status()
        server.http.headers["Authorization"] = f"Bearer {token['FAULTSIDE_READ_TOKEN']}"
        for trace_id in {each.context.trace_id for each in spans}:
            server.wait_for_verdict(f"{trace_id:032x}")
        assert report("--url", server.url, env=token) == report(write(tmp_path / "runs", otlp(spans)))
        assert report("--data", server.data) == report("--url", server.url, env=token)

        refused = cli("doctor", "--url", server.url)
        assert refused.exit_code == 2
        assert "needs its read token in FAULTSIDE_READ_TOKEN" in refused.stderr
        assert "answered 404" in cli("doctor", "--url", f"{server.url}/elsewhere", env=token).stderr


def test_a_server_that_is_not_there():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = cli("doctor", "--url", f"me:hunter2@127.0.0.1:{unused.getsockname()[1]}")
    assert result.exit_code == 2
    assert "cannot reach http://127.0.0.1:" in result.stderr


def test_it_takes_files_or_a_url():
    assert "give trace files or --url, not both" in cli("doctor", "runs", "--url", "127.0.0.1:1").stderr
