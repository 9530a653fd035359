"""One run over a source: list its files, have the studies assessed that are owed, and write the outputs."""

import hashlib
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

from prostate_qc.archive import layout
from prostate_qc.archive.files import BadFile, walk
from prostate_qc.archive.index import Index
from prostate_qc.archive.layout import Outputs
from prostate_qc.archive.ledger import Ledger
from prostate_qc.archive.messages import Options, Result, common_folder
from prostate_qc.archive.pool import Answer, Message, Pool
from prostate_qc.archive.progress import Progress
from prostate_qc.archive.pseudonyms import Pseudonyms
from prostate_qc.archive.report.page import write_report
from prostate_qc.archive.tables import Tables, replacing
from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.results import Note, StudyDocument
from prostate_qc.settings import Settings

SETTINGS_OF_A_VERDICT = {"bundle", "limits", "scanners"}


def assess_source(
    source: Path,
    settings: Settings,
    options: Options,
    pool: Pool,
    progress: Progress,
    outputs: Outputs | None,
) -> Generator[StudyDocument, None, None]:
    """Assess every exam in a folder or a zip, and give their documents in the order of their files' names."""
    if options.scanner and options.scanner not in settings.scanners:
        raise ProstateQCError(f"The settings have no scanner called {options.scanner}.")
    with ExitStack() as held:
        index = held.enter_context(closing(Index()))
        progress.list_files(index.add(walk(source, _ours_in(outputs))), on_studies=pool.grow)
        if not (uids := index.studies()):
            raise ProstateQCError(f"There is no readable DICOM file in {source}.")
        if outputs:
            outputs.folder.mkdir(parents=True, exist_ok=True)
        is_deidentified = bool(outputs and outputs.key_file)
        ledger = Ledger(outputs.folder if outputs else None, deidentified=is_deidentified, say=progress.say)
        held.enter_context(closing(ledger))
        held.callback(pool.close)  # before another run may take the folder
        yield from _Run(index, uids, ledger, settings, options, outputs).documents(pool, progress)


