import subprocess
import sys
from pathlib import Path

from tests.chat_server import judgement, marking
from tests.helpers import serving


def test_generated_requests_get_only_responses_that_the_spec_describes(chat, tmp_path):
    chat.script = lambda body: judgement(7) if "criteria" in body["messages"][0]["content"] else marking()
    with serving("--escalate", "openai:scripted") as (url, _):
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{url}/openapi.json", "--seed", "0"]
        # A body of the right shape can still be refused, as for an empty context.
        command += ["--max-examples", "15", "--exclude-checks", "positive_data_acceptance", "--no-color"]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
