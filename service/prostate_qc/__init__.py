"""Quality checks for prostate MRI. For research use: not a medical device. docs/python.md shows the API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prostate_qc.archive.api import assess_exams, assess_volumes
    from prostate_qc.errors import ProstateQCError
    from prostate_qc.results import CheckStatus, Recommendation, StudyDocument

__all__ = [
    "CheckStatus",
    "ProstateQCError",
    "Recommendation",
    "StudyDocument",
    "assess_exams",
    "assess_volumes",
]

_HOMES = {"assess_exams": "archive.api", "assess_volumes": "archive.api", "ProstateQCError": "errors"}


def __getattr__(name: str) -> object:
    """Import a name when it is first used, since every process of the service imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'results')}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
