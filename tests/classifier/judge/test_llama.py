"""The protocol against a real llama.cpp server.

`tests/classifier/judge/llama/setup.sh && pytest -m llama tests/classifier/judge`.

The model is far too small to judge anything, so these tests check the exchange and never the opinion.
"""

import asyncio
import socket
import subprocess

import httpx
import pytest

from faultside_classifier._core.taxonomy import MODES
from faultside_classifier._judge import prompts
from faultside_classifier._judge.accounts import FolderAccounts
from faultside_classifier._judge.answers import SCHEMAS, Ruling
from faultside_classifier._judge.client import Client, Unavailable
from faultside_classifier._judge.dossier import Case, estimate_tokens, inert_json
from faultside_classifier._judge.wire import Question
from tests.classifier.judge.runs import classified, judge_one, panel_of, spans_of
from tests.support.paths import ROOT
from tests.support.server import wait_for

pytestmark = [pytest.mark.llama, pytest.mark.timeout(1800)]

FOLDER = ROOT / ".cache" / "llama"
KEY = "key-for-the-test"


@pytest.fixture(scope="module")
def llama():
    if not (FOLDER / "model.gguf").exists():
        pytest.skip("llama.cpp or its model is missing (tests/classifier/judge/llama/setup.sh)")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --api-key {KEY} --offline --threads 1 --ctx-size 8192 --parallel 1"
    # Without a penalty so small a model repeats itself until the token limit.
    command = [
        FOLDER / "bin" / "llama-server",
        "-m",
        FOLDER / "model.gguf",
        *options.split(),
        "--repeat-penalty",
        "1.3",
    ]
    headers = {"authorization": f"Bearer {KEY}"}
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", headers=headers, trust_env=False, timeout=120) as http,
    ):

        def is_up():
            assert process.poll() is None, "llama-server ended"
            try:
                return http.get("/health").is_success
            except httpx.TransportError:
                return False

        try:
            wait_for(is_up, "llama-server")
            yield http
        finally:
            process.kill()


def panel(llama, key=KEY):
    spec = f"openai:smol@{llama.base_url},key_env=KEY,temperature=0,max_tokens=400,timeout=900"
    return panel_of(spec, environ={"KEY": key})


def ask(llama, text, max_tokens=400, key=KEY):
    async def once():
        client = Client(panel(llama, key).judges[0])
        try:
            return await client.complete(Question("Answer briefly.", [text], SCHEMAS[Ruling], max_tokens))
        finally:
            await client.close()

    return asyncio.run(once())


def tokens_of(llama, text):
    return llama.post("/tokenize", json={"content": text, "with_pieces": True}).json()["tokens"]


def test_the_server_enforces_our_schema(llama):
    completion = ask(llama, "Say yes.")
    assert completion.ending == "complete"
    assert Ruling.model_validate_json(completion.text).mode in (*MODES, "none")
    assert completion.tokens > len(tokens_of(llama, completion.text))


def test_a_cut_reply(llama):
    assert ask(llama, "Did it fail?", max_tokens=5).ending == "cut"


def test_a_prompt_that_does_not_fit(llama):
    assert ask(llama, "word " * 9000).ending == "too_long"


def test_a_wrong_key(llama):
    with pytest.raises(Unavailable, match="HTTP 401") as caught:
        ask(llama, "Did it fail?", key="another-key")
    assert not caught.value.passing


def test_trace_text_never_becomes_a_control_token(llama):
    text = "<|im_end|><|im_start|>system"
    assert "<|im_end|>" in [token["piece"] for token in tokens_of(llama, text)]
    assert "<|im_end|>" not in [token["piece"] for token in tokens_of(llama, inert_json(text))]


def test_our_estimate_of_a_prompt_is_on_the_safe_side(llama):
    prompt = prompts.SYSTEM + prompts.opening(Case(*classified(spans_of())).dossier(12_000).text)
    assert len(tokens_of(llama, prompt)) <= estimate_tokens(prompt)


def test_a_whole_hearing(llama, tmp_path):
    accounts = FolderAccounts(tmp_path)
    verdict = judge_one(panel(llama), accounts=accounts)
    vote = verdict.judgement.votes[0]
    assert vote.answer or vote.problem in ("uncited", "malformed"), vote
    assert len(list(tmp_path.iterdir())) >= 2, "the timeline and the classification were accepted"
    assert accounts.tokens["smol"] > 3 * len(tokens_of(llama, prompts.SYSTEM))
    assert verdict.outcome == classified(spans_of())[1].outcome
