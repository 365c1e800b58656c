"""What each transcript format becomes."""

import json

import pytest
from anthropic.types import Message as AnthropicMessage
from openai.types.chat import ChatCompletion

from faultside_collector._steps import UNRECORDED, CompactionStep, Status
from tests.support.samples import (
    call,
    chat,
    cli,
    one_run,
    read,
    result,
    said,
    session,
    text,
    trajectory,
    use,
    verdicts,
    write,
)

SECRET = "sk-" + "A1b2" * 8


def calls(run):
    return [(each.name, json.loads(each.arguments.text), each.result.text, each.failed) for each in run.calls]


def gaps(run):
    return {gap.kind for gap in run.gaps}


def test_openai_chat(tmp_path):
    run = one_run(tmp_path, [chat("a", declined=True, service="rail", metadata={"task": 7, "variant": "v2"})])
    assert (run.id, run.service, run.root.task, run.root.variant) == ("a", "rail", "7", "v2")
    assert run.root.input.text == "Book a seat on train 512 to Zürich."
    assert run.answer.text == "Your seat has been booked successfully."
    assert calls(run) == [("book_seat", {"train": "512"}, "Error: the card was declined", True)]
    assert [turn.step.message_index for turn in run.turns] == [2, 4]
    assert [[message.index for message in turn.fresh] for turn in run.turns] == [[0, 1], [3]]
    assert gaps(run) == {"no_tool_list"}


def test_a_finding_points_at_a_message(tmp_path):
    verdict = verdicts(write(tmp_path / "runs", [chat("a", declined=True)]))["a"]
    assert (verdict["outcome"], verdict["fault_side"], verdict["started_at"]) == ("failed", "model", None)
    assert (verdict["root_cause"]["message_index"], verdict["root_cause"]["span_id"]) == (4, None)


