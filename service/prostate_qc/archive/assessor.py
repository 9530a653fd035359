"""A worker's job: from the files of one study to its documents, pictures and maps."""

from collections.abc import Callable
from pathlib import Path

import SimpleITK as sitk
import torch

from prostate_qc.archive.attempt_files import write_attempt
from prostate_qc.archive.files import BadFile, File, Opener, Unreadable
from prostate_qc.archive.index import file_from
from prostate_qc.archive.messages import AssessedExam, Options, Result, common_folder
from prostate_qc.archive.pool import Message
from prostate_qc.assess.examiner import Examiner, failure
from prostate_qc.assess.study import Circumstances
from prostate_qc.dicom.folder import Sorter, named
from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import MAX_OBJECT_BYTES, Refused, check_limit
from prostate_qc.errors import UnusableImage
from prostate_qc.plan.attempts import plan_study
from prostate_qc.plan.identity import plain_name
from prostate_qc.results import AttemptState, StudyDocument, StudyState
from prostate_qc.settings import Settings

KEPT_BYTES = 128 << 20  # of a study's files, so that most are read and unpacked only once


class StudyFiles:
    """The files of one Study Instance UID, sorted by patient."""

    def __init__(self, files: list[File], opener: Opener) -> None:
        self.sorter = Sorter[File]()
        self.bad_files: list[BadFile] = []
        self.were_all_read = True
        self._opener = opener
        self._kept: dict[str, bytes] = {}
        room = KEPT_BYTES
        for file in files:
            try:
                check_limit(file.size_bytes, MAX_OBJECT_BYTES, "bytes")
                header = self.sorter.add(file, data := opener.read(file))
            except (Refused, Unreadable) as error:
                self.bad_files.append(BadFile(source=file.name, reason=str(error)))
                self.were_all_read &= not isinstance(error.__cause__, OSError)
            else:
                if header.frames and len(data) <= room and header.key not in self._kept:
                    self._kept[header.key], room = data, room - len(data)

    def read(self, key: str) -> bytes:
        """Give an object's bytes by its `Header.key`."""
        try:
            return self._kept.get(key) or self._opener.read(self.sorter.files[key])
        except Unreadable as error:
            self.were_all_read = False
            raise UnusableImage("unreadable_image", f"An image is lost. {error}") from error

    def source(self, headers: list[Header]) -> str:
        return common_folder([self.sorter.files[header.key].name for header in headers])


class Assessor:
    """Made from its first job, whose settings and options hold for all."""

    def __init__(self, job: Message) -> None:
        self._settings = Settings(**job["settings"])
        self._options = Options(**job["options"])
        self._nifti: bool = job["nifti"]
        torch.set_num_threads(job["threads"])
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(job["threads"])
        self._opener = Opener()  # for all jobs, since the next exam often lies in the same zip
        self._examiner = Examiner(self._settings)
        self._examiner.load()

    def assess(self, job: Message, on_draft: Callable[[Result], None]) -> Result:
        """Assess the job's files. `on_draft` is told whose they are, in case the process then dies."""
        files = StudyFiles(list(map(file_from, job["files"])), self._opener)
        studies = [named(each, self._settings, self._options.scanner) for each in files.sorter.studies]
        drafts = [AssessedExam(document=_unassessed(each[0]), source=files.source(each)) for each in studies]
        on_draft(Result(exams=drafts, bad_files=files.bad_files))
        exams = []
        for number, (headers, draft) in enumerate(zip(studies, drafts, strict=True)):
            try:
                exams.append(self._exam(headers, files, job["scratch"] and Path(job["scratch"], str(number))))
            except OSError:
                raise
            except Exception as error:  # one exam must not cost the rest
                exams.append(draft.failed(failure(error)))
        documents = [exam.document for exam in exams]
        has_failed = any(
            each.state == AttemptState.FAILED for study in documents for each in [study, *study.scans]
        )
        return Result(exams=exams, bad_files=files.bad_files, lasting=files.were_all_read and not has_failed)

    def _exam(self, headers: list[Header], files: StudyFiles, scratch: Path | None) -> AssessedExam:
        plan = plan_study(headers, self._settings.rules, assess_anyway=self._options.anyway)
        names = {plain_name(header.patient_name) for header in headers if self._options.anyway}
        examined = self._examiner.study(plan, files.read, Circumstances(confirmed_names=names))
        folders = {}
        for number, (attempt, examination) in enumerate(examined.attempts):
            if scratch and attempt.t2:
                folder = scratch / str(number)
                write_attempt(folder, examination, attempt.t2.stack.grid, attempt, nifti=self._nifti)
                folders[attempt.fingerprint] = str(folder)
        return AssessedExam(document=examined.document, source=files.source(headers), folders=folders)


def _unassessed(header: Header) -> StudyDocument:
    return StudyDocument(
        study_instance_uid=header.study_instance_uid,
        patient_id=header.patient_id,
        patient_name=header.patient_name,
        accession_number=header.accession_number,
        scanner=header.scanner,
        scanners=[header.scanner],
        acquired_at=header.acquired_at,
        state=StudyState.FAILED,
        revision=1,
        recommendation=None,
        series=[],
        assessments=[],
    )
