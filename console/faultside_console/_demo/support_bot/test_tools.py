"""The bot's own test, which `faultside repair` runs. Like many, it never tries a service that fails."""

import unittest

from . import shop, tools


class Tools(unittest.TestCase):
    def test_an_address_is_saved(self) -> None:
        shop.open_for_business()
        order = shop.orders["A-1"] = shop.Order({"address": "1 High Street"})
        assert tools.update_address("A-1", "2 Mill Lane")["saved"]
        assert order.facts["address"] == "2 Mill Lane"
