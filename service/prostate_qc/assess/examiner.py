"""The workers' steps in one process: load, prepare, judge the T2, measure and judge the DWI."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from prostate_qc.assess.criteria import Criteria, default_criteria
from prostate_qc.assess.dwi import assess_dwi
from prostate_qc.assess.policy import is_fit, refusal, without_gland
from prostate_qc.assess.study import Circumstances, Progress, study_document
from prostate_qc.assess.t2 import assess_t2
from prostate_qc.dicom.load import Read, load_diffusion, load_volume
from prostate_qc.errors import ProstateQCError, UnusableImage
from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import Pair, finite_upright, prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.plan.attempts import Plan
from prostate_qc.plan.scans import T2, Attempt
from prostate_qc.results import AttemptState, DwiVerdict, Note, ScanProtocol, StudyDocument, Verdict
from prostate_qc.settings import Settings

if TYPE_CHECKING:
    from prostate_qc.measure.model_host import ModelHost
    from prostate_qc.measure.models import Models

UNSTATED = ScanProtocol()
PLAIN = Circumstances()


@dataclass(frozen=True)
class T2Examination:
    """The verdict on a T2, with the prepared image, the gland's outline and the image as sent, if any."""

    verdict: Verdict
    image: Volume | None = None
    gland: Volume | None = None
    sent: Volume | None = None


@dataclass(frozen=True)
class Examination:
    """The verdict on a DWI, with as much as was made on the way to it."""

    t2: T2Examination
    verdict: DwiVerdict
    pair: Pair | None = None
    maps: Maps | None = None


@dataclass(frozen=True)
class StudyExamination:
    """A study's document, with what was made for each of its scans. `plan` holds the final pairing."""

    document: StudyDocument
    plan: Plan
    t2s: list[tuple[T2, T2Examination]]
    attempts: list[tuple[Attempt, Examination]]


class Examiner:
    """Assesses scans and studies. It loads the models when they are first needed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._bundle = settings.bundle or DEFAULT_BUNDLE

    @cached_property
    def _host(self) -> "ModelHost":
        from prostate_qc.measure.model_host import ModelHost

        return ModelHost(self._bundle, self._settings.device)

    @property
    def models(self) -> "Models":
        """The networks, on the device that is in use."""
        return self._host.run(lambda models: models)

    @cached_property
    def criteria(self) -> Criteria:
        return default_criteria(self._bundle, self._settings.limits)

    def load(self) -> "tuple[Models, Criteria]":
        """Load the models now, so that a fault of theirs is not taken for the first exam's."""
        return self.models, self.criteria

    def t2(
        self, image: Volume, protocol: ScanProtocol = UNSTATED, faults: Sequence[Note] = ()
    ) -> T2Examination:
        """Judge a T2, in any orientation."""
        sent = finite_upright(image)
        prepared = prepare_t2(sent)
        verdict, gland = self._host.run(
            lambda models: assess_t2(models, sent, prepared, protocol, faults, self.criteria.limits)
        )
        return T2Examination(verdict, prepared, gland, sent)

    def dwi(
        self,
        t2: T2Examination,
        images: Diffusion,
        protocol: ScanProtocol = UNSTATED,
        faults: Sequence[Note] = (),
        *,
        same_frame: bool = True,
    ) -> Examination:
        """Judge a DWI against a T2 that has been examined."""
        if t2.image is None:
            return Examination(t2, without_gland(t2.verdict))
        pair = prepare_pair(t2.image, images, same_frame=same_frame)
        if t2.gland is None:
            return Examination(t2, without_gland(t2.verdict), pair)
        gland, is_t2_fit = t2.gland, is_fit(t2.verdict)
        verdict, _, maps = self._host.run(
            lambda models: assess_dwi(
                models, pair, gland, protocol, faults, self.criteria, is_t2_fit=is_t2_fit
            )
        )
        return Examination(t2, verdict, pair, maps)

    def volumes(self, t2: Volume, dwi: Diffusion) -> Examination:
        """Judge a T2 and a DWI that come without headers."""
        return self.dwi(self.t2(t2), dwi)

    def planned_t2(self, t2: T2, read: Read) -> T2Examination:
        """Load a planned T2 and judge it."""
        try:
            return self.t2(load_volume(t2.stack, read), t2.facts.scan_protocol, t2.faults)
        except UnusableImage as error:
            return T2Examination(refusal(Verdict, error, t2.faults))

    def attempt(self, attempt: Attempt, read: Read, t2: T2Examination | None = None) -> Examination:
        """Load a planned attempt and judge it, and its T2 too unless that is given."""
        assert attempt.t2 is not None
        t2 = t2 or self.planned_t2(attempt.t2, read)
        try:
            images = load_diffusion(attempt.images, read)
            return self.dwi(
                t2, images, attempt.facts.scan_protocol, attempt.faults, same_frame=attempt.same_frame
            )
        except UnusableImage as error:
            return Examination(t2, refusal(DwiVerdict, error, attempt.faults))

    def study(self, plan: Plan, read: Read, around: Circumstances = PLAIN) -> StudyExamination:
        """Judge every scan of a study that will get no more images. One that fails costs no other."""
        if plan.is_unconfirmed(around.confirmed_names):  # the T2 may be another patient's
            return StudyExamination(study_document(plan, {}, around), plan, [], [])
        t2s = {t2.series_uid: self._guarded_t2(t2, read) for t2 in plan.t2s}
        verdicts = {uid: each.verdict.recommendation for uid, each in t2s.items()}
        plan = plan.with_verdicts({uid: verdict for uid, verdict in verdicts.items() if verdict})
        judged = [(t2, t2s.get(t2.series_uid) or self._guarded_t2(t2, read)) for t2 in plan.t2s]
        t2s = {t2.series_uid: each for t2, each in judged}
        attempts = [
            (each, self._guarded_attempt(each, read, t2s[each.t2.series_uid]))
            for each in plan.attempts
            if each.t2
        ]
        scans: list[tuple[T2 | Attempt, T2Examination | Examination]] = [*judged, *attempts]
        progress = {
            scan.key: Progress(scan.fingerprint, _state(each.verdict), each.verdict) for scan, each in scans
        }
        document = study_document(plan, progress, replace(around, timed_out=True))
        return StudyExamination(document, plan, judged, attempts)

    def _guarded_t2(self, t2: T2, read: Read) -> T2Examination:
        try:
            return self.planned_t2(t2, read)
        except ProstateQCError:
            raise
        except Exception as error:
            return T2Examination(Verdict(reasons=[failure(error)]))

    def _guarded_attempt(self, attempt: Attempt, read: Read, t2: T2Examination) -> Examination:
        if t2.verdict.recommendation is None:
            return Examination(t2, DwiVerdict(reasons=t2.verdict.reasons))
        try:
            return self.attempt(attempt, read, t2)
        except ProstateQCError:
            raise
        except Exception as error:
            return Examination(t2, DwiVerdict(reasons=[failure(error)]))


def failure(error: Exception) -> Note:
    """Word an error that nobody foresaw as the reason why there is no verdict."""
    return Note(code="failed", text=f"The assessment failed: {type(error).__name__}: {error}")


def _state(verdict: Verdict) -> AttemptState:
    return AttemptState.ASSESSED if verdict.recommendation else AttemptState.FAILED
