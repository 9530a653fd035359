"""The bundle of models that the service runs, and the limits in force on each scanner."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sqlalchemy.orm import Session

from prostate_qc.assess.criteria import Criteria, default_criteria
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, bundle_version, embedder_version
from prostate_qc.results import Limits
from prostate_qc.store import scanners
from prostate_qc.store.database import Store


@dataclass(frozen=True)
class Installed:
    """The bundle's own ensemble and prototypes under one set of limits, and its versions."""

    criteria: Criteria
    model_version: str
    embedder_version: str


def installed(store: Store, limits: Limits | None = None) -> Installed:
    """Describe the bundle that the service runs, under `limits` or those of its settings."""
    return _installed(store.settings.bundle or DEFAULT_BUNDLE, limits or store.settings.limits)


def limits_for(store: Store, session: Session, scanner: str | None) -> Limits:
    """Lay a scanner's own limits over those of the settings."""
    own = scanners.profile(session, scanner).limits if scanner else None
    return own.over(store.settings.limits) if own else store.settings.limits


@cache
def _installed(bundle: Path, limits: Limits) -> Installed:
    return Installed(default_criteria(bundle, limits), *_versions(bundle))


@cache
def _versions(bundle: Path) -> tuple[str, str]:
    return bundle_version(bundle), embedder_version(bundle)
