"""The forms that replies should have, and how one is found among a model's other words."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, RootModel, model_validator

from groundling.errors import ReplyError
from groundling.llm.chat import Reply
from groundling.records import Kind

_THINKING = re.compile(r"\A(?:\s*<think>.*?(?:</think>|\Z)|[^{]*?</think>)", re.DOTALL)
_OPENING = re.compile(r'\{\s*"|\[\s*["\]]')
_MOST_FALSE_STARTS = 200  # each costs a pass over the reply
_MOST_CRITERIA = 5


def _strict(schema: dict[str, Any]) -> None:
    """As OpenAI's strict mode wants it. We ourselves accept less."""
    schema.pop("description", None)
    for field in schema["properties"].values():
        field.pop("default", None)
        field.pop("title", None)
    schema.update(required=list(schema["properties"]), additionalProperties=False)


class Form(BaseModel):
    model_config = ConfigDict(json_schema_extra=_strict)


def bounded(**limits: Any) -> Any:
    """Limits for decoding, so that a small model's reply ends. A reply that passes them is still accepted."""
    return Field(json_schema_extra=limits)


def _no_truth_value(value: Any) -> Any:
    return None if isinstance(value, bool) else value


Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Score = Annotated[int, Field(ge=1, le=10), BeforeValidator(_no_truth_value)]
_lower = BeforeValidator(lambda value: str(value).strip().lower())


class Quote(Form):
    quote: Annotated[str, AfterValidator(str.strip), Field(min_length=1), bounded(maxLength=600)]
    before: Annotated[Text, bounded(maxLength=80)] = ""
    kind: Annotated[Kind, _lower] = "baseless"
    reason: Annotated[Text, bounded(maxLength=300)] = ""
    evidence: Annotated[Text, bounded(maxLength=400)] = ""

    @model_validator(mode="before")
    @classmethod
    def _from_bare_quote(cls, value: Any) -> Any:
        return {"quote": value} if isinstance(value, str) else value


class Marking(Form):
    reasoning: Annotated[Any, bounded(type="string")] = ""
    spans: list[Quote]
    makes_claim: bool = True


class QuoteList(RootModel[list[Quote]]):
    """The published form."""


class Probe(Form):
    general: Annotated[Literal["factual", "logical", "semantic", "temporal", "social"], _lower]
    name: Annotated[Text, bounded(maxLength=80)] = ""
    weight: Annotated[float, Field(ge=0, allow_inf_nan=False), bounded(enum=[step / 20 for step in range(1, 21)])]
    evidence: Annotated[Text, bounded(maxLength=240)] = ""
    score: Score


class Judgement(Form):
    makes_claim: bool = True
    criteria: Annotated[list[Probe], Field(min_length=1), bounded(maxItems=_MOST_CRITERIA)]
    score: Score

    @model_validator(mode="after")
    def _has_weight(self) -> "Judgement":
        if not 0 < sum(each.weight for each in self.criteria) < float("inf"):
            raise ValueError("the weights sum to nothing")
        return self


Parsed = TypeVar("Parsed", bound=BaseModel)


@cache
def schema_of(form: type[BaseModel]) -> dict[str, Any]:
    return form.model_json_schema()


def _json_values(text: str) -> Iterator[Any]:
    """The outermost objects and lists of strings. Nothing inside a broken one counts: its `[]` is not a verdict."""
    decoder, at, false_starts = json.JSONDecoder(strict=False), 0, 0
    while (found := _OPENING.search(text, at)) and false_starts < _MOST_FALSE_STARTS:
        try:
            value, at = decoder.raw_decode(text, found.start())
            yield value
        except (ValueError, RecursionError) as error:
            at, false_starts = max(found.end(), getattr(error, "pos", len(text))), false_starts + 1
            yield None


def parse(form: type[Parsed], reply: Reply, *given: str) -> Parsed:
    """The reply's last JSON value of the form's type, less any that it only repeats from the `given` texts."""
    if not reply.finished:
        raise ReplyError("it was cut off at the token limit")
    kind = list if issubclass(form, RootModel) else dict
    planted = [value for text in given for value in _json_values(text) if value]
    own = [value for value in _json_values(_THINKING.sub("", reply.text)) if value not in planted]
    if [] in own and any(own) and any("[]" in text for text in given):
        own = [value for value in own if value != []]
    problem = "it holds no JSON of the form asked for"
    for value in reversed(own):
        if value is None:  # an earlier value may be a draft of this broken one
            break
        if isinstance(value, kind):
            try:
                return form.model_validate(value)
            except ValueError:
                if isinstance(value, list) or form.model_fields.keys() & value.keys():
                    problem = "its JSON lacks a field, or has a value out of range"
                    break
    raise ReplyError(problem)


def parse_marking(reply: Reply, *given: str, as_published: bool) -> Marking:
    return Marking(spans=parse(QuoteList, reply, *given).root) if as_published else parse(Marking, reply, *given)
