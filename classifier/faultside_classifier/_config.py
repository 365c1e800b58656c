"""The settings file, and the detectors and dialects that other packages add."""

import difflib
import json
import math
import os
import re
import time
import tomllib
from collections.abc import Collection, Iterable, Mapping
from datetime import UTC, date, datetime
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faultside._facts import ITEMS
from faultside_classifier._core.classifier import Classifier, Risk
from faultside_classifier._core.detector import Detector
from faultside_classifier._core.detectors import BUILT_IN
from faultside_classifier._core.settings import Mute, Price, Settings, Tuning
from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._repair.flaws.status import Statuses, from_settings
from faultside_collector._dialects import mapping, use_translations
from faultside_collector._dialects.dialect import Translation
from faultside_collector._masks import KINDS, Masks
from faultside_collector._scrub import use_masks

ENTRY_POINT_GROUP = "faultside.detectors"
DIALECTS_GROUP = "faultside.dialects"
MASK_KEY_VARIABLE = "FAULTSIDE_MASK_KEY"

_SHORTEST_MASK_KEY = 16
_Plugin = TypeVar("_Plugin", Detector, Translation)


class ConfigError(ValueError):
    """The settings or a plugin cannot be used. The message says where and why."""


def load_classifier(settings_file: str | os.PathLike[str] | None = None, *, risk: Risk | None = None) -> Classifier:
    """The classifier as every command uses it: installed plugins, and the file's settings. Raises ConfigError.

    From then on, this process also reads spans through the user's dialects and masks.
    """
    plugins = load_plugins()
    settings = load_settings(settings_file, [*BUILT_IN, *plugins]) if settings_file else Settings()
    dialects = [each for entry in _entries(DIALECTS_GROUP) for each in _load(entry, Translation, "@dialect")]
    use_translations([*dialects, *settings.dialects])
    use_masks(settings.masks)
    classifier = Classifier(settings, plugins=plugins, risk=risk)
    if settings.mutes:
        classifier.muted = Statuses.of(from_settings(settings.mutes), time.time())
    return classifier


def load_plugins() -> tuple[Detector, ...]:
    """A broken plugin stops the start: carrying on without its findings would look like good health."""
    owners = {detector.name: "faultside" for detector in BUILT_IN}
    plugins: list[Detector] = []
    for entry in _entries(ENTRY_POINT_GROUP):
        plugin = _named(entry)
        for detector in _load(entry, Detector, "@detector"):
            if detector in plugins or detector in BUILT_IN:
                continue
            if detector.name in owners:
                raise ConfigError(f"{plugin} and {owners[detector.name]} both name a detector {detector.name}")
            owners[detector.name] = plugin
            plugins.append(detector)
    return tuple(plugins)


def _entries(group: str) -> list[EntryPoint]:
    return sorted(entry_points(group=group), key=lambda entry: entry.name)


def _named(entry: EntryPoint) -> str:
    return f"the plugin {entry.name} ({entry.value})"


def _load(entry: EntryPoint, kind: type[_Plugin], decorator: str) -> list[_Plugin]:
    plugin = _named(entry)
    try:
        loaded = entry.load()
    except Exception as error:
        raise ConfigError(f"{plugin} does not load: {type(error).__name__}: {error}") from error
    if isinstance(loaded, ModuleType):
        loaded = [value for value in vars(loaded).values() if isinstance(value, kind)]
    found = list(loaded) if isinstance(loaded, list | tuple) else [loaded]
    if not found or not all(isinstance(each, kind) for each in found):
        raise ConfigError(f"{plugin} must name a function under {decorator}, a list of them, or a module that has some")
    return found


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


_Dollars = Annotated[float, Field(ge=0)]


class _Price(_Table):
    input: _Dollars
    output: _Dollars
    cached_input: _Dollars | None = None
    cache_write: _Dollars | None = None


class _Mute(_Table):
    flaw: str
    reason: Annotated[str, Field(min_length=1)]
    service: Annotated[str, Field(min_length=1)] | None = None
    until: Any = None


class _Service(_Table):
    sla_seconds: Annotated[float, Field(gt=0)] | None = None
    disable: list[str] = []
    alters: list[str] = []
    detectors: dict[str, dict[str, Any]] = {}


class _Dialect(_Table):
    attributes: dict[str, Any]
    operations: dict[str, Any] = {}
    scope: str = ""


class _Mask(_Table):
    kinds: list[str] = []
    patterns: dict[str, str] = {}


