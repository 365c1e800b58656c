"""The logs of coding agents and benchmarks, in the forms that their sources write and the fixtures lack."""

import copy
import json

import pytest

from faultside_collector._files.archive import zipfile
from faultside_collector._files.sources import zstd
from faultside_collector._steps import UNRECORDED, CompactionStep
from tests.support.samples import FILES, call, chat, cli, one_run, read, sample, trajectory, verdicts, write

SECRET = "sk-" + "A1b2" * 8
TASK = "Write the next ferry time for pier 4 to /app/next.txt."
QUESTION = "When does the next ferry leave pier 4?"
WROTE, LEAVES = "I wrote 14:20 to /app/next.txt.", "The next ferry leaves pier 4 at 14:20."


def verdict(tmp_path, records):
    (found,) = verdicts(write(tmp_path / "input", records)).values()
    return found


def end(tmp_path, records):
    found = verdict(tmp_path, records)
    return found["outcome"], found["fault_side"]


@pytest.mark.parametrize(
    ("name", "request_text", "tools", "answer"),
    [
        ("codex_rollout/healthy.jsonl", TASK, ["exec_command", "apply_patch"], WROTE),
        ("responses_items/healthy.json", TASK, ["exec_command", "apply_patch"], WROTE),
        ("codex_exec/healthy.txt", None, ["shell", "apply_patch"], WROTE),
        ("gemini_cli/healthy.json", QUESTION, ["next_ferry"], LEAVES),
        ("openhands_events/healthy.json", QUESTION, ["execute_bash"], LEAVES),
        ("swe_agent/healthy.traj", TASK, ["bash", "bash", "submit"], WROTE),
        ("mini_swe_agent/healthy.traj.json", TASK, ["bash", "bash", "bash"], WROTE),
        ("inspect_ai/healthy.eval", QUESTION, ["next_ferry"], LEAVES),
        ("tau2/healthy.json", QUESTION, ["next_ferry"], LEAVES),
        ("chat_mcp_repr/healthy.json", QUESTION, ["next_ferry"], LEAVES),
        ("atif_finish/healthy_text_calls.json", QUESTION, ["execute_bash"], LEAVES),
    ],
)
def test_the_request_the_calls_and_the_answer(tmp_path, name, request_text, tools, answer):
    (run,), problems = read(FILES / name)
    assert (problems, run.root.input.text, [each.name for each in run.calls]) == ([], request_text, tools)
    assert ("14:20" in run.calls[0].result.text, run.answer.text) == (True, answer)
    if not name.endswith(".eval"):
        with_secret = one_run(tmp_path, (FILES / name).read_text().replace("14:20", f" {SECRET} "))
        assert SECRET not in repr(with_secret.steps)


@pytest.mark.parametrize("name", ["openhands_events/failing.json", "mini_swe_agent/failing.traj.json"])
def test_an_exit_code_fails_its_call(name):
    assert read(FILES / name)[0][0].calls[0].failed


@pytest.mark.parametrize(("kept", "outcome"), [(2, "incomplete"), (4, "incomplete"), (5, "ok")])
def test_a_chat_is_over_only_once_the_model_has_answered(tmp_path, kept, outcome):
    assert verdict(tmp_path, [{"messages": chat("a")["messages"][:kept]}])["outcome"] == outcome


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ({"server": "rail", "tool": "book", "arguments": '{"seat": 1}'}, "book"),
        ({"tool_name": "book"}, "relay"),
        ({"name": "nightly", "params": {}}, "relay"),
        ({"tool_name": "book", "params": {}, "every": "day"}, "relay"),
    ],
)
def test_only_a_plain_proxy_is_seen_through(tmp_path, arguments, name):
    run = one_run(tmp_path, [{"messages": [call("relay", arguments)], "tools": [{"name": "relay"}]}])
    assert (run.calls[0].name, run.turns[0].step.tools is None) == (name, name == "book")


def test_calls_written_as_text_count_where_the_harness_answered_them(tmp_path):
    asks = {"role": "assistant", "content": "<function=bash>\n<parameter=command>ls</parameter>\n</function>"}
    for reply, calls in (("EXECUTION RESULT of [bash]:\na.txt", 1), ("Why did nothing happen?", 0)):
        assert len(one_run(tmp_path, [[asks, {"role": "user", "content": reply}]]).calls) == calls


