"""Gas behind the gland, which may warp the DWI that is still to come. It is advice, never a verdict."""

from dataclasses import replace

from prostate_qc.checks.check import Checked, Judgement, Reading
from prostate_qc.checks.t2.evidence import T2Check, T2Evidence, place_of
from prostate_qc.results import Bounds, Cause, CheckStatus, Limits, Note


class Gas(T2Check):
    code = "t2_gas"
    label = "Gas behind the gland"
    unit = "ml"
    bounds = Bounds(marginal=5)  # from here it is warned of: a ball over 2 cm across
    dicom_code = "SuboptimalPatientPreparation"
    cause = Cause.RECTAL_GAS
    precedence = 90
    essential = False

    def measure(self, evidence: T2Evidence) -> Reading | None:
        """Measure the gas, and word the advice. The balloon of an endorectal coil is none."""
        if evidence.gland is None:
            return None
        if evidence.has_endorectal_coil:
            return Reading(0.0)
        gas = evidence.surroundings.gas()
        advice = (
            f"There is {gas.volume_ml:.0f} ml of gas behind the gland, which may distort the DWI. Before "
            "running it, ask the patient to pass the gas or to empty the rectum."
        )
        return Reading(gas.volume_ml, place_of(gas), step=Note(code="gas_before_dwi", text=advice))

    def judge(self, reading: Reading, evidence: T2Evidence, limits: Limits) -> Judgement:
        """Pass, since a rectum full of gas often gives a sound DWI."""
        return Judgement(CheckStatus.PASS, f"{self.label}: {reading.value:.0f} ml.")

    def run(self, evidence: T2Evidence, limits: Limits) -> Checked | None:
        """Keep the advice only where the gas reaches the limit."""
        checked = super().run(evidence, limits)
        if (
            checked
            and self.status_of(checked.result.value or 0, self.bounds_under(limits)) is CheckStatus.PASS
        ):
            return replace(checked, result=checked.result.model_copy(update={"step": None}))
        return checked
