"""What can be told of a patch by reading it. This comes first: a tool that lost its decorator would run for real."""

import ast
import re
import tomllib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase

import faultside
from faultside_classifier._core.wording import counted
from faultside_classifier._repair.flaws.scope import is_test
from faultside_classifier._repair.patching.checks import Check, unless
from faultside_classifier._repair.patching.repository import Change
from faultside_classifier._repair.replay.recorded import ANSWERED

_TEST_SETTINGS = re.compile(r"(^|/)(\.?pytest\.(ini|toml)|tox\.ini|setup\.cfg|noxfile\.py)$")
_NEVER_RUN = frozenset(f"faultside.{kind}" for kind in ANSWERED if kind != "handoff")
_SPAN_METHODS = frozenset(
    "record start_span start_as_current_span set_attribute set_attributes set_status record_exception add_event "
    "instrument instrument_all add_span_processor set_tracer_provider".split()
)
_EXCUSES = frozenset(
    "alters idempotent polling required driver writes component edge status passed hit input output documents "
    "redact capture_content max_value_bytes export **".split()
)
"""Keywords that overrule what is recorded, or that declare a fault to be intended."""
_OVERRULING = ("faultside.outcome", "faultside.approval", "faultside.testing", "faultside._")
_SWITCHES = re.compile(r"\b(?:FAULTSIDE_\w+|OTEL_\w+|faultside_classifier|uninstrument)\b")


def review(
    changes: Sequence[Change], *, flaw: str, scope: Sequence[str], settings: str | None, named: Collection[str]
) -> list[Check]:
    """`scope` has globs, `settings` is the settings file's path in the repository, and the `named` calls do run."""
    try:
        modules = [(_Module(each.path, each.before, old=True), _Module(each.path, each.after)) for each in changes]
    except (SyntaxError, ValueError, RecursionError) as error:
        return [Check("patch", False, "It is not valid Python.", str(error))]
    before, after = (sum((pair[side].uses() for pair in modules), Counter[str]()) for side in (0, 1))
    tests = [each.path for each in changes if _is_of_tests(each)]
    outside = [
        each.path if each.is_regular else f"{each.path} is a link or a submodule"
        for each in changes
        if each.path not in tests and not (each.is_regular and in_globs(each.path, scope))
    ]
    bodies = {(name, body) for old, _ in modules for name, _, body in old.answered()}
    outside += [
        f"{new.path}: no replay runs the body of {name}, so a change to it cannot be proven"
        for _, new in modules
        for name, aliases, body in new.answered()
        if (name, body) not in bodies and aliases.isdisjoint(named)
    ]
    mutes = [f"adds {use}" for use in after - before if _is_an_excuse(use)]
    mutes += [f"{each.path}: {word}" for each in changes for word in _switches(each, flaw, settings)]
    return [
        unless("scope", outside, f"{counted(len(changes), 'file')} changed, in scope.", "It goes beyond the scope."),
        unless("tests_untouched", tests, "No test changed.", "It changes tests or their settings."),
        unless(
            "instrumentation",
            [f"removes {use}" for use in before - after],
            "All of it is kept.",
            "It removes instrumentation.",
        ),
        unless("not_muted", mutes, "Nothing is muted or excused.", "It mutes the flaw instead of fixing it."),
    ]


def in_globs(path: str, globs: Sequence[str]) -> bool:
    return any(path == glob or fnmatchcase(path, glob) or path.startswith(f"{glob}/") for glob in globs)


def _is_of_tests(change: Change) -> bool:
    if change.path.rpartition("/")[2] == "pyproject.toml":
        return _pytest_table(change.before) != _pytest_table(change.after)
    return is_test(change.path) or bool(_TEST_SETTINGS.search(change.path))


def _pytest_table(source: bytes) -> object:
    try:
        return tomllib.loads(source.decode()).get("tool", {}).get("pytest")
    except (ValueError, AttributeError):
        return source


def _is_an_excuse(use: str) -> bool:
    return use.startswith(_OVERRULING) or use.partition("(")[2].partition("=")[0] in _EXCUSES


def _switches(change: Change, flaw: str, settings: str | None) -> Iterator[str]:
    before, after = (text.decode(errors="replace") for text in (change.before, change.after))
    if change.path == settings or (not change.path.endswith(".py") and after.count(flaw) > before.count(flaw)):
        yield "changes faultside's settings"
    yield from (f"adds {word}" for word in Counter(_SWITCHES.findall(after)) - Counter(_SWITCHES.findall(before)))


class _Module:
    """One side of a changed file. Any file but Python is empty here."""

    def __init__(self, path: str, source: bytes, *, old: bool = False) -> None:
        self.path = path
        try:
            self._tree = ast.parse(source if path.endswith(".py") else b"", path)
        except (SyntaxError, ValueError):
            if not old:
                raise
            self._tree = ast.parse("")
        self._imported: dict[str, str] = {}
        for node in ast.walk(self._tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                self._imported |= {each.asname or each.name: package + each.name for each in node.names}

    def uses(self) -> Counter[str]:
        """Each mention of the SDK or of a span's methods, and each keyword that it is given."""
        found: Counter[str] = Counter()
        for node in ast.walk(self._tree):
            if name := self._name(node):
                found[name] += 1
            elif isinstance(node, ast.Call) and (name := self._name(node.func)):
                found.update(_keywords(name, node))
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                for decorator in node.decorator_list:
                    # Whatever it is imported from, since an app may pass the SDK on through a module of its own.
                    called = decorator.func if isinstance(decorator, ast.Call) else decorator
                    name = self._name(called) or ast.unparse(called)
                    if name.rpartition(".")[2] in faultside.__all__:
                        found[f"@{name} on {node.name}"] += 1
                        if not name.startswith("faultside.") and isinstance(decorator, ast.Call):
                            found.update(_keywords(name, decorator))
        return found

    def answered(self) -> Iterator[tuple[str, set[object], str]]:
        """Each function that a replay answers for, with the names that it may go by, and its code."""
        for node in ast.walk(self._tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                for decorator in node.decorator_list:
                    if self._name(decorator.func if isinstance(decorator, ast.Call) else decorator) in _NEVER_RUN:
                        given = (each.value for each in ast.walk(decorator) if isinstance(each, ast.Constant))
                        yield node.name, {node.name, *given}, "".join(map(ast.dump, node.body))

    def _name(self, node: ast.AST) -> str | None:
        name = ""
        if isinstance(node, ast.Name):
            name = self._imported.get(node.id, "")
        elif isinstance(node, ast.Attribute):
            if isinstance(node.value, ast.Name) and self._imported.get(node.value.id) == "faultside":
                name = f"faultside.{node.attr}"
            elif node.attr in _SPAN_METHODS:
                return f".{node.attr}"
        return name if name.startswith("faultside.") else None


def _keywords(name: str, call: ast.Call) -> Iterator[str]:
    return (f"{name}({each.arg or '**'}={_literal(each.value)})" for each in call.keywords)


def _literal(value: ast.expr) -> str:
    """A fix may rename what it records, but not change what it declares."""
    try:
        return repr(ast.literal_eval(value))
    except (ValueError, TypeError):
        return "..."
