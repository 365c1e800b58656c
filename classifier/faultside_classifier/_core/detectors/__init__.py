"""The built-in detectors: every function under `@detector` in any module below. None of these imports another."""

from importlib import import_module
from pkgutil import walk_packages

from faultside_classifier._core.detector import Detector

BUILT_IN: tuple[Detector, ...] = tuple(
    value
    for module in walk_packages(__path__, f"{__name__}.")
    for value in vars(import_module(module.name)).values()
    if isinstance(value, Detector)
)