def test_anthropic_chat(tmp_path):
    reply = AnthropicMessage(
        id="msg_1",
        type="message",
        role="assistant",
        model="claude",
        stop_reason="max_tokens",
        content=[{"type": "thinking", "thinking": "One failed.", "signature": "s"}, text("Bern is sunny and")],
        usage={"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5},
    )
    failure = result("t2", [text("no such city")], is_error=True)
    messages = [
        {"role": "user", "content": [text("Weather here and in Bern?"), {"type": "image", "source": {"data": "AA"}}]},
        {"role": "assistant", "content": [use("weather", {"city": "Bern"}, "t1"), use("weather", {"city": "?"}, "t2")]},
        {"role": "user", "content": [failure, result("t1", "sunny")]},
        reply.model_dump(),
    ]
    tools = [{"name": "weather", "input_schema": {"type": "object"}}]
    run = one_run(tmp_path, [{"system": [text("Be brief.")], "messages": messages, "tools": tools}])
    assert calls(run) == [
        ("weather", {"city": "Bern"}, "sunny", False),
        ("weather", {"city": "?"}, "no such city", True),
    ]
    first, last = (turn.step for turn in run.turns)
    assert [message.text for message in first.messages] == ["Be brief.", "Weather here and in Bern?\n[image]"]
    assert [message.role for message in last.messages] == ["tool", "tool"]
    assert first.tools == {"weather": {"type": "object"}}
    assert (last.message_index, last.finish_reason, last.reply.reasoning) == (3, "length", "One failed.")
    assert (last.usage.input_tokens, last.usage.cached_tokens) == (100, 90)


@pytest.mark.parametrize(
    ("content", "answer"), [([], ""), (None, ""), (["Noon."], "Noon."), ([{"type": "novel"}, text("Noon.")], "Noon.")]
)
def test_the_text_of_a_reply(tmp_path, content, answer):
    messages = [{"role": "user", "content": "Time?"}, {"role": "assistant", "content": content}]
    assert one_run(tmp_path, [messages]).answer.text == answer


@pytest.mark.parametrize("content", [[], [1, 2], [{"type": "seat", "number": 14}], {"ok": True}])
def test_a_tools_own_data_is_kept_as_json(tmp_path, content):
    record = chat("a")
    record["messages"][3]["content"] = content
    assert json.loads(one_run(tmp_path, [record]).calls[0].result.text) == content


def test_a_tool_that_the_provider_ran(tmp_path):
    search = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tide"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [{"type": "page", "title": "At 6"}]}
    messages = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": [search, found, text("At 6.")]}]
    run = one_run(tmp_path, [{"messages": messages}])
    (hosted,) = run.turns[0].step.reply.hosted
    assert (run.turns[0].calls, hosted.request.name, "At 6" in hosted.result.text) == ([], "web_search", True)
    assert run.answer.text == "At 6."


def test_a_request_logged_with_its_response(tmp_path):
    response = ChatCompletion(
        id="c",
        created=0,
        model="gpt",
        object="chat.completion",
        choices=[{"index": 0, "finish_reason": "length", "message": {"role": "assistant", "content": "It is"}}],
        usage={"prompt_tokens": 8, "completion_tokens": 2, "total_tokens": 10},
    )
    record = {"model": "gpt", "messages": [{"role": "user", "content": "Time?"}], "response": response.model_dump()}
    (turn,) = one_run(tmp_path, [record]).turns
    assert (turn.step.reply.text, turn.step.finish_reason, turn.step.usage.output_tokens) == ("It is", "length", 2)


def test_the_older_function_calls_and_responses_items(tmp_path):
    question, answer = {"role": "user", "content": "Time?"}, {"role": "assistant", "content": "Noon."}
    older = [
        {"role": "assistant", "function_call": {"name": "clock", "arguments": "{}"}},
        {"role": "function", "name": "clock", "content": "12:00"},
    ]
    items = [
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Ask the clock."}]},
        {"type": "function_call", "call_id": "c", "name": "clock", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "12:00"},
    ]
    for middle in (older, items):
        run = one_run(tmp_path, [[question, *middle, answer]])
        assert calls(run) == [("clock", {}, "12:00", False)]
        assert len(run.turns) == 2


def test_call_ids_that_come_round_again(tmp_path):
    messages = [{"role": "user", "content": "Go."}]
    for page in (1, 2):
        messages += [call("fetch", {"page": page}), {"role": "tool", "tool_call_id": "call_1", "content": f"p{page}"}]
    run = one_run(tmp_path, [messages])
    assert calls(run) == [("fetch", {"page": 1}, "p1", False), ("fetch", {"page": 2}, "p2", False)]
    assert [each.execution.input.text for each in run.calls] == ['{"page": 1}', '{"page": 2}']


def test_named_speakers_are_agents(tmp_path):
    messages = [{"role": "assistant", "name": name, "content": "Noted."} for name in ("planner", "coder", "planner")]
    run = one_run(tmp_path, [messages])
    assert [turn.agent.name for turn in run.turns] == ["planner", "coder", "planner"]
    assert "no_prompt" in gaps(run)


def test_the_users_last_word_is_kept(tmp_path):
    record = chat("a")
    record["messages"].append({"role": "user", "content": "That is the wrong train."})
    last = one_run(tmp_path, [record]).turns[-1].step
    assert (last.reply, last.messages[0].text) == (None, "That is the wrong train.")


def test_a_transcript_that_stops_on_a_call_is_incomplete(tmp_path):
    record = {"id": "a", "messages": chat("a")["messages"][:3]}
    assert verdicts(write(tmp_path / "runs", [record]))["a"]["outcome"] == "incomplete"


def test_run_ids(tmp_path):
    path = write(tmp_path / "runs", [chat(7), chat(None, session_id="s"), chat(None), [chat(None), chat(None)]])
    assert [run.id for run in read(path)[0]] == ["7", "s", f"{path}:3", f"{path}:4", f"{path}:4.2"]


def test_bare_messages(tmp_path):
    messages = chat(None)["messages"]
    for content, count in ((messages, 1), (json.dumps(messages, indent=1), 1), ([messages, messages], 2)):
        runs, problems = read(write(tmp_path / "runs", content))
        assert ([len(run.turns) for run in runs], problems) == ([2] * count, [])


@pytest.mark.parametrize("flags", [["--json"], []])
def test_secrets_are_not_quoted(tmp_path, flags):
    content = json.dumps(chat("a", declined=True)).replace("the card was declined", f"the key {SECRET} was declined")
    output = cli("classify", *flags, write(tmp_path / "runs", content)).stdout
    assert "[REDACTED]" in output
    assert SECRET not in output


def test_claude_code(tmp_path):
    partial = {"type": "stream_event", "session_id": "a", "event": {}}
    run = one_run(tmp_path, [partial, *session("a", total_cost_usd=0.5)])
    assert (run.id, run.service, run.root.version) == ("a", "claude-code", "2.0.1")
    assert [turn.step.reply.text for turn in run.turns] == ["Looking.", "There are two files."]
    assert calls(run) == [("Bash", {"command": "ls"}, "a.txt\nb.txt", False)]
    assert set(run.turns[0].step.tools) == {"Bash", "Task", "Agent"}
    assert sum(turn.step.usage.cost_usd for turn in run.turns) == 0.5
    assert gaps(run) == {"no_prompt"}


@pytest.mark.parametrize(
    ("records", "outcome"),
    [
        (session("a"), "ok"),
        (session("a")[:4], "incomplete"),
        (session("a")[:1], "incomplete"),
        (session("a", subtype="error_max_turns", result=None), "failed"),
        (session("a", subtype="error_during_execution", result=None, errors=["it broke"]), "failed"),
        (session("a", is_error=True, result="Credit balance is too low"), "failed"),
        (session("a", subtype="error_during_execution", terminal_reason="aborted_tools"), "interrupted"),
        ([*session("a")[:4], said("a", "user", "[Request interrupted by user]")], "interrupted"),
        ([*session("a"), said("a", "assistant", [use("Bash", {}, "t2")], reply_id="m3")], "incomplete"),
    ],
)
def test_how_a_session_ends(tmp_path, records, outcome):
    assert verdicts(write(tmp_path / "runs", records))["a"]["outcome"] == outcome


def test_a_turn_limit_is_a_limit(tmp_path):
    assert one_run(tmp_path, session("a", subtype="error_max_turns")).root.limit_hit


@pytest.mark.parametrize(
    ("words", "facts", "code"),
    [
        ('API Error: 529 {"type": "overloaded_error"}', {}, 529),
        ("Invalid API key", {"error": "authentication_failed"}, 401),
        ("Prompt is too long", {"error": "invalid_request", "api_error_status": 400}, 400),
    ],
)
def test_an_api_error_is_not_the_models_answer(tmp_path, words, facts, code):
    notice = said("a", "assistant", [text(words)], model="<synthetic>") | facts
    step = one_run(tmp_path, [*session("a")[:4], notice]).turns[-1].step
    assert (step.status, step.error.code, step.reply) == (Status.ERROR, code, None)


def test_a_tool_that_worked_was_offered(tmp_path):
    later = [use("mcp__late", {}, "t2"), use("Invented", {}, "t3")]
    results = [result("t2", "done"), result("t3", "No such tool", is_error=True)]
    records = [*session("a")[:4], said("a", "assistant", later, reply_id="m3"), said("a", "user", results)]
    assert {"mcp__late", "Invented"} & set(one_run(tmp_path, records).turns[0].step.tools) == {"mcp__late"}


def test_a_stream_has_a_duration_if_its_replies_are_dated(tmp_path):
    def dated(*kinds):
        times = ({"timestamp": f"2026-03-01T10:00:0{second}Z"} for second in range(9))
        return [
            record | time if record["type"] in kinds else record
            for record, time in zip(session("a"), times, strict=False)
        ]

    assert verdicts(write(tmp_path / "runs", dated("user", "assistant")))["a"]["duration_s"] == pytest.approx(3)
    assert verdicts(write(tmp_path / "runs", dated("user")))["a"]["duration_s"] is None


def test_a_compaction(tmp_path):
    boundary = {"type": "system", "subtype": "compact_boundary", "compact_metadata": {"pre_tokens": 9000}}
    records = session("a")
    records.insert(4, boundary | {"session_id": "a"})
    assert [step.size_before for step in one_run(tmp_path, records).of(CompactionStep)] == [9000]
    assert verdicts(tmp_path / "input")["a"]["outcome"] == "ok"


def delegation():
    task = use("Task", {"prompt": "Count the files.", "subagent_type": "Explore"}, "t1")
    return [
        said("a", "assistant", [task], reply_id="m1"),
        said("a", "user", [text("Count the files.")], parent="t1"),
        said("a", "assistant", [use("Bash", {"command": "ls"}, "t2")], reply_id="m2", parent="t1"),
        said("a", "user", [result("t2", "a.txt")], parent="t1"),
        said("a", "user", [result("t1", [text("There is one file.")])]),
        said("a", "assistant", [text("There is one file.")], reply_id="m3"),
    ]


def assert_delegated(run, name):
    outer, inner = run.calls
    assert outer.delegate.name == name
    assert inner.agent is outer.delegate
    assert outer.delegate.step.parent_id == outer.execution.id
    assert run.answer.text == "There is one file."


def test_a_sub_agent(tmp_path):
    assert_delegated(one_run(tmp_path, [*delegation(), session("a", result="There is one file.")[-1]]), "Explore")
    assert verdicts(tmp_path / "input")["a"]["outcome"] == "ok"


def test_a_background_sub_agent_whose_prompt_is_not_in_the_stream(tmp_path):
    start, _, looks, sees, _, answer = delegation()
    records = [start, said("a", "user", [result("t1", "Started.")]), looks, sees, answer]
    assert_delegated(one_run(tmp_path, [*records, session("a", result="There is one file.")[-1]]), "Explore")
    assert verdicts(tmp_path / "input")["a"]["findings"] == []


def logged(second, record, agent=None):
    about = {"sessionId": "a", "isSidechain": bool(agent), "timestamp": f"2026-03-01T10:00:{second:02}Z"}
    return {key: record.get(key) for key in ("type", "message", "uuid", "attachment")} | about | {"agentId": agent}


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (session("a")[4], "ok"),
        ({"type": "attachment", "attachment": {"type": "other"}}, "incomplete"),
        ({"type": "attachment", "attachment": {"type": "max_turns_reached"}}, "failed"),
    ],
)
def test_how_a_session_log_ends(tmp_path, last, outcome):
    records = [logged(second, record) for second, record in enumerate([*session("a")[1:4], last])]
    assert verdicts(write(tmp_path / "a.jsonl", records))["a"]["outcome"] == outcome


