"""Say how to install an optional part when it is missing."""

from importlib.util import find_spec

from groundling.errors import MissingExtraError


def require(module: str, *, extra: str, purpose: str) -> None:
    """Raise `MissingExtraError` unless `module` can be imported."""
    if find_spec(module) is None:
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra. In groundling's folder, run: pip install '.[{extra}]'"
        )
