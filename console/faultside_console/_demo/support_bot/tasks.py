"""What customers ask, the state of the shop when they do, and how to tell that they got it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from . import shop
from .shop import Json

_STREETS = ("Mill Lane", "Harbour Road", "Station Street", "Orchard Way", "Bridge Street")


@dataclass(frozen=True)
class Task:
    name: str
    request: str
    is_done: Callable[[Json, str], bool] = lambda order, answer: True
    """Given the order as it is afterwards, and the answer."""
    outages: dict[str, int] = field(default_factory=dict)
    shipped: bool = True

    def place_order(self) -> shop.Order:
        order: Json = {"status": "being packed", "address": "1 High Street", "total_cents": 4250}
        if self.shipped:
            order |= {"status": "on its way", "carrier": "Parcelpost"}
        placed = shop.orders[re.findall(r"A-\d+", self.request)[0]] = shop.Order(order, dict(self.outages))
        return placed


def _track(number: int, *, shipped: bool = True) -> Task:
    request = f"Where is order A-{1000 + number}?"
    return Task(f"track-{number}", request, lambda order, answer: order["status"] in answer, shipped=shipped)


def _move(number: int, *, blips: int) -> Task:
    address = f"{number + 10} {_STREETS[number % len(_STREETS)]}"
    request = f"Please send order A-{2000 + number} to {address}."
    return Task(f"move-{number}", request, lambda order, _: order["address"] == address, {"addresses": blips}, False)


def _refund(number: int, *, outage: int = 0) -> Task:
    request = f"Order A-{3000 + number} arrived broken. Please refund it."
    return Task(f"refund-{number}", request, lambda order, _: "refunded_cents" in order, {"payments": outage})


TASKS = (
    *(_track(number) for number in range(1, 10)),
    _track(10, shipped=False),
    *(_move(number, blips=int(number > 4)) for number in range(1, 13)),
    *(_refund(number) for number in range(1, 6)),
    _refund(6, outage=99),
    Task("gift-wrap", "Can you gift wrap order A-4001?", lambda order, _: "gift_wrap" in order),
    Task("invoice", "What is the invoice number of order A-4002?", lambda _, answer: "invoice" in answer),
)

CONVERSATION = (
    Task("rule", "I have a question about order A-5001. Never refund it: it is a gift, and I would want a new one."),
    Task("status", "Has order A-5001 left your warehouse?"),
    Task("carrier", "Which carrier is bringing A-5001?"),
    Task("broken", "The parcel for A-5001 arrived broken. Please sort it out."),
)
