"""What `@faultside.llm` costs its caller with 1,000 messages, as a multiple of one `json.dumps` of them.

    python benchmarks/sdk_history.py

Each turn adds a call and 4 KB of the standard library's source code. The figure is the median ratio of the calling
thread's CPU time, with the two measured in turn. Exits 1 if a call on a growing history misses the target.
"""

import json
import statistics
import sys
import time
from pathlib import Path

import faultside
from faultside.testing import capture

MESSAGES = 1_000
ROUNDS = 21
TARGET = 1.0
SOURCE = "".join(path.read_text("utf-8") for path in sorted(Path(json.__file__).parent.parent.glob("*.py")))


def turn(number, salt):
    start = number * 4096 % (len(SOURCE) - 4096)
    function = {"name": "read_file", "arguments": json.dumps({"path": f"src/{salt}/{number}.py"})}
    call = {"id": f"call_{salt}_{number}", "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": SOURCE[start : start + 4096]},
    ]


def history_of(salt):
    opening = [{"role": "system", "content": "You fix bugs."}, {"role": "user", "content": "Fix the failing test."}]
    return opening + [message for number in range(MESSAGES // 2 - 1) for message in turn(number, salt)]


@faultside.llm
def ask(messages):
    return "Reading on."


def seconds(action, history):
    started = time.thread_time()
    action(history)
    return time.thread_time() - started


def measure(case, **options):
    ratios = []
    history = history_of(case)
    with capture(**options) as captured, faultside.agent():
        for number in range(2 * ROUNDS):
            history = history_of(number) if case == "never seen" else history + turn(MESSAGES + number, case)
            ratios.append(seconds(ask, history) / seconds(json.dumps, history))
            recorded = captured.one("llm").attributes["gen_ai.input.messages"]
            captured.spans.clear()
            if len(json.loads(recorded)) != len(history):
                raise SystemExit("Messages were left out, so the figures are void")
    return statistics.median(ratios[ROUNDS:]), len(recorded.encode()) / 1000


def main():
    figures = {
        "one more turn": measure("growing"),
        "one more turn, content off": measure("growing", capture_content=False),
        "every message new to the process": measure("never seen"),
    }
    for name, (ratio, kilobytes) in figures.items():
        print(f"{name:34}{ratio:6.2f}x{kilobytes:8.0f} KB")
    return figures["one more turn"][0] > TARGET


if __name__ == "__main__":
    sys.exit(main())
