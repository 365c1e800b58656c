"""Small inputs in every format, and a way to run the command line on them."""

import contextlib
import gzip
import json
from pathlib import Path

from click.testing import CliRunner
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

import faultside
from faultside.testing import capture
from faultside_collector._files import read_runs
from faultside_collector._otlp import decode_protobuf, encode_json
from faultside_console._cli import main

RECORDED = Path(__file__).parents[1] / "recorded"
FILES = RECORDED / "files"


def sample(name):
    """The records of one of the sample files."""
    text = (FILES / name).read_text()
    return [json.loads(line) for line in text.splitlines()] if name.endswith(".jsonl") else [json.loads(text)]


def recorded_lines(path):
    text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [json.loads(line) for line in text.splitlines()]


def cli(*args, stdin=None, env=None):
    return CliRunner().invoke(main, [str(arg) for arg in args], input=stdin, env=env, catch_exceptions=False)


def verdicts(*args, exit_code=0, stdin=None):
    result = cli("classify", "--json", *args, stdin=stdin)
    assert result.exit_code == exit_code, result.stderr
    found = [json.loads(line) for line in result.stdout.split("\n") if line]
    by_id = {verdict["run_id"]: verdict for verdict in found}
    assert len(by_id) == len(found)
    return by_id


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def write(path, content):
    content = lines(content) if isinstance(content, list) else content
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(*paths):
    problems = []
    return list(read_runs(paths, problems.append)), problems


def one_run(tmp_path, content):
    runs, problems = read(write(tmp_path / "input", content))
    assert problems == []
    assert len(runs) == 1
    return runs[0]


def call(name, arguments, call_id="call_1"):
    request = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [request]}


def chat(run_id, *, declined=False, **more):
    """A booking that works, or one whose error the model passes off as success."""
    result = "Error: the card was declined" if declined else '{"seat": "14C", "city": "Zürich"}'
    messages = [
        {"role": "system", "content": "You book train seats."},
        {"role": "user", "content": "Book a seat on train 512 to Zürich."},
        call("book_seat", {"train": "512"}),
        {"role": "tool", "tool_call_id": "call_1", "content": result, "is_error": declined},
        {"role": "assistant", "content": "Your seat has been booked successfully."},
    ]
    return ({"id": run_id} if run_id else {}) | {"messages": messages} | more


def said(session, role, content, *, reply_id=None, parent=None, **more):
    message = {"role": role, "content": content} | ({"id": reply_id, "model": "claude"} if reply_id else {}) | more
    record = {"type": role, "message": message, "parent_tool_use_id": parent, "session_id": session}
    return record | {"uuid": json.dumps(record)}


def use(name, arguments, call_id):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content, **more):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **more}


def text(words):
    return {"type": "text", "text": words}


def session(session_id, **ending):
    start = {"type": "system", "subtype": "init", "tools": ["Bash", "Task"], "claude_code_version": "2.0.1"}
    end = {"type": "result", "subtype": "success", "is_error": False, "result": "There are two files."}
    return [
        start | {"session_id": session_id, "uuid": "start"},
        said(session_id, "assistant", [text("Looking.")], reply_id="m1"),
        said(session_id, "assistant", [use("Bash", {"command": "ls"}, "t1")], reply_id="m1"),
        said(session_id, "user", [result("t1", "a.txt\nb.txt")]),
        said(session_id, "assistant", [text("There are two files.")], reply_id="m2"),
        end | {"session_id": session_id, "uuid": "end"} | ending,
    ]


def trajectory(session_id, **more):
    listing = {"tool_call_id": "c1", "function_name": "shell", "arguments": {"command": "ls"}}
    steps = [
        {"source": "user", "message": "How many files are here?"},
        {
            "source": "agent",
            "message": "Looking.",
            "tool_calls": [listing],
            "observation": {"results": [{"source_call_id": "c1", "content": "a.txt"}]},
            "metrics": {"prompt_tokens": 100, "completion_tokens": 10, "cost_usd": 0.25},
        },
        {"source": "agent", "message": "One.", "metrics": {"prompt_tokens": 120, "completion_tokens": 2}},
    ]
    for place, step in enumerate(steps):
        step |= {"step_id": place + 1, "timestamp": f"2026-03-01T10:00:{place * 5:02}Z"}
    agent = {"name": "counter", "version": "3", "model_name": "m"}
    return {"schema_version": "ATIF-v1.4", "session_id": session_id, "agent": agent, "steps": steps} | more


@faultside.llm(model="scripted")
def ask(messages, tools, reply):
    return {"choices": [{"message": reply, "finish_reason": "tool_calls" if reply.get("tool_calls") else "stop"}]}


@faultside.tool
def book_seat(train):
    return {"seat": "14C"}


@faultside.agent(name="booker")
def booker(request, *, crash=False):
    tools = [{"type": "function", "function": {"name": "book_seat", "parameters": {"type": "object"}}}]
    messages = [{"role": "user", "content": request}]
    ask(messages, tools, call("book_seat", {"train": "512"}))
    seat = book_seat("512")
    if crash:
        seat.number  # noqa: B018 (a dict has no such attribute: the harness's own bug)
    messages += [call("book_seat", {"train": "512"})]
    messages += [{"role": "tool", "tool_call_id": "call_1", "content": json.dumps(seat)}]
    ask(messages, tools, {"role": "assistant", "content": "You have seat 14C."})
    return "You have seat 14C."


def recorded(*programs, **options):
    """The spans that the real decorators make of these programs."""
    with capture(**options) as captured:
        for program in programs:
            with contextlib.suppress(AttributeError):
                program()
    return captured.spans


def good_and_crashed():
    return recorded(lambda: booker("Book train 512 to Zürich."), lambda: booker("Book train 512.", crash=True))


def protobuf(spans):
    return encode_spans(spans).SerializeToString()


def otlp(spans):
    """One OTLP/JSON request a trace."""
    traces = {}
    for span in decode_protobuf(protobuf(spans)):
        traces.setdefault(span.trace_id, []).append(span)
    return [encode_json(trace) for trace in traces.values()]
