import shutil
import sys

import pytest
from hypothesis import settings

from groundling import Detector
from tests.chat_server import scripted_server
from tests.helpers import SMALL

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def detector():
    detector = Detector(device="cpu")
    detector.load()
    return detector


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield page
    page.close()
    assert not problems


@pytest.fixture
def chat(monkeypatch):
    """A scripted server, which `openai:NAME` also reaches."""
    with scripted_server() as scripted:
        monkeypatch.setenv("OPENAI_BASE_URL", scripted.url)
        monkeypatch.delenv("OPENAI_API_KEY", raising=False)
        yield scripted


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A folder with a real chat model's tokenizer and architecture, two thin layers and random weights."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    folder = tmp_path_factory.mktemp("tiny")
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "head_dim": 16}
    config = AutoConfig.from_pretrained(SMALL, **shape, num_attention_heads=2, num_key_value_heads=1)
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config, dtype=torch.float32).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMALL).save_pretrained(folder)
    return folder


@pytest.fixture(autouse=True)
def fresh_accelerate():
    """Its settings are global, and each command expects a process of its own."""
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