class _Run:
    def __init__(
        self,
        index: Index,
        uids: list[str],
        ledger: Ledger,
        settings: Settings,
        options: Options,
        outputs: Outputs | None,
    ) -> None:
        self._index, self._uids, self._ledger = index, uids, ledger
        self._settings, self._options = settings, options
        self._out = outputs.folder if outputs else None
        self._nifti = bool(outputs and outputs.nifti)
        self._pseudonyms = Pseudonyms(outputs.key_file) if outputs and outputs.key_file else None
        self._tables = Tables(self._out, months_only=bool(self._pseudonyms)) if self._out else None
        self._method = _method(settings, options) if outputs else ""

    def documents(self, pool: Pool, progress: Progress) -> Iterator[StudyDocument]:
        owed = {
            uid
            for uid in self._uids
            if not self._ledger.has(self._digest(uid), self._inputs(uid), nifti=self._nifti)
        }
        self._begin(owed)
        progress.begin(len(self._uids), len(owed))
        answers = pool.answers(((uid, self._job(uid)) for uid in self._uids if uid in owed), len(owed))
        for uid in self._uids:
            while uid in owed:
                done, answer = next(answers)
                self._keep(done, answer, progress)
                owed.remove(done)
                progress.advance()
            if uid == self._uids[-1]:  # whoever has the last document may not come back for more
                pool.close()
                self._finish(progress)
            yield from (exam.document for exam in self._ledger.result(self._digest(uid)).exams)

    def _job(self, uid: str) -> Message:
        return {
            "settings": self._settings.model_dump(mode="json", include={"device", *SETTINGS_OF_A_VERDICT}),
            "options": self._options.model_dump(),
            "nifti": self._nifti,
            "files": self._index.files(uid),
            "scratch": self._out and str(self._scratch(self._out, uid)),
        }

    def _keep(self, uid: str, answer: Answer, progress: Progress) -> None:
        result = Result(**answer.message or {})
        if answer.death:
            reason = Note(code="crashed", text=f"The process that assessed it ended ({answer.death}).")
            source = common_folder([file.name for file in self._index.files(uid)])
            bad_files = result.bad_files if result.exams else [BadFile(source=source, reason=reason.text)]
            result = Result(
                exams=[exam.failed(reason) for exam in result.exams], bad_files=bad_files, lasting=False
            )
        for file in result.bad_files:
            progress.skipped(file)
        if self._pseudonyms:
            result = self._pseudonyms.result(result)
        result = self._ledger.keep(self._digest(uid), self._inputs(uid), result, nifti=self._nifti)
        if self._out and self._tables:
            self._tables.add(result)
            shutil.rmtree(self._scratch(self._out, uid), ignore_errors=True)

    def _begin(self, owed: set[str]) -> None:
        """Leave only what still holds: a killed run must not show a report that other limits gave."""
        if self._out and self._tables:
            shutil.rmtree(self._out / layout.SCRATCH, ignore_errors=True)
            (self._out / layout.SCRATCH).mkdir()
            if owed:
                (self._out / layout.TABLE_WORKBOOK).unlink(missing_ok=True)
                (self._out / layout.REPORT).unlink(missing_ok=True)
                self._tables.write_csv(
                    self._ledger.result(self._digest(uid)) for uid in self._uids if uid not in owed
                )

    def _finish(self, progress: Progress) -> None:
        if self._out and self._tables:
            studies = list(map(self._digest, self._uids))
            self._tables.write_csv(chain(map(self._ledger.result, studies), self._bad_files()))
            self._tables.write_workbook(chain(map(self._ledger.result, studies), self._bad_files()))
            with replacing(self._out / layout.REPORT) as file:
                is_deidentified = bool(self._pseudonyms)
                write_report(
                    file, studies, self._ledger.result, self._bad_files(), deidentified=is_deidentified
                )
            shutil.rmtree(self._out / layout.SCRATCH)
            progress.say(
                f"Wrote {layout.REPORT}, {layout.TABLE_WORKBOOK} and {layout.TABLE_CSV} in {self._out}"
            )

    def _bad_files(self) -> Iterator[Result]:
        for file in self._index.bad_files():
            if not file.harmless:
                yield Result(bad_files=[self._pseudonyms.bad_file(file) if self._pseudonyms else file])

    def _inputs(self, uid: str) -> str:
        files = (
            [(file.name, file.size_bytes, file.stamp) for file in self._index.files(uid)] if self._out else []
        )
        return self._digest(repr((self._method, files)))

    def _scratch(self, out: Path, uid: str) -> Path:
        return out.resolve() / layout.SCRATCH / self._digest(uid)

    def _digest(self, text: str) -> str:
        return (
            self._pseudonyms.digest(text) if self._pseudonyms else hashlib.sha256(text.encode()).hexdigest()
        )


def _method(settings: Settings, options: Options) -> str:
    """Make a digest of all that a result depends on besides its files: code, models, limits and options."""
    code = Path(layout.__file__).parents[1].rglob("*.py")
    models = (path for path in (settings.bundle or DEFAULT_BUNDLE).rglob("*") if path.is_file())
    digest = hashlib.sha256(settings.model_dump_json(include=SETTINGS_OF_A_VERDICT - {"bundle"}).encode())
    digest.update(options.model_dump_json().encode())
    for path in [*sorted(code), *sorted(models)]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _ours_in(outputs: Outputs | None) -> Callable[[str], bool]:
    """Make the test for paths that an earlier run wrote, since the outputs may lie within the source."""
    if outputs is None:
        return lambda path: False
    inside, key_file = f"{outputs.folder.resolve()}/", outputs.key_file and str(outputs.key_file.resolve())
    return lambda path: path == key_file or (path.startswith(inside) and layout.is_ours(Path(path).name))
