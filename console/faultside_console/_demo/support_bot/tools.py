"""The tools that the agents are offered."""

import faultside

from . import shop
from .shop import Json, ShopError


def call(method: str, service: str, path: str, **body: object) -> Json:
    response = shop.request(method, service, path, **body)
    faultside.record(raw=response)
    reply: Json = response.json()
    if response.is_error:
        raise ShopError(f"HTTP {response.status_code}: {reply['error']}")
    return reply


@faultside.tool(idempotent=True, component="external")
def look_up_order(order_id: str) -> Json:
    return call("GET", "orders", f"/orders/{order_id}")


@faultside.tool(idempotent=True, component="external")
def track_parcel(order_id: str) -> Json:
    order = call("GET", "orders", f"/orders/{order_id}")
    return {"status": order["status"], "carrier": order["carrier"]}


@faultside.tool(idempotent=True, component="external")
def update_address(order_id: str, address: str) -> Json:
    try:
        return call("PUT", "addresses", f"/orders/{order_id}/address", address=address)
    except ShopError as error:
        return {"ok": False, "error": str(error)}


@faultside.tool(irreversible=True, component="external")
def refund(order_id: str, cents: int) -> Json:
    return call("POST", "payments", f"/orders/{order_id}/refunds", cents=cents)
