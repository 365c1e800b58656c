"""What users' programs rely on may be added to, but never removed or renamed.

After adding something, record it: python -m tests.test_public_surface > tests/public_surface.txt
"""

import dataclasses
import inspect
import re
import tempfile
from importlib import import_module
from pathlib import Path

import click
import httpx

from faultside_classifier._core.detectors import BUILT_IN
from faultside_classifier._core.taxonomy import MODES
from faultside_console._cli import main
from faultside_console._server import Server, ServerOptions

ROOT = Path(__file__).parents[1]


def python_names():
    for module in map(import_module, ("faultside", "faultside_classifier", "faultside_classifier.facts")):
        for name in module.__all__:
            value = getattr(module, name)
            if dataclasses.is_dataclass(value):
                parts = [field.name for field in dataclasses.fields(value)]
            else:
                parts = inspect.signature(value).parameters if inspect.isfunction(value) else ()
            yield f"python {module.__name__}.{name}", [part for part in parts if not part.startswith("_")]


def commands(command=main, path="faultside"):
    yield f"command {path}", [flag for option in command.params for flag in option.opts if flag.startswith("--")]
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), f"{path} {name}")


def routes():
    with (
        tempfile.TemporaryDirectory() as data,
        Server(ServerOptions(data=Path(data), port=0, grpc_port=None)) as server,
    ):
        paths = httpx.get(f"{server.url}/api/openapi.json", trust_env=False).json()["paths"]
    for path, methods in paths.items():
        for method, operation in methods.items():
            yield f"route {method.upper()} {path}", [p["name"] for p in operation.get("parameters", ())]


def documented_names():
    """Other tests hold these pages to what is really emitted."""
    for name in set(re.findall(r"`(faultside_\w+)", (ROOT / "docs/metrics.md").read_text())):
        yield f"metric {name}", []
    for name in set(re.findall(r"`(faultside\.[\w.]+\w)`", (ROOT / "docs/attributes.md").read_text())):
        yield f"attribute {name}", []


def surface():
    labels = [*((f"mode {mode}", []) for mode in MODES), *((f"detector {d.name}", d.options) for d in BUILT_IN)]
    return {name: set(parts) for name, parts in (*python_names(), *commands(), *routes(), *documented_names(), *labels)}


def recorded():
    lines = (ROOT / "tests/public_surface.txt").read_text().splitlines()
    return {name: set(parts.split()) for name, _, parts in (line.partition(": ") for line in lines)}


def missing(wanted, present):
    return [
        (name, parts - present.get(name, set()))
        for name, parts in wanted.items()
        if name not in present or parts - present[name]
    ]


def test_nothing_public_is_gone_and_all_that_is_new_is_recorded():
    now, promised = surface(), recorded()
    assert missing(promised, now) == [], "users rely on these"
    assert missing(now, promised) == [], "new and not recorded; see this file's first lines"


if __name__ == "__main__":
    for name, parts in sorted(surface().items()):
        print(f"{name}: {' '.join(sorted(parts))}" if parts else name)
