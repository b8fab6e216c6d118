"""One family of errors. Each has a stable `code`, and is also the built-in that a caller would expect."""


class GroundlingError(Exception):
    """A mistake or fault that the message explains. Anything else that escapes is a bug."""

    code = "error"


class InputError(GroundlingError, ValueError):
    """A case, file or setting is malformed."""

    code = "invalid_input"


class EmptyContextError(InputError):
    """There is nothing to check the answer against."""

    code = "empty_context"


class TooLongError(InputError):
    """The input is past a stated limit."""

    code = "too_long"


class LanguageError(InputError):
    """The text is in a language that the model has not been measured on."""

    code = "unsupported_language"


class ModelError(GroundlingError, RuntimeError):
    """The model could not be found, fetched, prepared or run."""

    code = "model_unavailable"


class ReplyError(ModelError):
    """A chat model's reply could not be used."""

    code = "unusable_reply"


class MissingExtraError(GroundlingError, ImportError):
    """An optional part of groundling is not installed."""

    code = "missing_extra"


def refuse_over(limit: int, size: int, what: str, unit: str) -> None:
    if size > limit:
        raise TooLongError(f"The {what} has {size:,} {unit}; the limit is {limit:,}. Check it in smaller pieces.")
