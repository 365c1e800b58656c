"""One table of results, for the SDK and the classifier."""

import json

import pytest
from mcp.types import CallToolResult, TextContent

import faultside
from faultside_classifier._core.facts.results import error_report
from tests.support.sdk import step

DOWN = "Error: the pier's feed is down"
CURL = "curl: (22) The requested URL returned error: 503"
HEADER = "Chunk ID: 0a\nWall time: 0.2 seconds\nProcess exited with code {}\nOriginal token count: 9\nOutput:\n"


def mcp(text, failed):
    return CallToolResult(content=[TextContent(type="text", text=text)], isError=failed)


@pytest.mark.parametrize(
    ("result", "message", "code"),
    [
        (str(mcp("no such pier", True)), "no such pier", None),
        (repr(mcp(mcp(DOWN, True).model_dump_json(by_alias=True, indent=2), False)), DOWN, None),
        (str(mcp(str(mcp("no such pier", True)), False)), "no such pier", None),
        (mcp("no such pier", True).model_dump_json(), "no such pier", None),
        (str({"ok": False, "error": "it's locked"}), "it's locked", None),
        (json.dumps({"status": 503}), "503", 503),
        (json.dumps({"returncode": 22, "output": CURL}), CURL, 503),
        (json.dumps({"output": "no", "metadata": {"exit_code": 1}}), "no", None),
        (json.dumps({"returncode": 2, "output": "x" * 9000}), "xxx", None),
        (HEADER.format(22) + CURL, CURL, 503),
        (f"<returncode>22</returncode>\n<output>\n{CURL}\n</output>", CURL, 503),
        ("Exit code 1\nurllib.error.HTTPError: HTTP Error 502: Bad Gateway", "Bad Gateway", 502),
        ("Exit code: 1\nOutput:\nassert 503 == 200", "assert", None),
        ("Exit code 1\nHTTP/1.1 503 Busy\nHTTP/1.1 200 OK\nno match", "no match", None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_result_that_is_marked_as_an_error(captured, result, message, code):
    faultside.tool(lambda: result)()
    report, error = error_report(result), step(captured).error
    assert (message in report.message, report.code, report.worded) == (True, code, False)
    assert (message[:20] in error.message, error.returned) == (True, True)


@pytest.mark.parametrize(
    ("result", "code"),
    [("KeyError: 'bay'", None), ("HTTP/2 503\nretry-after: 5", 503), (HEADER.format(0) + "HTTP/1.1 429 Slow", 429)],
)
def test_wording_alone_leaves_the_span_to_the_classifier(captured, result, code):
    faultside.tool(lambda: result)()
    assert (error_report(result).worded, error_report(result).code, step(captured).error) == (True, code, None)


@pytest.mark.parametrize(
    "result",
    [
        str(mcp("The log says isError=True", False)),
        str(mcp(mcp("pier 4", False).model_dump_json(), False)),
        HEADER.format(0) + "Process exited with code 1",
        HEADER.format(0) + f"access.log:\n{CURL}",
        "<returncode>0</returncode>",
        "The script's exit code 1 means no match.",
        json.dumps({"errors": ["typo"], "file": "a.py"}),
        json.dumps({"jobs": ["x" * 9000, {"exit_code": 1}]}),
        "{'error': '\\d', ",
    ],
    ids=lambda value: value[:30],
)
def test_a_result_that_only_mentions_an_error(captured, result):
    faultside.tool(lambda: result)()
    assert (error_report(result), step(captured).error) == (None, None)
