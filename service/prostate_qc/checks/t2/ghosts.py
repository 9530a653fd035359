"""Faint copies of the anatomy, repeated along the phase axis."""

from prostate_qc.checks.t2.evidence import ArtefactCheck
from prostate_qc.results import Bounds, Note


class Ghosts(ArtefactCheck):
    code = "t2_ghosts"
    kind = "ghosts"
    label = "Ghosts over the gland"
    bounds = Bounds(marginal=6, fail=8)
    dicom_code = "Ghost"
    fault = "Ghosts lie over the gland on the T2, at {value:.0f} % of its signal."
    step = Note(
        code="against_ghosts",
        text="put a saturation band over what moves, and run the phase left to right with oversampling",
    )
    precedence = 32
    mimics = ("t2_wrap",)