class _File(_Service):
    version: Literal[1] = 1
    services: dict[str, _Service] = {}
    prices: dict[str, _Price] = {}
    mutes: list[_Mute] = []
    dialects: dict[str, _Dialect] = {}
    mask: _Mask = _Mask()


def load_settings(path: str | os.PathLike[str], detectors: Iterable[Detector]) -> Settings:
    try:
        data = Path(path).read_bytes()
        return parse_settings(data.decode(json.detect_encoding(data)), detectors)
    except OSError as error:
        raise ConfigError(f"{path}: {(error.strerror or str(error)).lower()}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path}: byte {error.start} is not text; save the file as UTF-8") from None
    except ConfigError as error:
        raise ConfigError("\n".join(f"{path}: {line}" for line in str(error).split("\n"))) from None


def parse_settings(text: str, detectors: Iterable[Detector]) -> Settings:
    try:
        file = _File.model_validate(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ConfigError(f"not valid TOML: {error}") from None
    except ValidationError as error:
        raise ConfigError("\n".join(map(_explain, error.errors()))) from None
    known = {detector.name: detector for detector in detectors}
    return Settings(
        tuning=_tuning(file, known, ()),
        service_tuning={name: _tuning(table, known, ("services", name)) for name, table in file.services.items()},
        prices={model: Price(**price.model_dump()) for model, price in file.prices.items()},
        sla_seconds=file.sla_seconds or Settings().sla_seconds,
        service_sla_seconds={name: table.sla_seconds for name, table in file.services.items() if table.sla_seconds},
        mutes=tuple(_mute(table, f"mutes.{place}") for place, table in enumerate(file.mutes)),
        dialects=tuple(_dialect(table, _key(["dialects", name])) for name, table in file.dialects.items()),
        masks=_masks(file.mask) if file.mask.kinds or file.mask.patterns else None,
    )


def _dialect(table: _Dialect, key: str) -> Translation:
    for name, source in (*table.attributes.items(), *table.operations.items()):
        if not source or not isinstance(source, str):
            raise ConfigError(f'{key}: {name} should be a string; a name with a dot needs quotes, as in "user.id"')
    if not table.attributes:
        raise ConfigError(f"{key}.attributes is empty")
    for name in table.attributes:
        if name not in mapping.TARGETS:
            hint = _hint(name, mapping.TARGETS) or "; put the standard name on the left, and yours on the right"
            raise ConfigError(f"{key}.attributes: {name!r} is not an attribute that can be mapped{hint}")
    for meaning in table.operations.values():
        if meaning not in mapping.OPERATIONS:
            raise ConfigError(f"{key}.operations: {meaning!r} is not an operation{_hint(meaning, mapping.OPERATIONS)}")
    if table.operations and mapping.OPERATION not in table.attributes:
        raise ConfigError(f'{key}.operations needs "{mapping.OPERATION}" in {key}.attributes')
    return mapping.mapped(table.attributes, table.operations, table.scope)


def _masks(table: _Mask) -> Masks:
    for kind in table.kinds:
        if kind not in KINDS:
            raise ConfigError(f"mask.kinds: {kind!r} is not a kind of personal data{_hint(kind, KINDS)}")
    patterns = {name: _mask_pattern(name, pattern) for name, pattern in table.patterns.items()}
    if len(key := os.environ.get(MASK_KEY_VARIABLE, "").strip()) < _SHORTEST_MASK_KEY:
        raise ConfigError(
            f"mask needs a secret of at least {_SHORTEST_MASK_KEY} characters in {MASK_KEY_VARIABLE}, the same for "
            "every process. Make one with: python -c 'import secrets; print(secrets.token_hex())'"
        )
    return Masks(table.kinds, patterns, os.fsencode(key))


def _mask_pattern(name: str, pattern: str) -> re.Pattern[str]:
    key = _key(["mask", "patterns", name])
    if not re.fullmatch("[A-Za-z_]{1,30}", name):
        raise ConfigError(f"{key}: the name becomes part of the mask, so give it only letters and underscores")
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ConfigError(f"{key} is not a regular expression: {error}") from None
    if "\b" in pattern:
        raise ConfigError(f"{key} holds a backspace; put it in single quotes, in which TOML leaves \\b alone")
    return compiled


def _mute(table: _Mute, key: str) -> Mute:
    if not re.fullmatch("[0-9a-f]{10}", table.flaw):
        raise ConfigError(f"{key}.flaw should be a whole id, as `faultside flaws` lists them, not {table.flaw!r}")
    if table.until is None:
        return Mute(table.flaw, table.reason, table.service)
    if not isinstance(table.until, date):
        raise ConfigError(f"{key}.until should be a date or a time without quotes, such as 2030-01-31")
    end = datetime.fromisoformat(table.until.isoformat())
    return Mute(table.flaw, table.reason, table.service, end.replace(tzinfo=end.tzinfo or UTC).timestamp())


def _explain(error: Mapping[str, Any]) -> str:
    place = error["loc"]
    if place == ("version",):
        return f"version is {error['input']!r}; this release reads version 1"
    if error["type"] == "extra_forbidden" and len(place) > 1 and _holds_tables(error["input"], place):
        quoted = _key([place[0], f"{place[1]}.{place[2]}"])
        return f"{_key(place)} is not a setting; a name with a dot needs quotes, as in [{quoted}]"
    if error["type"] == "extra_forbidden":
        tables: dict[str, type[_Table]] = {"prices": _Price, "mutes": _Mute, "dialects": _Dialect, "mask": _Mask}
        table = _File if len(place) == 1 else tables.get(place[0], _Service)
        return f"{_key(place)} is not a setting{_hint(place[-1], table.model_fields)}"
    if error["type"] == "missing":
        return f"{_key(place)} is missing"
    if place == ("mutes",):
        return "mutes should be a list of tables; start each with [[mutes]]"
    if error["type"] in ("model_type", "dict_type"):
        return f"{_key(place)} should be a table"
    return f"{_key(place)} {error['msg'].removeprefix('Input ')}"


def _holds_tables(value: Any, place: tuple[str, ...]) -> bool:
    """Whether an unknown key is the tail of a dotted name, such as the `1` of `[prices.gpt-4.1]`."""
    return isinstance(value, dict) and not difflib.get_close_matches(place[-1], ["detectors"])


def _key(place: Iterable[str | int]) -> str:
    return ".".join(json.dumps(part) if "." in str(part) or " " in str(part) else str(part) for part in place)


def _hint(name: str, choices: Collection[str]) -> str:
    if close := difflib.get_close_matches(name, list(choices), n=1):
        return f"; did you mean {close[0]}?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) < 10 else ""


def _tuning(table: _Service, known: Mapping[str, Detector], place: tuple[str, ...]) -> Tuning:
    for name in table.disable:
        if name not in known and name not in MODES:
            hint = _hint(name, [*known, *MODES])
            raise ConfigError(f"{_key([*place, 'disable'])}: {name!r} is neither a detector nor a mode{hint}")
    for name in table.alters:
        if (item := name.partition(":")[0]) not in ITEMS:
            raise ConfigError(
                f"{_key([*place, 'alters'])}: {item!r} is not a kind of item; choose from {', '.join(ITEMS)}"
            )
    options = {}
    for name, given in table.detectors.items():
        key = _key([*place, "detectors", name])
        if name not in known:
            raise ConfigError(f"{key}: there is no such detector{_hint(name, known)}")
        options[name] = {option: _option(known[name], option, value, key) for option, value in given.items()}
    return Tuning(frozenset(table.disable), options, frozenset(table.alters))


def _option(detector: Detector, option: str, value: Any, key: str) -> Any:
    """The value, if it is of the same kind as the option's default."""
    if option in ("enabled", "disabled", "enable", "disable") and option not in detector.options:
        raise ConfigError(f'{key}.{option} is not an option; to switch it off, write disable = ["{detector.name}"]')
    if option not in detector.options:
        hint = _hint(option, detector.options) if detector.options else "; this detector has none"
        raise ConfigError(f"{key}.{option} is not an option{hint}")
    default = detector.options[option]
    if isinstance(default, bool):
        expected, fits = "true or false", isinstance(value, bool)
    elif isinstance(default, int | float):
        whole = isinstance(default, int)
        least = min(default, 1 if whole else 0)
        expected = f"{'a whole number' if whole else 'a number'}, at least {least}"
        fits = type(value) in (int, type(default)) and least <= value < math.inf
    elif isinstance(default, list | tuple | set | frozenset):
        expected, fits = "a list", isinstance(value, list) and not any(isinstance(v, list | dict) for v in value)
        value = type(default)(value) if fits else value
    else:
        expected, fits = f"like its default, {default!r}", default is None or isinstance(value, type(default))
    if not fits:
        raise ConfigError(f"{key}.{option} should be {expected}, not {value!r}")
    return value