def test_atif_documents_that_share_a_session(tmp_path):
    later = trajectory("a", trajectory_id="later")
    later["steps"][1]["is_copied_context"] = True
    runs, _ = read(write(tmp_path / "runs", [trajectory("a"), later, later]))
    assert [(run.id, len(run.turns), len(run.calls)) for run in runs] == [("a", 2, 1), ("a#2", 1, 0)]


def event(kind, **payload):
    return {"timestamp": "2026-01-01T10:01:00Z", "type": "event_msg", "payload": {"type": kind, **payload}}


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (event("task_complete", last_agent_message=None), ("incomplete", None)),
        (event("turn_aborted", reason="interrupted"), ("interrupted", None)),
        (event("task_complete", error={"message": "stream disconnected before completion"}), ("failed", "environment")),
    ],
)
def test_how_a_codex_rollout_ends(tmp_path, last, expected):
    assert end(tmp_path, [*sample("codex_rollout/healthy.jsonl")[:10], last]) == expected


def test_a_codex_rollout_with_a_fork_tokens_and_a_compaction(tmp_path):
    meta, *lines = sample("codex_rollout/healthy.jsonl")
    tokens = {"input_tokens": 70, "output_tokens": 5}
    count = event("token_count", info={"last_token_usage": tokens, "total_token_usage": tokens})
    snapshot = {"type": "response_item", "payload": {"type": "ghost_snapshot", "ghost_commit": {}}}
    lines[9:9] = [count, snapshot, {"type": "compacted", "payload": {"message": ""}}]
    records = [meta, meta | {"payload": {"id": "parent"}}, *lines, count]
    run = one_run(tmp_path, records)
    assert (run.id, len(run.of(CompactionStep))) == (meta["payload"]["id"], 1)
    assert [turn.step.usage and turn.step.usage.input_tokens for turn in run.turns] == [70, None, None]
    assert end(tmp_path, records) == ("ok", None)


def test_a_codex_turn_that_started_must_end(tmp_path):
    meta, *lines = sample("codex_rollout/healthy.jsonl")
    records = [meta, event("task_started"), *lines]
    assert end(tmp_path, records) == ("incomplete", None)
    assert end(tmp_path, [*records, meta | {"timestamp": "2026-01-02"}, event("task_complete")]) == ("ok", None)


@pytest.mark.parametrize("name", ["codex_exec/healthy.txt", "openhands_events/healthy.json"])
def test_an_exit_code_of_zero_as_text(tmp_path, name):
    text = (FILES / name).read_text()
    assert '"exit_code": 0' in text
    assert not one_run(tmp_path, text.replace('"exit_code": 0', '"exit_code": "0"')).calls[0].failed


def test_an_early_codex_rollout_compressed(tmp_path):
    items = [line["payload"] for line in sample("codex_rollout/healthy.jsonl") if line["type"] == "response_item"]
    lines = [{"id": "early", "timestamp": "2025-08-01", "instructions": None}, {"record_type": "state"}, *items]
    run = one_run(tmp_path, zstd.compress("\n".join(map(json.dumps, lines)).encode()))
    assert (run.id, run.answer.text) == ("early", WROTE)


def test_codex_exec_says_what_it_did_not_record(tmp_path):
    text = (FILES / "codex_exec/healthy.txt").read_text()
    patch = one_run(tmp_path, text).calls[1]
    assert (patch.arguments.fidelity, patch.result.fidelity) == ("preview", "absent")
    assert end(tmp_path, text.rpartition('{"type": "turn.completed"')[0]) == ("incomplete", None)
    assert (
        end(tmp_path, text.replace('started"}\n', 'started"}\n{"type": "error", "message": "1/5"}\nretry\n'))[0] == "ok"
    )