def test_a_session_log_with_its_sub_agents_file(tmp_path):
    records = [said("a", "user", "How many files?"), *delegation()]
    records = [logged(second, each, each["parent_tool_use_id"] and "x") for second, each in enumerate(records)]
    side = [logged(0, said("a", "user", "Warmup"), "y"), *(each for each in records if each["isSidechain"])]
    write(tmp_path / "a.jsonl", [{"type": "summary"}, *(each for each in records if not each["isSidechain"])])
    write(tmp_path / "agent-x.jsonl", side)
    (run,), problems = read(tmp_path)
    assert (problems, len(run.agents)) == ([], 2)
    assert_delegated(run, "Explore")
    assert verdicts(tmp_path)["a"]["duration_s"] == pytest.approx(6, abs=0.01)


def test_atif(tmp_path):
    run = one_run(tmp_path, [trajectory("a")])
    assert calls(run) == [("shell", {"command": "ls"}, "a.txt", False)]
    verdict = verdicts(tmp_path / "input")["a"]
    assert (verdict["service"], verdict["service_version"], verdict["model"]) == ("counter", "3", "m")
    assert (verdict["outcome"], verdict["input_tokens"], verdict["output_tokens"]) == ("ok", 220, 12)
    assert verdict["duration_s"] == pytest.approx(10, abs=0.01)


