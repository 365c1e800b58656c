"""Small runs, made of steps. Times are seconds into a run that lasts ten."""

from faultside_collector._assembly import assemble
from faultside_collector._steps import AgentStep, Content, Message, ModelStep, ToolRequest, Usage

START_NS = 1_700_000_000 * 10**9
RUN_ID = "ab" * 16


def at(kind, id, start, end, **fields):
    times = {"start_ns": START_NS + int(start * 1e9), "end_ns": START_NS + int(end * 1e9)}
    return kind(id=id, **times, **{"name": id, "parent_id": "0a", **fields})


def agent(id, start, end, **fields):
    return at(AgentStep, id, start, end, native=True, **fields)


def model(id, start, end, *, says="", asks=None, cost=None, **fields):
    reply = Message("assistant", Content(says), [ToolRequest(asks, Content("{}"))] if asks else ())
    return at(ModelStep, id, start, end, reply=reply, usage=Usage(80, 20, cost_usd=cost), **fields)


def run_of(*steps, run_id=RUN_ID, **root):
    return assemble(
        run_id, [agent("0a", 0, 10, **{"name": "desk", "parent_id": None, "service": "shop", **root}), *steps]
    )
