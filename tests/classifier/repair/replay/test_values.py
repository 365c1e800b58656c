"""What a tool returned or raised comes back as it was, or the replay stops."""

import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import subprocess
import uuid
from types import SimpleNamespace

import httpx
import pydantic
import pytest

import faultside
from faultside_classifier._repair.replay import ReplayError, replay
from faultside_classifier._repair.replay.values import recorded_value
from faultside_collector._steps import Content
from tests.support.replay import record


class State(enum.Enum):
    SHIPPED = "shipped"
    LOST = 7


@dataclasses.dataclass(frozen=True)
class Item:
    price: decimal.Decimal
    sizes: tuple


class Order(pydantic.BaseModel):
    placed: datetime.datetime = pydantic.Field(alias="placedAt")
    items: list[Item]


@dataclasses.dataclass
class Shy:
    hidden: int = dataclasses.field(default=0, repr=False)


class OutOfStockError(Exception):
    def __init__(self, sku, count):
        super().__init__(f"{count} of {sku}")


ITEM = Item(decimal.Decimal("1.50"), (1, 2))
Point = collections.namedtuple("Point", "x y")


def again(tmp_path, body):
    """What the tool gives in a replay, in which its body cannot run."""
    path = record(tmp_path, faultside.agent(faultside.tool("tool")(body)))
    with replay(path):
        return faultside.tool("tool")(pytest.fail)()


@pytest.mark.parametrize(
    "value",
    [
        *(
            "text",
            "",
            "42",
            ' {"a": 1}',
            "null",
            '"quoted"',
            "NaN",
            "Infinity",
            None,
            True,
            42,
            1.5,
            float("inf"),
            b"bytes",
        ),
        *({"a": [1, None]}, {1: "a"}, (1, "a"), {1, 2}, Point(1, 2), State.SHIPPED, State.LOST, [State.LOST, 1]),
        *(uuid.UUID(int=1), pathlib.Path("a/b"), datetime.date(2026, 1, 2), ITEM, {"items": [ITEM, ITEM], "n": 2}),
        SimpleNamespace(text="hi", item=ITEM),
        Order(placedAt=datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), items=[ITEM]),
    ],
    ids=repr,
)
def test_a_result_keeps_its_types(tmp_path, value):
    result = again(tmp_path, lambda: value)
    assert (result, type(result)) == (value, type(value))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda: "x" * 50_000, "only in part"),
        (lambda: object(), "only in part"),
        (lambda: {"api_key": "hunter2"}, "was redacted"),
        (lambda: Shy(1), "field hidden was not recorded"),
        (lambda: datetime.timedelta(1), "does not fit the type"),
        (lambda: faultside.record(output="a summary") or "the whole", "something other than the output"),
        (lambda: faultside.record(status="interrupted"), "it was interrupted"),
    ],
)
def test_nothing_is_made_up(tmp_path, body, reason):
    with pytest.raises(ReplayError, match=reason):
        again(tmp_path, body)


@pytest.mark.parametrize("error", [ValueError("bad"), KeyError("k"), TimeoutError(), OutOfStockError("A", 2)], ids=repr)
def test_an_error_is_raised_again(tmp_path, error):
    def body():
        raise error

    with pytest.raises(type(error)) as raised:
        again(tmp_path, body)
    assert str(raised.value) == str(error)


def test_an_http_error_has_its_response(tmp_path):
    def body():
        response = httpx.Response(404, json={"why": "gone"}, request=httpx.Request("GET", "http://shop/1"))
        faultside.record(raw=response)
        response.raise_for_status()

    with pytest.raises(httpx.HTTPStatusError) as raised:
        again(tmp_path, body)
    assert (raised.value.response.status_code, raised.value.response.json()) == (404, {"why": "gone"})


@pytest.mark.parametrize("shape", [f"{subprocess.Popen.__module__}:Popen", "this:s", '["builtins:type", {}]', "[7"])
def test_a_trace_cannot_make_other_objects_or_import(shape, capsys):
    with pytest.raises(ReplayError):
        recorded_value(Content('["true"]'), shape, "the result")
    assert capsys.readouterr().out == ""
