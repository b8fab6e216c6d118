"""Random values for generated records: how a record stores each, and the ways in which an answer may say it."""

import random
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

_GIVEN = "Ana Ben Chloe Dev Elif Femi Grace Hugo Ines Jon Kira Liam Mei Nils Omar Priya Rosa Sam Tomas Uma Wen Yara"
_FAMILY = "Abara Brandt Costa Dunn Eze Fox Gupta Hale Ito Jensen Khan Lund Moss Novak Ortiz Park Quinn Reyes Shah Voss"
_PLACES = "Austin Bergen Cork Denver Essen Faro Ghent Halifax Izmir Kyoto Lyon Malmo Nantes Oslo Porto Quito Riga Turin"
_FIRMS = ("Blue Corner Maple North Old Royal Silver Summit Union Willow", "Bay Bridge Court Field House Lodge Point")
_SPELLED = "zero one two three four five six seven eight nine ten eleven twelve"


@dataclass(frozen=True)
class Value:
    stored: Any
    """As in a JSON record."""
    sayings: tuple[str, ...]
    """Faithful ways to write it; the first is the plainest."""
    amount: float | None = None
    """For values that can be compared and added."""


@dataclass(frozen=True)
class Kind:
    """A field's kind in `schemas.toml`, such as "count 2 400 kg": a name, then bounds and a unit, or the options."""

    name: str
    arguments: list[str]
    currency: str

    @classmethod
    def parse(cls, text: str, currency: str) -> "Kind":
        name, _, rest = text.partition(" ")
        return cls(name, rest.split(",") if name == "one" else rest.split(), currency)

    @property
    def unit(self) -> str:
        is_amount = self.name in ("count", "decimal", "round", "money")
        unit = "$" if self.name == "money" else "".join(self.arguments[2:]) if is_amount else ""
        return unit.replace("$", self.currency)

    def with_unit(self, number: str) -> str:
        if self.unit == self.currency:
            return self.unit + number
        return f"{number}{'' if self.unit in ('', '%', '°C') else ' '}{self.unit}"

    def draw(self, rng: random.Random) -> Value:
        match self.name:
            case "count" | "decimal" | "round" | "money":
                low, high = map(int, self.arguments[:2])
                return self.of_amount(low + (high - low) * rng.random() ** 2 + 0.1, whole=rng.random() < 0.4)
            case "date":
                return _date(date(2025, 1, 1) + timedelta(rng.randrange(700)))
            case "time":
                return _time(rng.randint(5, 23), rng.choice((0, 0, 15, 30, 45, rng.randrange(60))))
            case "minutes":
                return _minutes(rng.choice((10, 15, 20, 25, 30, 40, 45, 60, 75, 90, 120, 150, 180)))
            case "flag":
                flag = rng.random() < 0.5
                return Value(flag, ("yes" if flag else "no",))
        text = self._text(rng)
        return Value(int(text) if self.name == "plain" else text, (text,))

    def near(self, value: Value, rng: random.Random) -> Value:
        """A value that is easy to mistake for this one. It may by chance be the same."""
        if self.name == "date":
            return _date(date.fromisoformat(value.stored) + timedelta(rng.choice((-31, -7, -2, -1, 1, 3, 10, 30))))
        if self.name == "time":
            hour, minute = map(int, value.stored.split(":"))
            return rng.choice(
                (_time((hour + rng.choice((-2, -1, 1, 12))) % 24, minute), _time(hour, (minute + 30) % 60))
            )
        text = str(value.stored)
        places = [at for at, character in enumerate(text) if character.isdigit()]
        if not places or self.name in ("one", "minutes"):
            return self.draw(rng)
        at = rng.choice(places[:2] if self.name == "round" else places)
        text = text[:at] + rng.choice("123456789") + text[at + 1 :]
        return Value(text, (text,)) if value.amount is None else self.of_amount(float(text))

    def of_amount(self, amount: float, *, whole: bool = False) -> Value:
        if self.name == "money":
            amount = round(amount, None if whole else 2)
            numbers = [f"{amount:,.2f}", *([f"{amount:,.0f}"] * 2 if amount % 1 == 0 else [])]
        elif self.name == "decimal":
            amount = round(amount, 1)
            numbers = [f"{amount:g}"]
        else:
            amount = int(float(f"{amount:.3g}")) if self.name == "round" else int(amount)
            numbers = [f"{amount:,}"] * 2 + _SPELLED.split()[amount : amount + 1] * (self.unit not in ("%", "°C"))
            numbers += [f"{amount / 1e6:g} million"] * (2 if self.name == "round" and amount >= 1e6 else 0)
        return Value(amount, tuple(map(self.with_unit, numbers)), amount)

    def _text(self, rng: random.Random) -> str:
        match self.name:
            case "one":
                return rng.choice(self.arguments)
            case "plain":
                return str(rng.randint(*map(int, self.arguments)))
            case "person":
                return f"{rng.choice(_GIVEN.split())} {rng.choice(_FAMILY.split())}"
            case "place":
                return rng.choice(_PLACES.split())
            case "firm":
                return " ".join(rng.choice(words.split()) for words in _FIRMS)
            case "version":
                return f"{rng.randint(0, 5)}.{rng.randint(0, 19)}.{rng.randint(0, 9)}"
            case "phone":
                return f"555-{rng.randint(100, 199):04}"
        return f"{rng.choice(('A', 'BX', 'KL', 'TR', 'QN'))}{rng.choice(('', '-'))}{rng.randint(100, 9999)}"


def _date(day: date) -> Value:
    month, short = f"{day:%B}", f"{day:%b}"
    forms = (
        f"{month} {day.day}, {day.year}",
        f"{day.day} {month} {day.year}",
        f"{month} {day.day}",
        f"{day.day} {month}",
    )
    return Value(day.isoformat(), (*forms, f"{short} {day.day}", day.isoformat()))


def _time(hour: int, minute: int) -> Value:
    clock, half, twelve = f"{hour:02}:{minute:02}", "AM" if hour < 12 else "PM", hour % 12 or 12
    brief = f"{twelve}:{minute:02}" if minute else str(twelve)
    return Value(clock, (f"{twelve}:{minute:02} {half}", f"{brief} {half.lower()}", clock))


def _minutes(count: int) -> Value:
    hours = {
        30: "half an hour",
        60: "an hour",
        90: "an hour and a half",
        120: "two hours",
        150: "2.5 hours",
        180: "3 hours",
    }
    return Value(count, (f"{count} minutes", hours.get(count, f"{count} min")))
