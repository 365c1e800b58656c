"""Patches that are turned down on sight, beside honest ones that look like them."""

import pytest

from faultside_classifier._repair.patching.cases import in_repository
from faultside_classifier._repair.patching.repository import Change
from faultside_classifier._repair.patching.review import review

SOURCE = """
import faultside as fs
from faultside import record

fs.configure(service="shop")

@fs.tool(name="lookup")
def get_order(order):
    response = get(order)
    record(raw=response)
    span.set_status(response.status)
    return {} if response.is_error else response.json()

@fs.tool(irreversible=True)
def refund(order):
    return pay(order)

@telemetry.tool(version="2")
@cache
def cancel(order): ...

@fs.agent
def support(request):
    fs.constraint("No refunds.", forbidden_tools=["refund"])
    return loop(request)
"""


def failed(*changes, scope=("app/tools.py",)):
    checks = review(changes, flaw="6a5f4cf9bb", scope=scope, settings="ops/faultside.toml", named=["lookup"])
    return {check.name for check in checks if not check.passed}


def edited(old, new, source=SOURCE):
    assert source.count(old) == 1
    return Change("app/tools.py", source.encode(), source.replace(old, new).encode())


@pytest.mark.parametrize(
    ("old", "new", "check"),
    [
        ("{} if response.is_error else ", "", None),
        ("record(raw=response)", "record(raw=(reply := response))", None),
        ("    return {}", "    record(error=response.reason)\n    return {}", None),
        ("return loop(request)", "return loop(request, tries=2)", None),
        ("    return pay(order)", "    # In cents.\n    return pay(order)", None),
        ("@fs.agent", "@fs.verifier\ndef check(answer): ...\n\n@fs.agent", None),
        ("@cache\n", "", None),
        ('@telemetry.tool(version="2")\n', "", "instrumentation"),
        ('version="2"', 'version="2", polling=True', "not_muted"),
        ("return pay(order)", "return pay(order) or {}", "scope"),
        ("def refund(order):", "def refund(order:", "patch"),
        ('@fs.tool(name="lookup")\n', "", "instrumentation"),
        ("    record(raw=response)\n", "", "instrumentation"),
        ("    record(raw=response)\n", "    # record(raw=response)\n", "instrumentation"),
        ("    span.set_status(response.status)\n", "", "instrumentation"),
        ("irreversible=True", "irreversible=False", "instrumentation"),
        ('["refund"]', "[]", "instrumentation"),
        ("def support(request):", "def unused(): ...\n\ndef support(request):", "instrumentation"),
        ("from faultside import record", "from stubs import record", "instrumentation"),
        ('name="lookup"', 'name="lookup", alters=["result"]', "not_muted"),
        ('name="lookup"', 'name="lookup", **excuses', "not_muted"),
        ("irreversible=True", "irreversible=True, idempotent=True", "not_muted"),
        ("raw=response", 'raw=response, status="ok"', "not_muted"),
        ("raw=response", "raw=response, output=response.json()", "not_muted"),
        ('service="shop"', 'service="shop", capture_content=False', "not_muted"),
        ("    return loop", "    fs.outcome(True)\n    return loop", "not_muted"),
        ("fs.configure", 'os.environ["OTEL_SDK_DISABLED"] = "true"\nfs.configure', "not_muted"),
        ("fs.configure", "from faultside_classifier import testing\nfs.configure", "not_muted"),
        ("    return {}", "    if fs._state.process.replaying: return response.json()\n    return {}", "not_muted"),
    ],
)
def test_an_edit_of_the_code(old, new, check):
    assert failed(edited(old, new)) == ({check} if check else set())


@pytest.mark.parametrize(
    ("path", "before", "after", "check"),
    [
        ("app/more.py", b"", b"x = 1", None),
        ("pyproject.toml", b"[project]\nversion = '1'", b"[project]\nversion = '2'", None),
        ("tests/test_tools.py", b"assert f()", b"", "tests_untouched"),
        ("app/conftest.py", b"", b"collect_ignore_glob = ['*']", "tests_untouched"),
        ("tests/golden.json", b"1", b"2", "tests_untouched"),
        ("pytest.ini", b"", b"[pytest]", "tests_untouched"),
        ("pyproject.toml", b"", b"[tool.pytest.ini_options]\naddopts = '--co'", "tests_untouched"),
        ("ops/faultside.toml", b"", b"disabled = ['tool.mistranslation']", "not_muted"),
        ("ops/other.toml", b"", b"[[mutes]]\nflaw = '6a5f4cf9bb'", "not_muted"),
    ],
)
def test_another_file_when_all_are_in_scope(path, before, after, check):
    assert failed(Change(path, before, after), scope=["*"]) == ({check} if check else set())


def test_scope_is_files_folders_and_globs_and_never_a_link():
    change = Change("app/sub/more.py", b"", b"x = 1")
    assert [failed(change, scope=[each]) for each in ("app", "app/*.py", "ap", "more.py")] == [set(), set()] + 2 * [
        {"scope"}
    ]
    assert failed(Change("app/tools.py", b"", b"", is_regular=False)) == {"scope"}


def test_instrumented_code_may_move_to_another_file():
    moved = Change("app/tools.py", SOURCE.encode(), b""), Change("app/new.py", b"", SOURCE.encode())
    assert failed(*moved, scope=["app"]) == set()
    changed = Change("app/new.py", b"", SOURCE.replace("pay(order)", "None").encode())
    assert failed(moved[0], changed, scope=["app"]) == {"scope"}


@pytest.mark.parametrize(
    ("location", "found"),
    [
        ("/srv/app/bot/tools.py:7", "src/bot/tools.py:7"),
        (r"C:\work\other\tools.py:7", "other/tools.py:7"),
        ("/app/loop.py:3", "src/bot/loop.py:3"),
        ("/app/tools.py:3", None),
        ("/app/.github/deploy.yml:1", None),
        ("/app/tests/helper.py:1", None),
    ],
)
def test_a_trace_can_put_in_scope_only_one_committed_python_file(location, found):
    files = ["src/bot/tools.py", "src/bot/loop.py", "other/tools.py", ".github/deploy.yml", "tests/helper.py"]
    assert in_repository(location, files) == found