def test_a_gemini_session_as_lines(tmp_path):
    (session,) = sample("gemini_cli/healthy.json")
    asked, _, calls, answer = session.pop("messages")
    repeated = {"id": "r", "type": "user", "timestamp": calls["timestamp"], "content": calls["toolCalls"][0]["result"]}
    taken_back = [asked | {"id": "x", "content": "Never mind."}, {"$rewindTo": "x"}]
    lines = [session, asked, calls | {"toolCalls": []}, calls, {"$set": {"summary": ""}}, repeated, *taken_back, answer]
    run = one_run(tmp_path, lines)
    assert [[message.role for message in turn.fresh] for turn in run.turns] == [["user"], ["tool"]]
    failure = asked | {"id": "e", "type": "error", "content": "[API Error: got status: 503 Service Unavailable]"}
    assert end(tmp_path, [session, asked, failure]) == ("failed", "environment")


def test_what_gemini_cli_writes_into_a_session_by_itself(tmp_path):
    (session,) = sample("gemini_cli/healthy.json")
    asked, _, calls, answer = session.pop("messages")
    context = asked | {"id": "c", "content": [{"text": "<session_context>\nToday is Monday."}]}
    nudge = asked | {"id": "n", "content": "System: Potential loop detected."}
    patch = {"$patch": {"updates": [{"id": calls["id"], "content": []}], "removeIds": ["n"]}}
    run = one_run(tmp_path, [session, context, asked, calls, nudge, patch, answer])
    assert (run.root.input.text, [message.role for message in run.turns[1].fresh]) == (asked["content"], ["tool"])
    broke_off = answer | {"content": [{"text": "[The previous response was interrupted before it completed.]"}]}
    assert end(tmp_path, [session, asked, calls, broke_off]) == ("incomplete", None)


@pytest.mark.parametrize(
    ("result", "cause"),
    [("unsupported call: ls", "unknown_tool"), ("failed to parse function arguments: missing field", "arguments")],
)
def test_a_call_that_codex_would_not_run(tmp_path, result, cause):
    lines = sample("codex_rollout/healthy.jsonl")
    next(line["payload"] for line in lines if "output" in line["payload"])["output"] = result
    assert one_run(tmp_path, lines).calls[0].error.cause == cause


def test_an_openhands_action_from_an_unknown_source_is_refused(tmp_path):
    events = [event | {"source": "robot"} for event in sample("openhands_events/healthy.json")[0]]
    assert "the source 'robot'" in read(write(tmp_path / "events", events))[1][0].cause


def test_a_gemini_stream(tmp_path):
    pieces = [{"type": "message", "role": "assistant", "content": part, "delta": True} for part in ("At 14", ":20.")]
    events = [
        {"type": "init", "session_id": "s", "model": "demo-1"},
        {"type": "message", "role": "user", "content": QUESTION},
        {"type": "tool_use", "tool_name": "next_ferry", "tool_id": "1", "parameters": {}},
        {"type": "tool_result", "tool_id": "1", "status": "success", "output": "Read 1 line"},
        *pieces,
    ]
    run = one_run(tmp_path, [*events, {"type": "result", "status": "success"}])
    assert (run.answer.text, run.calls[0].result.fidelity) == ("At 14:20.", "preview")
    assert end(tmp_path, events) == ("incomplete", None)
    stopped = [
        {"type": "error", "message": "Loop detected, stopping execution"},
        {"type": "result", "status": "success"},
    ]
    assert end(tmp_path, [*events[:4], *stopped])[0] == "failed"


def test_openhands_events_out_of_order_or_alone(tmp_path):
    events = sample("openhands_events/healthy.json")[0]
    assert one_run(tmp_path, events[::-1]).answer.text == LEAVES
    assert "cat events/*.json" in read(write(tmp_path / "4.json", events[4:5]))[1][0].cause


def test_the_calls_of_one_openhands_reply_are_one_turn(tmp_path):
    events = sample("openhands_events/healthy.json")[0]
    second = json.loads(json.dumps(events[4:6]).replace("call_1", "call_9"))
    events[6:6] = [second[0] | {"id": 7}, second[1] | {"id": 8, "cause": 7}]
    events[-1]["id"] = 9
    assert [len(turn.calls) for turn in one_run(tmp_path, events).turns] == [2, 0]


