"""How near an answer is to its references, from 0 to 1."""

from collections.abc import Callable, Sequence

from groundling.errors import ModelError
from groundling.hardware import chosen_device
from groundling.llm.backends import connect
from groundling.llm.chat import Chat, ChatModel, Request
from groundling.llm.prompts import conversation
from groundling.llm.replies import Form, Score, parse, schema_of
from groundling.text.rouge import rouge_l

Similarity = Callable[[str, str, Sequence[str]], float]
"""Of a question, an answer and the references."""
_BLEURT = "Elron/bleurt-large-512"
_GRADING = """Does the answer mean the same as one of the references, as an answer to the question? Reply in JSON: \
{"score": a whole number from 1 (it is another answer) to 10 (it is the same)}"""


class _Grade(Form):
    score: Score


def similarity_by(labels: str | ChatModel, cache: str | None = None) -> Similarity:
    if labels == "rouge":
        return lambda _, answer, references: max(rouge_l(each, answer) for each in references)
    if isinstance(labels, str) and labels.partition(":")[0] == "bleurt":
        return _bleurt(labels.partition(":")[2] or _BLEURT)
    return _graded_by(connect(ChatModel.of(labels), cache=cache))


def _bleurt(name: str) -> Similarity:
    import torch
    from transformers import AutoModelForSequenceClassification

    from groundling.llm.pretrained import Encoder

    encoder = Encoder(AutoModelForSequenceClassification, name, chosen_device("auto"), dtype=torch.float32)
    if encoder.network.config.num_labels != 1:
        raise ModelError(f"{name} is not a BLEURT checkpoint: it gives more than one number for a pair.")
    return lambda _, answer, references: max(
        float(output.logits.max()) for output, _mask in encoder.read(references, [answer] * len(references))
    )


def _graded_by(chat: Chat) -> Similarity:
    def grade(question: str, answer: str, references: Sequence[str]) -> float:
        messages = conversation(_GRADING, question=question, references="\n".join(references), answer=answer)
        [reply] = chat.complete(Request(messages, chat.model.max_tokens or 1024, schema=schema_of(_Grade)))
        return parse(_Grade, reply, answer).score / 10

    return grade
