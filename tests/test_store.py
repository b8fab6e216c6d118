import os
import shutil
import subprocess
from dataclasses import replace

import pytest

from groundling import ModelError
from groundling.cards import CARD
from groundling.tagger import store
from groundling.tagger.catalog import TOKENIZER, WEIGHTS, find_model
from tests.helpers import COMMAND, CONTEXT, WRONG, run

FAST = find_model("fast")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch, detector):
    monkeypatch.setenv("GROUNDLING_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_two_first_runs_at_once_after_a_killed_one_then_damage(cache):
    leftover = cache / f"{store._key(FAST)}.draft"
    leftover.mkdir(parents=True)
    (leftover / "weights.bin").write_bytes(b"half")
    runs = [subprocess.Popen([*COMMAND, "download"], stdout=subprocess.PIPE, text=True) for _ in range(2)]
    [printed] = {each.communicate()[0].strip() for each in runs}
    folder = store.prepared(FAST)
    assert printed == str(folder)
    assert [path for path in cache.iterdir() if path.is_dir()] == [folder]

    whole = (folder / "weights.bin").read_bytes()
    with (folder / "weights.bin").open("r+b") as file:
        file.seek(len(whole) // 2)
        file.write(os.urandom(8))
    assert (store.prepared(FAST) / "weights.bin").read_bytes() == whole


def test_a_named_folder_serves_offline_and_is_then_not_needed(tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "HF_HUB_CACHE": str(tmp_path / "hub")}
    missing = run("download", env=offline)
    assert missing.returncode == 2
    assert "GROUNDLING_BASE" in missing.stderr
    for name in (WEIGHTS, TOKENIZER):
        (tmp_path / name).symlink_to(FAST.base.file(name))
    assert run("download", env=offline | {"GROUNDLING_BASE": str(tmp_path)}).returncode == 0
    assert run("check", "--answer", WRONG, "--context", CONTEXT, env=offline).returncode == 1


def test_other_base_files_are_refused(tmp_path, monkeypatch):
    (tmp_path / TOKENIZER).write_text("{}")
    monkeypatch.setenv("GROUNDLING_BASE", str(tmp_path))
    with pytest.raises(ModelError, match=r"is not the tokenizer\.json of"):
        store.prepared(FAST)


def test_an_unwritable_cache_says_what_to_do(cache):
    cache.write_text("a file")
    with pytest.raises(ModelError, match="GROUNDLING_CACHE"):
        store.prepared(FAST)


def test_the_key_follows_the_weights_and_not_the_threshold(tmp_path):
    copy = find_model(shutil.copytree(FAST.folder, tmp_path / "copy"))
    assert store._key(replace(copy, threshold=0.9)) == store._key(FAST)
    copy.ranges.write_bytes(copy.ranges.read_bytes()[:-1] + b"\1")
    assert store._key(copy) != store._key(FAST)


@pytest.mark.parametrize(("card", "message"), [('{"format": 2, "engine": "tagger"}', "newer"), ("{", "damaged")])
def test_a_card_that_cannot_be_used_is_explained(tmp_path, card, message):
    (tmp_path / CARD).write_text(card)
    with pytest.raises(ModelError, match=message):
        find_model(tmp_path)
