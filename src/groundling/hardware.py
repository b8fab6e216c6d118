"""What the machine has to run a model on."""

import math
import os
import shutil
from importlib.util import find_spec
from pathlib import Path

from groundling.errors import ModelError
from groundling.extras import require


def cores() -> int:
    """ONNX Runtime would count the host's cores, and a container or a cluster's worker would then thrash."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):  # not a container, or no quota
        quota, period = allowed, 1
    return min(allowed, math.ceil(quota / period), 8)


def chosen_device(device: str) -> str:
    """What "auto" means here. A GPU that was asked for and is not there is an error."""
    if device == "cpu" or (device == "auto" and not (shutil.which("nvidia-smi") and find_spec("torch"))):
        return "cpu"  # without importing torch, which takes seconds
    require("torch", extra="local", purpose=f"device={device!r}")
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise ModelError(f"device={device!r} was asked for, but torch finds no such GPU. Use device='cpu'.")
    return device


def has_bfloat16(device: str) -> bool:
    """Where the hardware has it, it about halves the time; emulated, it would be far slower."""
    import torch

    return bool(torch.cpu._is_avx512_bf16_supported() if device == "cpu" else torch.cuda.is_bf16_supported(False))
