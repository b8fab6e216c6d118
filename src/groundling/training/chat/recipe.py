"""A recipe for training a chat model: a TOML file, with overrides from the command line."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from groundling.errors import InputError
from groundling.llm.chat import ChatModel
from groundling.llm.prompts import SHORT_ANSWER

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=1)]
Chat = str | ChatModel
"""openai:NAME or hf:NAME, or a table of a `ChatModel`'s fields."""
GOLD = "gold"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ColdStart(_Table):
    source: Chat = GOLD
    """The model whose best solution for each case is learnt, or "gold" to write one from the labelled spans."""
    samples: Count = 4
    sees_gold: bool = False
    """Offline distillation: the model reasons towards spans that it has been given."""
    share: Share = 5090 / 15090
    """Of the contexts. Reinforcement learning gets the others."""


class Socratic(_Table):
    teacher: Chat | None = None
    turns: Count = 6
    good_enough: Share = 0.6
    gate: Share = 0.6
    closed_gate: Literal["stop", "retry"] = "stop"
    turn_penalty: Share = 0.2
    scale: Literal["before", "after"] = "before"
    feedback: Literal["both", "question", "analysis", "instructions"] = "both"
    allow_leaks: bool = False
    sees_gold: bool = True
    trajectory_tokens: Count = 32_768
    refills: Annotated[int, Field(ge=0)] = 3
    """Rounds in which groups whose rewards are all equal are replaced."""
    clean_weight: Share = 1.0
    """CAPO: the factor on the advantage of the class with no hallucination."""
    clean_class: Literal["predicted", "gold"] = "predicted"


class Candidates(_Table):
    generator: Chat | None = None
    labels: Chat = "bleurt"
    """rouge, bleurt, bleurt:NAME, or a chat model."""
    samples: Count = 9
    temperature: Annotated[float, Field(ge=0, le=2)] = 0.5
    max_tokens: Count = 64
    instruction: str = SHORT_ANSWER
    test_share: Share = 0.25


class Recipe(_Table):
    model: str
    """A hub name or a folder. One that `train` wrote skips the cold start."""
    data: str | None = None
    split: str | None = None
    preset: Literal["default", "paper"] = "default"
    seed: Annotated[int, Field(ge=0)] = 0
    validation: Count = 256
    """About this many cases are set aside to choose the checkpoint; at most a fifth."""
    reward: Literal["alignment", "binary"] = "alignment"
    """HCPD's."""
    cold_start: ColdStart = ColdStart()
    socratic: Socratic = Socratic()
    candidates: Candidates | None = None
    lora: dict[str, Any] | None = None
    """Fields of PEFT's `LoraConfig`. Without it, every weight is trained."""
    sft: dict[str, Any] | None = None
    """Fields of TRL's `SFTConfig`. Without it, there is no cold start."""
    rl: dict[str, Any] = {}
    """Fields of TRL's `GRPOConfig`."""


def read_recipe(path: Path, overrides: Sequence[str] = (), **given: Any) -> Recipe:
    """Each override is KEY=VALUE, with dots in the key, and a value that is TOML or else plain text."""
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        for override in overrides:
            _override(table, override)
        return Recipe.model_validate(table | {name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problems = "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise InputError(f"The recipe {path} cannot be used. {problems}.") from error
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"The recipe {path} is not valid TOML: {error}.") from error


def _override(table: dict[str, Any], text: str) -> None:
    key, equals, value = map(str.strip, text.partition("="))
    *sections, name = key.split(".")
    for section in sections:
        table = table.setdefault(section, {})
        if not isinstance(table, dict):
            raise InputError(f"--set {key}: {section} is not a table.")
    if not equals:
        raise InputError(f"Write --set as KEY=VALUE, such as rl.max_steps=100, not {text!r}.")
    try:
        table[name] = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        table[name] = value
