"""Each ends in a right result or a clear error, with nothing lost."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from groundling import Detector
from groundling.tagger import store
from groundling.tagger.catalog import find_model
from tests.helpers import COMMAND, CONTEXT, WRONG, case, cli, json_lines, run, write_jsonl

FAST = find_model("fast")
ONE_CHECK = ("check", "--answer", WRONG, "--context", CONTEXT)
pytestmark = pytest.mark.usefixtures("detector")


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, "it ended too soon"
        time.sleep(0.01)


@pytest.fixture
def log(tmp_path):
    return write_jsonl(tmp_path / "log.jsonl", [case(f"It opened in {1800 + n}.", id=n) for n in range(60)])


@pytest.fixture
def hub():
    """A stand-in for the hub that stalls half way through the weights, until it is let go."""
    stalled, let_go = threading.Event(), threading.Event()
    files = {name: FAST.base.file(name) for name in FAST.base.sha256}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if (name := self.path.rpartition("/")[2]) not in files:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("X-Repo-Commit", FAST.base.revision)
            self.send_header("ETag", FAST.base.sha256[name])
            self.send_header("Content-Length", files[name].stat().st_size)
            self.end_headers()
            return files[name]

        def do_GET(self):
            if path := self.do_HEAD():
                with path.open("rb") as file:
                    self.wfile.write(file.read(50 << 20))
                    if file.peek(1):
                        stalled.set()
                        let_go.wait()
                    shutil.copyfileobj(file, self.wfile)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", stalled, let_go
        let_go.set()
        server.shutdown()


def test_a_first_run_that_is_killed_in_its_download_and_then_in_its_build(hub, tmp_path):
    url, stalled, let_go = hub
    env = {"HF_ENDPOINT": url, "HF_HUB_CACHE": str(tmp_path / "hub"), "GROUNDLING_CACHE": str(tmp_path / "cache")}
    for is_half_way in (stalled.is_set, lambda: any(tmp_path.glob("cache/*.draft/weights.bin"))):
        with subprocess.Popen([*COMMAND, *ONE_CHECK], env=os.environ | env, stderr=subprocess.DEVNULL) as process:
            wait_until(is_half_way, process)
            process.kill()
        let_go.set()
    assert "[[1932]]" in run(*ONE_CHECK, env=env).stdout


def test_a_read_only_cache_serves_if_it_is_whole_and_is_else_explained(tmp_path):
    # Root may write anywhere, unless it gives that up.
    unprivileged = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)
    whole = shutil.copytree(prepared := store.prepared(FAST), tmp_path / "full" / prepared.name)
    (tmp_path / "empty").mkdir()
    for path in (*whole.iterdir(), whole, whole.parent, tmp_path / "empty"):
        path.chmod(0o555)
    full, empty = (
        subprocess.run(
            [*unprivileged, *COMMAND, *ONE_CHECK],
            capture_output=True,
            text=True,
            env=os.environ | {"GROUNDLING_CACHE": str(tmp_path / name)},
        )
        for name in ("full", "empty")
    )
    assert ("[[1932]]" in full.stdout, empty.returncode, "GROUNDLING_CACHE" in empty.stderr) == (True, 2, True)


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_a_disk_that_fills_loses_no_finished_row(log, tmp_path, name):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    full = run("check", log, "--out", tmp_path / name, preexec_fn=limit)
    assert (full.returncode, name in full.stderr, "--resume" in full.stderr, "Traceback" in full.stderr) == (
        2,
        True,
        True,
        False,
    )
    for out, more in ((name, ["--resume"]), (f"whole-{name}", [])):
        cli("check", log, "--out", tmp_path / out, *more)
    assert (tmp_path / name).read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


def test_ctrl_c_leaves_whole_rows_and_no_half_page(log, tmp_path):
    out, page = tmp_path / "out.jsonl", tmp_path / "report.html"
    command = [*COMMAND, "check", log, "--out", out, "--html", page]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hears_ctrl_c) as process:
        wait_until(lambda: out.exists() and out.stat().st_size, process)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read().split()[-1], process.wait()) == ("Interrupted.", 130)
    assert (json_lines(out.read_text())[0]["id"], list(tmp_path.glob("report*"))) == (0, [])


def test_ctrl_c_does_not_wait_for_a_server_that_hangs(chat, log):
    released = threading.Event()
    chat.script = lambda body: released.wait(300)
    with subprocess.Popen([*COMMAND, "check", log, "--model", "openai:scripted"], preexec_fn=hears_ctrl_c) as process:
        wait_until(lambda: chat.bodies, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    released.set()


def hears_ctrl_c():
    """A shell's background job ignores it, and so would its children."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_closed_pipe_ends_the_run_quietly(log):
    with subprocess.Popen(
        [*COMMAND, "check", log, "--json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (b"Error" in process.stderr.read(), process.wait()) == (False, 141)


def test_sixteen_threads_share_a_detector():
    detector = Detector(device="cpu")
    cases = [case(f"It opened in {1970 + n % 7}.", context=f"{CONTEXT} It has {n % 5} lamps.") for n in range(64)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(detector.check_case, cases)) == list(detector.check_many(cases))


FORK = """
import os, sys, threading
from groundling import Detector

detector, context = Detector(device="cpu"), "The bridge opened in 1974. " + "It is long and it is high. " * 40
first, done = detector.check("It opened in 1932.", context), threading.Event()

def keep_busy():
    while not done.is_set():
        detector.check("Yes.", f"{os.urandom(4).hex()} {context}")

threading.Thread(target=keep_busy).start()
for _ in range(3):
    if not (child := os.fork()):
        sys.exit(any(each.check("It opened in 1932.", context) != first for each in (detector, Detector(device="cpu"))))
    print(os.waitpid(child, 0)[1], flush=True)
done.set()
"""


def test_a_fork_after_loading_checks_and_exits():
    command = ["timeout", "--signal=KILL", "60", sys.executable, "-c", FORK]  # it ends the children too
    assert subprocess.run(command, capture_output=True, text=True).stdout.split() == ["0"] * 3
