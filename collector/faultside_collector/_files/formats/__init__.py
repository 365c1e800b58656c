"""Every format that a module here declares, in the order in which they are asked about a record."""

from importlib import import_module
from pkgutil import iter_modules

from faultside_collector._files.format import Format, LineFormat

FORMATS: list[Format | LineFormat] = sorted(
    (
        value
        for module in iter_modules(__path__, f"{__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, Format | LineFormat)
    ),
    key=lambda each: each.rank,
)