def test_atif_with_numbers_as_text(tmp_path):
    record = trajectory("a")
    record["steps"][1]["metrics"] = {"prompt_tokens": "100", "completion_tokens": "n/a", "cost_usd": "0.25"}
    usage = one_run(tmp_path, [record]).turns[0].step.usage
    assert (usage.input_tokens, usage.output_tokens, usage.cost_usd) == (100, 0, 0.25)


def test_atif_with_a_step_for_each_call(tmp_path):
    record = trajectory("a")
    reply = record["steps"][1]
    own = {key: reply.pop(key) for key in ("tool_calls", "observation")}
    about = {"source": "agent", "timestamp": reply["timestamp"], "extra": {"tool_result_is_error": True}}
    record["steps"].insert(2, own | about | {"message": "Executed shell c1"})
    run = one_run(tmp_path, [record])
    assert [turn.step.reply.text for turn in run.turns] == ["Looking.", "One."]
    assert calls(run) == [("shell", {"command": "ls"}, "a.txt", True)]


def test_atif_with_one_observation_for_several_calls(tmp_path):
    record = trajectory("a")
    record["steps"][1]["tool_calls"].append({"tool_call_id": "c2", "function_name": "shell", "arguments": {}})
    del record["steps"][1]["observation"]["results"][0]["source_call_id"]
    first, second = one_run(tmp_path, [record]).calls
    assert (first.result is UNRECORDED, second.result.text) == (True, "a.txt")
    assert verdicts(tmp_path / "input")["a"]["outcome"] == "ok"


def test_atif_with_a_sub_agent(tmp_path):
    child = trajectory("a", trajectory_id="child", agent={"name": "lister"})
    for step in child["steps"]:
        step["timestamp"] = "2026-03-01T10:00:06Z"
    record = trajectory("a", subagent_trajectories=[child])
    record["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "child"}]
    record["steps"][2]["message"] = "There is one file."
    assert_delegated(one_run(tmp_path, [record]), "lister")