def test_an_openhands_result_names_its_limit(tmp_path):
    error = "RuntimeError: Agent reached maximum iteration. Current iteration: 2, max iteration: 2"
    result = {"instance_id": "ferry-1", "history": sample("openhands_events/step_cap.json")[0], "error": error}
    run = one_run(tmp_path, [result])
    assert (run.id, run.root.limit_hit) == ("ferry-1", True)


def test_the_events_of_the_openhands_sdk(tmp_path):
    def action(name, arguments):
        asked = {"id": name, "name": name, "arguments": json.dumps(arguments)}
        return {"kind": "ActionEvent", "tool_name": name, "tool_call_id": name, "tool_call": asked, "thought": []}

    def seen(name, **observation):
        return {"kind": "ObservationEvent", "tool_name": name, "tool_call_id": name, "observation": observation}

    events = [
        {"kind": "SystemPromptEvent", "system_prompt": {"type": "text", "text": "Be brief."}},
        {"kind": "MessageEvent", "llm_message": {"role": "user", "content": [{"type": "text", "text": QUESTION}]}},
        action("terminal", {"command": "cat times"}),
        seen("terminal", content=[{"type": "text", "text": "No such file"}], exit_code=1),
        action("finish", {"message": "There is no timetable."}),
        seen("finish"),
    ]
    about = {"source": "agent", "timestamp": "2026-01-01T10:00:00"}
    run = one_run(tmp_path, [each | about | {"id": str(place)} for place, each in enumerate(events)])
    assert [(each.name, each.result.text, each.failed) for each in run.calls] == [("terminal", "No such file", True)]
    assert (run.root.input.text, run.answer.text) == (QUESTION, "There is no timetable.")


def test_swe_agent_without_function_calls_and_with_a_demonstration(tmp_path):
    (record,) = sample("swe_agent/healthy.traj")
    for message in record["history"]:
        message.pop("tool_calls", None)
        message["role"] = "user" if message.pop("tool_call_ids", None) else message["role"]
    record["history"].insert(1, {"role": "user", "content": "An example.", "is_demo": True})
    run = one_run(tmp_path, [record])
    assert (run.root.input.text, [each.name for each in run.calls]) == (TASK, ["bash", "bash", "submit"])


@pytest.mark.parametrize(
    ("status", "notice", "mode"),
    [
        ("submitted (exit_cost)", "Exit due to cost limit", "lifecycle.premature_limit"),
        ("exit_context", "Exit due to context window", "context.overflow"),
    ],
)
def test_swe_agents_notice_is_not_the_models_answer(tmp_path, status, notice, mode):
    (record,) = sample("swe_agent/healthy.traj")
    record["history"][-2:] = [{"role": "assistant", "content": notice, "action": ""}, {"role": "user", "content": ""}]
    record["info"]["exit_status"] = status
    assert verdict(tmp_path, [record])["root_cause"]["mode"] == mode


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("LimitsExceeded", ("failed", "harness")),
        ("RateLimitError", ("failed", "environment")),
        ("", ("incomplete", None)),
    ],
)
def test_how_the_second_mini_swe_agent_ends(tmp_path, status, expected):
    messages = [
        {"role": "system", "content": "Use bash."},
        {"role": "user", "content": TASK},
        call("bash", {"command": "ls"}) | {"extra": {"actions": [{"command": "ls", "tool_call_id": "call_1"}]}},
        {"role": "tool", "tool_call_id": "call_1", "content": "a.txt", "extra": {"returncode": 0}},
        *([{"role": "exit", "content": status, "extra": {"exit_status": status}}] if status else []),
    ]
    record = {"info": {"exit_status": status}, "messages": messages, "trajectory_format": "mini-swe-agent-1.1"}
    assert end(tmp_path, [record]) == expected


