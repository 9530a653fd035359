"""What a site can change about a verdict: the limits, the ensemble and the prototype sets."""

from dataclasses import dataclass
from pathlib import Path

from prostate_qc.assess.ensemble import FACTOR_COLUMNS, Ensemble
from prostate_qc.assess.prototypes import PrototypeSet
from prostate_qc.checks.catalogue import verify
from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.bundle import DEFAULT_BUNDLE, ENSEMBLE, PROTOTYPES, bundle_file, embedder_version
from prostate_qc.results import Limits

DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class Criteria:
    """`prototype_sets` is keyed by task."""

    limits: Limits
    ensemble: Ensemble
    prototype_sets: dict[str, PrototypeSet]


def default_criteria(bundle: Path = DEFAULT_BUNDLE, limits: Limits = DEFAULT_LIMITS) -> Criteria:
    """Load a bundle's criteria under the given limits.

    Its ensemble was fitted to the default limits. Both factors grow with the warp, so it is rescaled.
    """
    verify(limits)
    ensemble = Ensemble.load(bundle_file(bundle, ENSEMBLE))
    scale = DEFAULT_LIMITS.severe_mm / limits.severe_mm
    rescaled = {
        name: model.model_copy(update={"weights": [weight * scale for weight in model.weights]})
        for name, model in ensemble
        if name in FACTOR_COLUMNS
    }
    prototypes = PrototypeSet.load(bundle_file(bundle, PROTOTYPES))
    if prototypes.model_version != embedder_version(bundle):
        raise ProstateQCError(f"In {bundle}, {PROTOTYPES} was made with another prototypical network.")
    return Criteria(limits, ensemble.model_copy(update=rescaled), {prototypes.task: prototypes})
