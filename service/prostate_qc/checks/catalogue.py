"""The list of checks, from which the verdict, the pages, the exports and the SR all draw."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import walk_packages
from typing import Any, TypeVar

from prostate_qc import checks
from prostate_qc.checks.check import Check
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Limits, Role

Kind = TypeVar("Kind")


@cache
def catalogue() -> dict[str, Check[Any]]:
    """Find every check in this package. By code: the T2's first, and each scan's in order of precedence."""
    modules = [import_module(each.name) for each in walk_packages(checks.__path__, f"{checks.__name__}.")]
    kinds = {
        each
        for module in modules
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, Check) and hasattr(each, "code")
    }
    ordered = sorted(kinds, key=lambda kind: (kind.role is not Role.T2, kind.precedence, kind.code))
    return {kind.code: kind() for kind in ordered}


def checks_of(kind: Callable[[], Kind]) -> list[Kind]:
    """List the checks that take one kind of evidence, such as every `T2Check`."""
    return [check for check in catalogue().values() if isinstance(check, kind)]  # type: ignore[arg-type,misc]


def verify(limits: Limits) -> None:
    """Refuse limits for a check that does not exist or cannot take them, or that are out of order."""
    for code, own in limits.checks.items():
        if (check := catalogue().get(code)) is None:
            raise ProstateQCError(f"There is no check called {code}; docs/checks.md lists them.")
        bounds = check.bounds_under(limits)
        if any(getattr(bounds, name) != value for name, value in own if value is not None):
            raise ProstateQCError(f"The check {code} follows other limits; docs/checks.md says which.")
        if bounds.marginal is not None and bounds.fail is not None:
            least, most = (
                (bounds.marginal, bounds.fail) if check.worse_above else (bounds.fail, bounds.marginal)
            )
            if least > most:
                raise ProstateQCError(f"The check {code} would fail before it is marginal.")
