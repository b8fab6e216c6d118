"""Open a chat model's back end, with its cache."""

import hashlib
import json
import os
import threading
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from groundling.extras import require
from groundling.hardware import chosen_device
from groundling.llm.chat import Chat, ChatModel, Reply, Request
from groundling.records import Usage

if TYPE_CHECKING:
    from groundling.llm.local import LocalChat

_loading = threading.Lock()


def connect(model: ChatModel, device: str = "auto", cache: str | Path | None = None) -> Chat:
    if model.is_local:
        chat: Chat = _OnSharedWeights(model, local_chat(model, device))
        where: Any = _version(model)
    else:
        from groundling.llm.remote import RemoteChat

        chat = remote = RemoteChat(model)
        where = (remote.address, dict(model.extra_body))
    return CachedChat(chat, Path(cache).expanduser(), where) if cache else chat


def local_chat(model: ChatModel, device: str) -> "LocalChat":
    """Detectors of one model share its weights."""
    require("torch", "transformers", "llguidance", "peft", extra="local", purpose=model.label)
    with _loading:
        return _shared(model.label, _version(model), chosen_device(device), os.getpid())


@lru_cache(2)
def _shared(label: str, version: int, device: str, process: int) -> "LocalChat":
    from groundling.llm.local import LocalChat

    return LocalChat(ChatModel(label), device)


def _version(model: ChatModel) -> int:
    """Changes when a folder's weights are trained anew."""
    weights = Path(model.bare_name).expanduser().glob("*.safetensors")
    return max((path.stat().st_mtime_ns for path in weights), default=0)


@dataclass
class _OnSharedWeights:
    """Keeps the caller's own settings, which the loaded model, being shared, does not have."""

    model: ChatModel
    loaded: "LocalChat"

    def complete(self, request: Request) -> list[Reply]:
        return self.loaded.complete(request)


class CachedChat:
    """Each sample is kept by itself, so that a run which wants more of them pays only for the rest."""

    def __init__(self, chat: Chat, folder: Path, where: Any) -> None:
        from diskcache import Cache, JSONDisk

        folder.mkdir(0o700, parents=True, exist_ok=True)  # replies quote users' text
        self.model, self._chat, self._where = chat.model, chat, where
        self._store = Cache(folder, disk=JSONDisk, eviction_policy="none")

    def complete(self, request: Request) -> list[Reply]:
        asked = json.dumps([self.model.label, self._where, asdict(replace(request, n=1, first=0))])
        digest = hashlib.sha256(asked.encode()).hexdigest()
        keys = [f"{digest} {request.first + index}" for index in range(request.n)]
        replies = {key: Reply(**kept | {"usage": Usage(replies=1)}) for key in keys if (kept := self._store.get(key))}
        if missing := [key for key in keys if key not in replies]:
            for key, reply in zip(missing, self._chat.complete(replace(request, n=len(missing))), strict=True):
                self._store[key], replies[key] = asdict(reply), reply
        return [replies[key] for key in keys]
