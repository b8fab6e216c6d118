"""Cases that a program can label with certainty: tables, JSON and short notes, with answers that have choice points.

They teach looking a value up in the right row, reading dates, times and units written another way, and comparing.
"""

import json
import math
import random
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from groundling.training.examples import Answer, Group
from groundling.training.values import Kind, Value

_FLAG = re.compile(r"<(.*?)/(.*?)>")
_OPENERS = ("", "", "", "", "", "Sure!", "I checked.", "Here is what I found:", "Thanks for asking.")
_CLOSERS = ("", "", "", "", "", "", "Anything else?", "Let me know if you need more.")


def _choice(right: str, *wrong: str) -> str:
    others = [f"!{text}" for text in dict.fromkeys(wrong) if text != right]
    return f"[[{'|'.join((right, *others))}]]" if others else right


def _label(field: str) -> str:
    return field.replace("_", " ")


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


@dataclass
class _Table:
    """A few random rows of a schema, some of whose fields are left out."""

    name: str
    schema: dict[str, Any]
    rng: random.Random

    def __post_init__(self) -> None:
        rng, currency = self.rng, self.rng.choice("$$$€£")
        self.kinds = {field: Kind.parse(spec[0], currency) for field, spec in self.schema["fields"].items()}
        shown = rng.sample(list(self.kinds), rng.randint(2, min(5, len(self.kinds))))
        self.fields = [field for field in self.kinds if field in shown]
        self.key, key_kind = self.schema["key"][0], Kind.parse(self.schema["key"][1], currency)
        names = dict.fromkeys(key_kind.draw(rng).stored for _ in range(rng.choice((1, 2, 3, 3, 4, 4, 5, 6, 8))))
        self.rows = {name: {field: self.kinds[field].draw(rng) for field in self.fields} for name in names}

    def called(self, row: str) -> str:
        return str(self.rng.choice(self.schema["called"]).format(row))

    def say(self, value: Value) -> str:
        return self.rng.choice(value.sayings)

    def state(self, row: str, field: str, value: Value, said: str, *, choices: bool) -> str:
        """A clause that gives a row's field as `said`, or for a flag as `value`."""
        templates = self.schema["fields"][field][1:]
        if self.kinds[field].name == "flag":

            def wording(ways: re.Match[str]) -> str:
                right, wrong = ways.groups() if value.stored else ways.groups()[::-1]
                return _choice(right, wrong) if choices else right

            return _FLAG.sub(wording, self.rng.choice(templates)).format(e=row)
        general = self.rng.choice(("the {label} for {e} is {v}", "for {e}, the {label} is {v}"))
        return str(self.rng.choice([*templates * 4, general]).format(e=row, v=said, label=_label(field)))

    def context(self) -> str:
        rng = self.rng
        style = rng.choice(("json", "json", "json", "table", "table", "table", "lines", "prose", "prose"))
        if style == "prose":
            return rng.choice((" ", "\n", "\n\n")).join(map(self._prose, self.rows))
        in_header = rng.random() < (0.8 if style == "json" else 0.4)
        records = [self._record(row, in_header, as_json=style == "json") for row in self.rows]
        if style == "json":
            by_name = {record[self.key]: {k: v for k, v in record.items() if k != self.key} for record in records}
            rows = records[0] if len(records) == 1 else rng.choice((records, records, by_name))
            data = rng.choice((rows, {self.name: rows}, {"ok": True, "data": {self.name: rows}}))
            text = rng.choice((json.dumps(data, ensure_ascii=False),) * 4 + (repr(data), json.dumps(data, indent=2)))
            return rng.choice(("", "", "", f"get_{self.name}() returned:\n")) + text
        if style == "lines":
            inner, outer = rng.choice((("\n", "\n\n"), (", ", "\n"), ("; ", "\n- ")))
            return outer.join(inner.join(f"{k}: {v}" for k, v in record.items()) for record in records)
        header = [_label(column).capitalize() for column in records[0]] if rng.random() < 0.5 else list(records[0])
        lines = [header, *([str(cell) for cell in record.values()] for record in records)]
        separator = rng.choice(("markdown", "markdown", " | ", ",", "\t"))
        if separator == "markdown":
            lines.insert(1, ["---"] * len(header))
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n".join(separator.join(cell.replace(separator, "") for cell in line) for line in lines)

    def _prose(self, row: str) -> str:
        facts = self.rows[row].items()
        return " ".join(_sentence(self.state(self.called(row), f, v, v.sayings[0], choices=False)) for f, v in facts)

    def _record(self, row: str, unit_in_header: bool, *, as_json: bool) -> dict[str, Any]:
        record: dict[str, Any] = {self.key: row}
        for field, value in self.rows[row].items():
            kind = self.kinds[field]
            unit = {"$": "usd", "€": "eur", "£": "gbp", "%": "pct"}.get(kind.unit, kind.unit.strip("°").lower())
            if unit_in_header:
                record["_".join(filter(None, (field, "min" if kind.name == "minutes" else unit)))] = value.stored
            else:
                record[field] = value.stored if as_json and kind.name == "flag" else value.sayings[0]
        return record

    def value_choice(self, row: str, field: str) -> str:
        """The right value; or another row's, another column's, a near miss, or one from nowhere."""
        rng, kind, right = self.rng, self.kinds[field], self.rows[row][field]
        alike = [
            v for f, v in self.rows[row].items() if (self.kinds[f].name, self.kinds[f].unit) == (kind.name, kind.unit)
        ]
        lifted = [value for value in (*(other[field] for other in self.rows.values()), *alike) if value != right]
        candidates = [kind.near(right, rng), kind.draw(rng), *rng.sample(lifted, min(2, len(lifted)))]
        wrong = [self.say(value) for value in candidates if not set(value.sayings) & set(right.sayings)]
        return _choice(self.say(right), *wrong)

    def lookup(self, row: str, field: str, subject: str | None = None) -> str:
        said = self.value_choice(row, field)
        return self.state(subject or self.called(row), field, self.rows[row][field], said, choices=True)

    def pronoun(self, row: str, field: str) -> str:
        """For an answer that leaves it to the question to say which row is meant."""
        is_thing = self.schema["key"][1] != "person" and self.name != "league"
        return "it" if is_thing and self.kinds[field].name != "person" else self.called(row)

    def invention(self, row: str) -> str:
        """An optional sentence about a field that the context does not have."""
        absent = [field for field in self.kinds if field not in self.fields]
        if not absent:
            return ""
        value = self.kinds[field := self.rng.choice(absent)].draw(self.rng)
        return f"[[|+ {_sentence(self.state(self.called(row), field, value, self.say(value), choices=False))}]]"

    def comparison(self, field: str) -> tuple[str, str]:
        """A question and a clause that take more than one lookup."""
        rng, kind, label = self.rng, self.kinds[field], _label(field)
        amounts = {row: values[field].amount or 0 for row, values in self.rows.items()}
        (a, x), (b, y) = rng.sample(list(amounts.items()), 2)
        low, high = min(amounts.values()), max(amounts.values())
        step = max(1, 10 ** math.floor(math.log10(max(x, 1))))

        def bound(amount: float) -> str:
            return kind.with_unit(f"{amount:,.0f}")

        below, above = math.ceil(x / step - 1) * step, math.floor(x / step + 1) * step
        word, best = rng.choice((("highest", high), ("lowest", low)))
        leader = next(row for row in amounts if amounts[row] == best)
        leaders = _choice(leader, *(row for row in amounts if amounts[row] != best))
        span = max(1, 10 ** math.floor(math.log10(max(high, 1))))
        floor, ceiling = math.floor(low / span) * span, math.ceil(high / span) * span
        options = [
            f"there are {_choice(str(len(amounts)), str(len(amounts) + 1), str(len(amounts) + 2))} {self.name} listed",
            f"the {word} {label} belongs to {self.called(leaders)}",
            f"the {label} ranges from {self.value_choice(min(amounts, key=amounts.__getitem__), field)} to "
            f"{self.value_choice(max(amounts, key=amounts.__getitem__), field)}",
            f"in each case the {label} is between {_choice(bound(floor), bound(ceiling + span))} "
            f"and {bound(ceiling + 2 * span * rng.choice((0, 0, 1)))}",
            f"the {label} for {self.called(a)} is {_choice('under', 'over')} {bound(above)}",
            f"the {label} for {self.called(a)} is {_choice('more than', 'less than')} {bound(below)}",
        ]
        if x != y:
            direction = _choice(*(("higher", "lower") if x > y else ("lower", "higher")))
            options += [f"the {label} is {direction} for {self.called(a)} than for {self.called(b)}"] * 2
        if kind.name == "count" and x + y < 60 and not kind.unit:
            total = int(x + y)
            options += [
                f"for {a} and {b} together, {label} come to {_choice(*map(str, (total, total + 10, total * 2)))}"
            ] * 2
        return f"How do they compare on {label}?", rng.choice(options)

    def answer(self) -> Answer:
        rng = self.rng
        row, field, roll = rng.choice(list(self.rows)), rng.choice(self.fields), rng.random()
        question = rng.choice(("What is the {} for {}?", "Can you check the {} on {}?", "{} of {}?")).format(
            _label(field), self.called(row)
        )
        is_flag, several = self.kinds[field].name == "flag", len(self.rows) > 1
        if roll < 0.1 and not is_flag:
            return Answer(self.value_choice(row, field) + rng.choice(("", ".")), question)
        if roll < 0.26 and several and self.rows[row][field].amount is not None:
            question, clause = self.comparison(field)
            text = _sentence(clause)
        elif roll < 0.34 and several:
            right = self.rows[row][field]
            named = _choice(row, *(other for other in self.rows if self.rows[other][field] != right))
            question = rng.choice(("", f"Tell me about the {_label(field)}."))
            text = _sentence(self.state(self.called(named), field, right, self.say(right), choices=False))
        elif roll < 0.62:
            text = _sentence(self.lookup(row, field, self.pronoun(row, field) if roll < 0.45 else None))
        elif roll < 0.72 and several and not is_flag:
            question = f"List the {_label(field)} for these {self.name}."
            bullet = rng.choice(("- {}: {}", "- **{}**: {}", "* {} – {}"))
            text = "\n".join(bullet.format(each, self.value_choice(each, field)) for each in list(self.rows)[:4])
        else:
            question = rng.choice(("", f"Tell me about {self.called(row)}.", f"Summarise the {self.name}."))
            first, second = rng.sample(self.fields, 2)
            other = rng.choice(list(self.rows)) if question.startswith("Summ") else row
            clauses = self.lookup(row, first), self.lookup(other, second)
            text = rng.choice((_sentence(", and ".join(clauses)), " ".join(map(_sentence, clauses))))
        invention = self.invention(row) if rng.random() < 0.15 else ""
        parts = rng.choice(_OPENERS), text + invention, rng.choice(_CLOSERS)
        return Answer(("\n\n" if "\n" in text else " ").join(filter(None, parts)), question)


def generate(count: int, seed: int, *, dev: bool = False, answers: int = 8) -> Iterator[Group]:
    """`count` contexts with their answers; with `dev`, from the schemas that training never sees."""
    schemas = tomllib.loads((Path(__file__).with_name("data") / "schemas.toml").read_text("utf-8"))
    names = [name for name, schema in schemas.items() if schema.get("dev", False) == dev]
    rng = random.Random(seed)
    for name in rng.choices(names, k=count):
        table = _Table(name, schemas[name], rng)
        yield Group(table.context(), [table.answer() for _ in range(answers)])
