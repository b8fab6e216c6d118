"""Say how to install an optional part when it is missing."""

from importlib.util import find_spec

from groundling.errors import MissingExtraError


def require(*modules: str, extra: str, purpose: str) -> None:
    """Raise `MissingExtraError` unless the modules can be imported."""
    if not all(map(find_spec, modules)):
        raise MissingExtraError(
            f"{purpose} needs the '{extra}' extra. In groundling's folder, run: pip install '.[{extra}]'"
        )
