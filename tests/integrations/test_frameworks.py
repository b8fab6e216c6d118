"""Each integration inside its real framework, with a fake chat model."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest

from tests.helpers import CONTEXT, QUESTION, RIGHT, WRONG

FOREIGN = "Die Brücke wurde im Jahr 1932 eröffnet."
REPLIES = {"right": RIGHT, "wrong": WRONG, "foreign": FOREIGN}


@pytest.fixture(scope="module")
def proxy(tmp_path_factory, detector):
    folder = tmp_path_factory.mktemp("litellm")
    models = [
        {"model_name": n, "litellm_params": {"model": "openai/fake", "mock_response": r, "api_key": "x"}}
        for n, r in REPLIES.items()
    ]
    guardrail = {
        "guardrail": "groundling.integrations.litellm.GroundlingGuardrail",
        "mode": "post_call",
        "default_on": True,
    }
    guardrails = [{"guardrail_name": "groundling", "litellm_params": guardrail}]
    (folder / "config.yaml").write_text(json.dumps({"model_list": models, "guardrails": guardrails}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [
        Path(sys.executable).with_name("litellm"),
        "--config",
        "config.yaml",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    key = f"sk-{os.urandom(16).hex()}"
    with subprocess.Popen(command, cwd=folder, env=os.environ | {"LITELLM_MASTER_KEY": key}) as process:
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{port}", headers={"authorization": f"Bearer {key}"}, timeout=60
        )
        try:
            for _ in range(180):
                try:
                    client.get("/health/liveliness")
                    break
                except httpx.ConnectError:
                    assert process.poll() is None
                    time.sleep(1)
            yield client
        finally:
            process.terminate()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", REPLIES)
def test_litellm(proxy, model, stream):
    messages = [{"role": "system", "content": CONTEXT}, {"role": "user", "content": QUESTION}]
    response = proxy.post("/chat/completions", json={"model": model, "messages": messages, "stream": stream})
    bodies = [line.removeprefix("data: ") for line in response.text.splitlines() if "{" in line]
    choices = [choice for body in bodies for choice in json.loads(body).get("choices", [])]
    text = "".join(choice.get("delta", choice.get("message")).get("content") or "" for choice in choices)
    assert text == (RIGHT if model == "right" else "")
    assert model == "right" or ("not supported" if model == "wrong" else "not in English") in response.text


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize(
    ("reply", "on_error", "kept"),
    [(RIGHT, "block", True), (WRONG, "allow", False), (FOREIGN, "block", False), (FOREIGN, "allow", True)],
)
def test_langchain(reply, on_error, kept, asynchronous):
    from langchain.agents import create_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from groundling.integrations.langchain import GroundlingMiddleware

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **_):
            return self

    def look_up() -> str:
        """Facts about the bridge."""
        return CONTEXT

    call = AIMessage("", tool_calls=[{"name": "look_up", "args": {}, "id": "1"}])
    middleware = GroundlingMiddleware(replacement="No.", on_error=on_error)
    agent = create_agent(
        Model(messages=iter([call, reply])), [look_up], system_prompt="Be brief.", middleware=[middleware]
    )
    asked = {"messages": [{"role": "user", "content": QUESTION}]}
    last = (asyncio.run(agent.ainvoke(asked)) if asynchronous else agent.invoke(asked))["messages"][-1]
    assert last.text == (reply if kept else "No.")
    assert last.response_metadata["groundling"]["passed"] == (reply == RIGHT)


@pytest.mark.parametrize("reply", REPLIES.values())
def test_llama_index(reply):
    from llama_index.core import SummaryIndex
    from llama_index.core.llms import CompletionResponse, MockLLM
    from llama_index.core.schema import TextNode

    from groundling.integrations.llama_index import GroundlingEvaluator

    class Model(MockLLM):
        def complete(self, *_, **__):
            return CompletionResponse(text=reply)

    response = SummaryIndex([TextNode(text=CONTEXT)]).as_query_engine(llm=Model()).query(QUESTION)
    result = GroundlingEvaluator().evaluate_response(query=QUESTION, response=response)
    assert (result.passing, result.score > 0.5, result.invalid_result) == (
        reply == RIGHT,
        reply == RIGHT,
        reply == FOREIGN,
    )


def test_deepeval(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    from deepeval import evaluate
    from deepeval.test_case import LLMTestCase

    from groundling.integrations.deepeval import GroundlingMetric

    cases = [
        LLMTestCase(input=QUESTION, actual_output=reply, retrieval_context=[CONTEXT]) for reply in REPLIES.values()
    ]
    results = {result.actual_output: result for result in evaluate(cases, [GroundlingMetric()]).test_results}
    assert [results[reply].success for reply in REPLIES.values()] == [True, False, False]
    assert "[[1932]]" in results[WRONG].metrics_data[0].reason


def test_promptfoo(tmp_path):
    (tmp_path / "grounded.py").write_text("from groundling.integrations.promptfoo import get_assert\n")
    config = {
        "prompts": ["{{reply}}"],
        "providers": ["echo"],
        "defaultTest": {"assert": [{"type": "python", "value": "file://grounded.py", "config": {"threshold": 0.6}}]},
        "tests": [{"vars": {"reply": reply, "context": CONTEXT, "question": QUESTION}} for reply in REPLIES.values()],
    }
    (tmp_path / "promptfooconfig.json").write_text(json.dumps(config))
    env = os.environ | {"PROMPTFOO_PYTHON": sys.executable, "PROMPTFOO_CONFIG_DIR": str(tmp_path)}
    subprocess.run(["promptfoo", "eval", "--no-cache", "-o", "out.json"], cwd=tmp_path, env=env, timeout=300)
    results = {
        each["vars"]["reply"]: each for each in json.loads((tmp_path / "out.json").read_text())["results"]["results"]
    }
    assert [results[reply]["success"] for reply in REPLIES.values()] == [True, False, False]
    assert "[[1932]]" in results[WRONG]["gradingResult"]["reason"]