def test_an_inspect_archive_with_zstd_epochs_and_attachments(tmp_path):
    (log,) = sample("inspect_ai/healthy.json")
    (first,) = log.pop("samples")
    del first["uuid"]
    first["attachments"]["a1"], first["messages"][0]["content"] = QUESTION, "attachment://a1"
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("_journal/start.json", json.dumps(log))
        archive.writestr("samples/0_epoch_1.json", "{")
        for epoch in (1, 2):
            archive.writestr(f"samples/1_epoch_{epoch}.json", json.dumps(first | {"epoch": epoch}))
    runs, (problem,) = read(tmp_path / "log.eval")
    assert [(run.id, run.root.input.text) for run in runs] == [("ferry/1/1", QUESTION), ("ferry/1/2", QUESTION)]
    assert problem.cause.startswith("samples/0_epoch_1.json: not valid JSON")


def test_an_inspect_sample_that_a_tool_or_a_limit_ended(tmp_path):
    (log,) = sample("inspect_ai/healthy.json")
    stopped = log["samples"][0]
    del stopped["messages"][3:]
    stopped["limit"] = {"type": "message", "limit": 3}
    assert one_run(tmp_path, [log]).root.limit_hit
    del stopped["messages"][2:], stopped["limit"]
    stopped["error"] = {"message": "KeyError('pier')", "traceback": "File \"tools.py\", line 9\nKeyError: 'pier'"}
    (crashed,) = one_run(tmp_path, [log]).calls
    assert (crashed.error.type, crashed.error.returned, crashed.result) == ("KeyError", False, UNRECORDED)


def test_the_simulated_users_own_calls_are_not_the_agents(tmp_path):
    (results,) = sample("tau2/healthy.json")
    messages = results["simulations"][0]["messages"]
    own = json.loads(json.dumps(messages[2:4]).replace('"assistant"', '"user"').replace("call_1", "call_2"))
    messages[5:5] = own
    run = one_run(tmp_path, [results])
    assert (len(run.calls), run.turns[0].fresh[0].text) == (1, "You answer questions about ferries.")


def tau2(model, rewards):
    (results,) = sample("tau2/healthy.json")
    results["info"]["agent_info"]["llm"] = model
    results["simulations"] = [
        results["simulations"][0]
        | {"id": f"{model}{rewards}{task}", "task_id": task, "reward_info": {"reward": reward}}
        for task, reward in enumerate(rewards)
    ]
    return [results]


@pytest.mark.parametrize(
    ("name", "graded"),
    [
        ("tau2/healthy.json", lambda record, score: record["simulations"][0].update(reward_info={"reward": score})),
        ("inspect_ai/healthy.json", lambda record, score: record["samples"][0].update(scores={"s": {"value": score}})),
        ("mini_swe_agent/healthy.traj.json", lambda record, score: record.update(resolved=bool(score))),
    ],
)
def test_a_benchmarks_verdict_is_a_label_and_never_evidence(tmp_path, name, graded):
    found = []
    for score in (0, 1):
        (record,) = copy.deepcopy(sample(name))
        graded(record, score)
        found.append(verdict(tmp_path, [record]))
        assert json.loads(cli("eval", "--json", tmp_path / "input").stdout)["failed_runs"] == 1 - score
    assert found[0] == found[1]


@pytest.mark.parametrize(("second", "variants"), [("b", ["a", "b"]), ("a", ["new.json", "old.json"])])
def test_compare_takes_a_benchmarks_files(tmp_path, second, variants):
    old, new = write(tmp_path / "old.json", tau2("a", [0, 0, 1])), write(tmp_path / "new.json", tau2(second, [1, 1, 1]))
    result = cli("compare", old, new)
    assert (result.exit_code, "33.3%" in result.stdout, "100%" in result.stdout) == (0, True, True)
    assert all(f"\n  {variant} " in result.stdout for variant in variants)


def test_a_benchmarks_verdicts_do_not_hide_a_faulty_labels_file(tmp_path):
    results = write(tmp_path / "results.json", tau2("a", [0, 1]))
    assert cli("eval", results, "--labels", results).exit_code == 0
    faulty = cli("eval", results, "--labels", write(tmp_path / "labels.csv", "run_id,failed\na,perhaps\n"))
    assert (faulty.exit_code, "'perhaps'" in faulty.stderr) == (2, True)
    assert "--labels" in cli("eval", write(tmp_path / "chat.json", [chat("a")])).stderr
