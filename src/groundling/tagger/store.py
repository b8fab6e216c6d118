"""Prepare a model once, and keep it in the user's cache."""

import hashlib
import json
import os
import shutil
import zlib
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from groundling.errors import ModelError
from groundling.tagger.catalog import TOKENIZER, Model

FOLD_TABLE = "fold.npy"
_CHECKSUMS = "checksums.json"
_RECIPE = ("architecture.py", "graph.py", "store.py", "tokens.py")  # the code that decides what a prepared model holds


def cache_root() -> Path:
    return Path(os.environ.get("GROUNDLING_CACHE") or user_cache_path("groundling", appauthor=False)).expanduser()


def prepared(model: Model) -> Path:
    """The folder of a model that is ready to run. It is built first if it is missing or damaged."""
    folder = cache_root() / _key(model)
    if _is_whole(folder):
        return folder
    from filelock import FileLock

    draft = folder.with_suffix(".draft")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not _is_whole(folder):  # another process may have built it while we waited
                for leftover in (draft, folder):
                    shutil.rmtree(leftover, ignore_errors=True)
                draft.mkdir()
                _build(model, draft)
                draft.rename(folder)
    except OSError as error:
        raise ModelError(
            f"Cannot write the model to {folder.parent}: {error.strerror}. Set GROUNDLING_CACHE to another folder."
        ) from error
    return folder


def _key(model: Model) -> str:
    digest = hashlib.sha256(repr((model.base, model.evidence_heads)).encode())
    for path in (model.adapter, model.ranges, *map(Path(__file__).with_name, _RECIPE)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def _checksums(folder: Path) -> dict[str, int]:
    sums = {path.name: 0 for path in folder.iterdir() if path.name != _CHECKSUMS}
    for name in sums:
        with (folder / name).open("rb") as file:
            while block := file.read(1 << 20):
                sums[name] = zlib.crc32(block, sums[name])
    return sums


def _is_whole(folder: Path) -> bool:
    """Damaged weights would still load, and give wrong results, so every byte is checked."""
    try:
        return bool(json.loads((folder / _CHECKSUMS).read_bytes()).items() <= _checksums(folder).items())
    except (OSError, ValueError):
        return False


def _build(model: Model, folder: Path) -> None:
    from safetensors.numpy import load_file
    from tqdm import tqdm

    from groundling.tagger.architecture import Weights
    from groundling.tagger.graph import write_graphs
    from groundling.tagger.tokens import Tokenizer

    shutil.copyfile(model.base.file(TOKENIZER), folder / TOKENIZER)
    np.save(folder / FOLD_TABLE, Tokenizer(folder / TOKENIZER).fold_table())
    weights = Weights(model)
    ranges = {name: values.astype(np.float32) for name, values in load_file(model.ranges).items()}
    layers = write_graphs(weights, ranges, folder)
    for _ in tqdm(layers, "Preparing the model (once)", weights.depth, unit="layer"):
        pass
    (folder / _CHECKSUMS).write_text(json.dumps(_checksums(folder)))
