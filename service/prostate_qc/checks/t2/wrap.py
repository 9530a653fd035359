"""Tissue from outside the field of view, folded in over the gland."""

from prostate_qc.checks.t2.evidence import ArtefactCheck
from prostate_qc.results import Bounds, Note


class Wrap(ArtefactCheck):
    code = "t2_wrap"
    kind = "wrap"
    label = "Wrap over the gland"
    bounds = Bounds(marginal=6, fail=8)
    dicom_code = "PhaseWraparoundArtifact"
    fault = "Tissue from outside the T2 is folded in over the gland, at {value:.0f} % of its signal."
    step = Note(
        code="phase_oversampling",
        text="add phase oversampling or widen the field of view, with the arms out of it",
    )
    precedence = 34
