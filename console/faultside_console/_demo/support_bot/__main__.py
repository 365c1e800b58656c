"""`python -m support_bot URL VERSION [--forever | --chat]` runs the tasks, and prints the id of each run."""

import random
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

from opentelemetry import trace

import faultside

from . import chat, shop
from .agents import support
from .tasks import CONVERSATION, TASKS, Task

_web = trace.get_tracer(__name__)
"""Each request has a span of its own, as under a web framework."""


def handle(task: Task) -> str:
    """Runs one task, reports whether it really got done, and returns the run's id."""
    order = task.place_order()
    with _web.start_as_current_span("POST /support"):
        done = task.is_done(order.facts, support(task.request, task.name))
        faultside.outcome(done, note=f"By the shop's records, this was {'done' if done else 'not done'}.")
        return faultside.run_id() or ""


def converse() -> list[str]:
    CONVERSATION[0].place_order()
    conversation_id, run_ids = f"chat-{uuid.uuid4().hex[:8]}", []
    for each in CONVERSATION:
        with _web.start_as_current_span("POST /chat"):
            chat.turn(each.request, conversation_id)
            run_ids.append(faultside.run_id() or "")
    return run_ids


def main(url: str, version: str, *flags: str) -> None:
    faultside.configure(service="support-chat" if "--chat" in flags else "support-bot", version=version, endpoint=url)
    shop.open_for_business()
    if "--forever" in flags:
        # Standard input closes when the demo ends, however it ends.
        parent = threading.Thread(target=sys.stdin.read, daemon=True)
        parent.start()
        while parent.is_alive():
            handle(random.choice(TASKS))
            parent.join(random.uniform(0.5, 3))
        return
    with ThreadPoolExecutor(4) as pool:
        print(*(converse() if "--chat" in flags else pool.map(handle, TASKS)), sep="\n")
    if not faultside.flush(60):
        sys.exit("The spans could not be delivered.")


if __name__ == "__main__":
    main(*sys.argv[1:])
