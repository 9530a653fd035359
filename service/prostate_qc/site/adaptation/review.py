"""What a reader sees before activating an adaptation: its result beside that of the one it would replace."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from prostate_qc.assess.ensemble import Ensemble, Labels, cross_validate
from prostate_qc.assess.prototypes import PrototypeSet, leave_one_out
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Value
from prostate_qc.site.scores import Scores


class Review(Value):
    """Both results are on the candidate's labelled scans."""

    method: Literal["leave_one_patient_out", "leave_one_scan_out", "five_fold_by_patient"]
    scans: dict[str, int] = Field(description="Per class")
    patients: int
    candidate: Scores
    present: Scores | None = Field(description="Null where nothing answers this question yet")
    present_version: str | None
    gain: float | None = Field(description="In balanced accuracy")
    missed: list[str] = Field([], description="Support scans that the others put in the wrong class")


def review_prototypes(
    candidate: PrototypeSet, present: PrototypeSet | None, patients: Mapping[str, str]
) -> Review:
    """Score two sets on the candidate's scans. `patients` names the patient of each scan of both.

    Neither set judges a scan with that patient's own scans, unless a class has no other patient.
    """
    present = present if present and present.classes == candidate.classes else None
    by_patient = all(
        len(
            {
                patients[scan.assessment_id]
                for scan in each.support
                if scan.assessment_id and scan.label == name
            }
        )
        != 1
        for each in filter(None, [candidate, present])
        for name in each.classes
    )

    def groups(each: PrototypeSet) -> np.ndarray:
        ids = [scan.assessment_id or "" for scan in each.support]
        return np.array([patients.get(name, "") for name in ids] if by_patient else ids)

    def probabilities(each: PrototypeSet) -> Array:
        own = groups(candidate)[:, None] == groups(each)
        return leave_one_out(each.embeddings, each.worse, candidate.embeddings, own)

    found = probabilities(candidate)
    review = _review(
        "leave_one_patient_out" if by_patient else "leave_one_scan_out",
        candidate.classes,
        candidate.worse,
        [patients[scan.assessment_id or ""] for scan in candidate.support],
        found,
        (present.version, probabilities(present)) if present else None,
    )
    wrong = np.flatnonzero((found > 0.5) != candidate.worse)
    return review.model_copy(update={"missed": [candidate.support[index].assessment_id for index in wrong]})


def review_ensemble(
    classes: tuple[str, str], factors: Array, severe: Labels, patients: Sequence[str], present: Ensemble
) -> Review:
    """Score a refit by cross-validation, and the present ensemble on the same scans."""
    found = cross_validate(factors, severe, patients)[0][:, -1]
    before = present.version, present.probabilities(factors)[:, -1]
    return _review("five_fold_by_patient", classes, severe, patients, found, before)


def _review(
    method: str,
    classes: tuple[str, str],
    worse: Labels,
    patients: Sequence[str],
    found: Array,
    present: tuple[str, Array] | None,
) -> Review:
    after, before = Scores.of(worse, found), Scores.of(worse, present[1]) if present else None
    return Review(
        method=method,
        scans={classes[0]: (~worse).sum(), classes[1]: worse.sum()},
        patients=len(set(patients)),
        candidate=after,
        present=before,
        present_version=present[0] if present else None,
        gain=after.balanced_accuracy - before.balanced_accuracy if before else None,
    )
