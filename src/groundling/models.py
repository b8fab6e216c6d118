"""From what a user calls a model to its card."""

import os
from pathlib import Path

from groundling.baselines.catalog import BASELINE_PREFIX, BaselineCard
from groundling.cards import CARD, reading_card
from groundling.engine import Card
from groundling.errors import InputError
from groundling.llm.catalog import ChatCard
from groundling.llm.chat import LOCAL_PREFIX, REMOTE_PREFIX, ChatModel, Method
from groundling.tagger.catalog import SHIPPED, find_model

ModelName = str | os.PathLike[str] | ChatModel


def find_card(model: ModelName, method: Method) -> Card:
    if not isinstance(model, str | os.PathLike | ChatModel):
        raise InputError(f"A model must be a name, a folder or a ChatModel, not {type(model).__name__}.")
    if model in SHIPPED:
        return find_model(str(model))
    if isinstance(model, ChatModel) or str(model).startswith((REMOTE_PREFIX, LOCAL_PREFIX)):
        return ChatCard(ChatModel.of(model), method)
    if str(model).startswith(BASELINE_PREFIX):
        return BaselineCard.named(str(model), method)
    folder = Path(model).expanduser().absolute()
    if not (folder / CARD).is_file():
        raise InputError(
            f"Unknown model {str(model)!r}. Use {', '.join(SHIPPED)}, openai:NAME, hf:NAME, baseline:NAME, or a "
            "folder that 'train' or 'calibrate' wrote."
        )
    with reading_card(folder) as card:
        if card["engine"] == "tagger":
            return find_model(folder)
        return (BaselineCard if card["engine"] == "baseline" else ChatCard).stored(folder, card, method)
