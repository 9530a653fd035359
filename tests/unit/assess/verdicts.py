"""Verdicts made by the real policy from stated figures, and the study documents that follow from them."""

from dataclasses import replace

from prostate_qc.assess.advice import DEFAULT_REMEDIES
from prostate_qc.assess.criteria import default_criteria
from prostate_qc.assess.policy import judge, judge_t2
from prostate_qc.assess.study import Circumstances, Progress, study_document
from prostate_qc.checks.catalogue import catalogue
from prostate_qc.checks.check import Checked
from prostate_qc.measure.measurements import Measurements
from prostate_qc.results import AttemptState, CheckResult, Displacement, Limits, Note, Verdict
from tests.harness.series import Study, dwi, t2

CRITERIA = replace(default_criteria(), prototype_sets={})
AP, LR = "anterior-posterior", "left-right"
SMALL = {"geometry": {"shape": (14, 4, 4)}}
FAILED = Progress("", AttemptState.FAILED, Verdict(reasons=[Note(code="crashed", text="It crashed.")]))


def checked(code, status):
    check = catalogue()[code]
    step = None if status == "pass" else check.step
    result = CheckResult(code=code, status=status, text=f"{code} is {status}.", step=step)
    return Checked(result, None if status == "pass" else code, check.cause)


def measured(local=1.0, posterior=None, bulk=1.0, doubt=0.6, **changes):
    figures = Displacement(
        local_p95_mm=local, posterior_p95_mm=posterior or local, bulk_shift_mm=bulk, uncertainty_mm=doubt
    )
    facts = {
        "model_version": "test",
        "images_used": "b=50",
        "uncovered_fraction": 0.0,
        "match": 0.99,
        "signal_fault_ml": 0.0,
        "segmentation_factor": 0.5,
        "registration_factor_mm": 0.3 * local,
        "embedding": [1.0, 0.0],
        "phase_direction": AP,
        "cause": "rectal_gas",
        "displacement": figures,
    }
    return Measurements(**facts | changes)


def done(verdict):
    return Progress("", AttemptState.ASSESSED, verdict)


def of_dwi(warp_mm=1.0, *, failing=None, faults=(), is_t2_fit=True, **changes):
    readability = [checked(failing, "fail")] if failing else []
    faults = [Note(code=code, text="") for code in faults]
    return done(judge(measured(warp_mm, **changes), faults, CRITERIA, readability, is_t2_fit=is_t2_fit))


def of_t2(code="t2_cuts_gland", status="pass"):
    return done(judge_t2([checked(code, status)], [], Limits()))


def concluded(*attempts, t2s=None, remedies=DEFAULT_REMEDIES, **circumstances):
    """Each scan is its progress, or that and the attributes of its series. T2s count from 1, DWIs from 3."""
    t2s, attempts = (
        [each if isinstance(each, tuple) else (each, {}) for each in scans]
        for scans in (t2s or [of_t2()], attempts)
    )
    plan = Study(
        *(t2(number, **SMALL | how) for number, (_, how) in enumerate(t2s, 1)),
        *(dwi(number, **SMALL | how) for number, (_, how) in enumerate(attempts, 3)),
    ).plan
    given = dict(enumerate(t2s, 1)) | dict(enumerate(attempts, 3))
    progress = {
        scan.key: replace(own, id=scan.key) for scan in plan.scans if (own := given[scan.series_number][0])
    }
    verdicts = {each.series_uid: progress[each.key].verdict.recommendation for each in plan.t2s}
    plan = plan.with_verdicts({uid: verdict for uid, verdict in verdicts.items() if verdict})
    return study_document(plan, progress, Circumstances(remedies=lambda _: remedies, **circumstances))


def codes(notes):
    return [note.code for note in notes]
