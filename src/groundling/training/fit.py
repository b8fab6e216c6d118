"""The training loop, under Accelerate: one process or many, with checkpoints."""

import json
import random
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs
from safetensors.torch import save_file
from torch import Tensor, nn
from tqdm import tqdm

from groundling.hardware import chosen_device, has_bfloat16
from groundling.tagger.architecture import Weights
from groundling.tagger.catalog import Model
from groundling.tagger.engine import Tagger
from groundling.tagger.network import Adapted, Network
from groundling.training.batches import Batch, Sample, make_batch

CHECKPOINT = "checkpoint.pt"
_CHECKPOINT_STEPS = 20
_RANGE_BATCHES = 4


@dataclass(frozen=True)
class Settings:
    learning_rate: float = 1e-4
    batch_tokens: int = 2000
    dropout: float = 0.0
    seed: int = 0
    keep: float = 0.0
    """The share of the starting weights that is averaged into the result, which undoes some forgetting."""


def start_accelerator() -> Accelerator:
    native = has_bfloat16(chosen_device("auto"))
    unchanging = DistributedDataParallelKwargs(broadcast_buffers=False, find_unused_parameters=True)
    return Accelerator(mixed_precision="bf16" if native else "no", kwargs_handlers=[unchanging])


def plan_batches(epochs: Iterable[list[Sample]], settings: Settings) -> list[list[Sample]]:
    """Batches that mix every set: they learn much faster than batches of like length."""
    rng, room = random.Random(settings.seed), 0
    batches: list[list[Sample]] = []
    for samples in epochs:
        for sample in rng.sample(samples, len(samples)):
            if room < sample.size() / 2:
                batches.append([])
                room = settings.batch_tokens
            batches[-1].append(sample)
            room -= sample.size()
    return batches


def fit(
    start: Model, out: Model, plan: list[list[Sample]], teacher: Tagger, settings: Settings, accelerator: Accelerator
) -> None:
    """Train from `start` and write the adapter and its ranges to `out`, going on from a checkpoint if one is there."""
    network = Network(Weights(start))
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = settings.dropout
        if isinstance(module, Adapted) and accelerator.mixed_precision == "bf16":
            module.weight = module.weight.bfloat16()  # once, rather than at every step
    initial = [parameter.detach().clone() for parameter in network.parameters()]
    optimizer = torch.optim.AdamW(network.parameters(), settings.learning_rate, (0.9, 0.98), weight_decay=0.01)
    wrapped, stepper = accelerator.prepare(network, optimizer)
    checkpoint, done = out.folder / CHECKPOINT, 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu")
        network.load_state_dict(saved["network"])
        stepper.load_state_dict(saved["optimizer"])
        done = saved["done"]
    contexts = (sample.group.context for samples in plan[:200] for sample in samples)
    others = [context for context in contexts if isinstance(context, str) and 200 < len(context) < 2000]

    def batch_at(index: int) -> Batch:
        torch.manual_seed(settings.seed + index)  # so that a resumed run is the same run
        return make_batch(plan[index % len(plan)], teacher, others, random.Random(f"{settings.seed} {index}"))

    steps = -(-len(plan) // accelerator.num_processes)
    hidden = not accelerator.is_main_process
    for step in (progress := tqdm(range(done, steps), "Training", steps, initial=done, unit="step", disable=hidden)):
        pace = min((step + 1) / min(150, 1 + steps / 10), 1, (1 - step / steps) / 0.7)
        stepper.param_groups[0]["lr"] = settings.learning_rate * pace
        index = step * accelerator.num_processes + accelerator.process_index
        batch = next(batch for batch in map(batch_at, range(index, index + len(plan))) if batch.contexts)
        loss = batch.loss(wrapped(batch.contexts, batch.answers)) / (0.4 * settings.batch_tokens)
        accelerator.backward(loss)
        accelerator.clip_grad_norm_(network.parameters(), 1.0)
        stepper.step()
        stepper.zero_grad()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        if (step + 1) % _CHECKPOINT_STEPS == 0 and accelerator.is_main_process:
            state = {"network": network.state_dict(), "optimizer": stepper.state_dict(), "done": step + 1}
            torch.save(state, checkpoint.with_suffix(".draft"))
            checkpoint.with_suffix(".draft").replace(checkpoint)
    if accelerator.is_main_process:
        for parameter, before in zip(network.parameters(), initial, strict=True):
            parameter.detach().lerp_(before.to(parameter.device), settings.keep)
        shape = {
            "depth": len(network.layers),
            "context_depth": network.context_depth,
            "rank": len(network.linears()[0].a),
        }
        _save(network.adapter(), out.adapter, shape=json.dumps(shape))
        _save(_measure_ranges(network.eval(), map(batch_at, range(min(_RANGE_BATCHES, len(plan))))), out.ranges)
    accelerator.wait_for_everyone()
    accelerator.free_memory()


def _save(tensors: dict[str, Tensor], path: Path, **facts: str) -> None:
    save_file({name: value.detach().half().cpu() for name, value in tensors.items()}, path, facts)


@torch.no_grad()
def _measure_ranges(network: Network, batches: Iterable[Batch]) -> dict[str, Tensor]:
    """The largest input in each channel of each linear layer, which quantising needs."""
    ranges: dict[str, Tensor] = {}

    def record(linear: Adapted, inputs: tuple[Tensor, ...]) -> None:
        peak = inputs[0].abs().amax(0).float()
        ranges[linear.range_key] = torch.maximum(ranges.get(linear.range_key, peak), peak)

    for linear in network.linears():
        linear.register_forward_pre_hook(record)
    for batch in batches:
        if batch.contexts:
            network(batch.contexts, batch.answers)
    return ranges
