"""One run over a source: list its files, have the studies assessed that are owed, and write the outputs."""

import hashlib
import shutil
import sqlite3
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from functools import cache, cached_property
from pathlib import Path

from prostate_qc.archive.files import BadFile, walk
from prostate_qc.archive.index import Index
from prostate_qc.archive.layout import REPORT, TABLE_CSV, TABLE_WORKBOOK, Outputs
from prostate_qc.archive.ledger import Ledger
from prostate_qc.archive.messages import Options, Result, common_folder
from prostate_qc.archive.pool import Answer, Message, Pool
from prostate_qc.archive.progress import Progress
from prostate_qc.archive.pseudonyms import Pseudonyms
from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.bundle import DEFAULT_BUNDLE
from prostate_qc.results import Note, StudyDocument
from prostate_qc.settings import Settings

SETTINGS_OF_A_VERDICT = {"limits", "scanners"}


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
    try:
        with ExitStack() as held:
            ledger = cache(lambda: held.enter_context(closing(Ledger(outputs, progress.say))))
            if outputs and outputs.folder.exists():
                ledger()  # a folder that will not do is named before the long listing
            index = held.enter_context(closing(Index()))
            files = walk(source, outputs.own_paths() if outputs else lambda path: False)
            progress.list_files(index.add(files), on_studies=pool.grow)
            if not (uids := index.studies()):
                raise ProstateQCError(f"There is no readable DICOM file in {source}.")
            run = _Run(index, ledger(), settings, options, outputs)
            held.callback(pool.close)  # before another run may take the folder
            yield from run.documents(uids, pool, progress)
    except sqlite3.Error as error:
        raise ProstateQCError(
            f"Cannot keep the results, in the output folder or in TMPDIR: {error}."
        ) from error


class _Run:
    """The ledger knows each study by the digest of its UID."""

    def __init__(
        self, index: Index, ledger: Ledger, settings: Settings, options: Options, outputs: Outputs | None
    ) -> None:
        self._index, self._ledger = index, ledger
        self._settings, self._options, self._outputs = settings, options, outputs
        self._pseudonyms = Pseudonyms(outputs.key_file) if outputs and outputs.key_file else None
        self._writer = None
        if outputs:
            from prostate_qc.archive.writer import Writer  # it needs the checks, and so numpy and ITK

            self._writer = Writer(outputs, ledger.result)

    def documents(self, uids: list[str], pool: Pool, progress: Progress) -> Iterator[StudyDocument]:
        owed = {uid for uid in uids if not self._ledger.has(self._digest(uid), self._inputs(uid))}
        if self._writer and owed:
            self._writer.begin(self._digest(uid) for uid in uids if uid not in owed)
        progress.begin(len(uids), len(owed))
        answers = pool.answers(((uid, self._job(uid)) for uid in uids if uid in owed), len(owed))
        for uid in uids:
            while uid in owed:
                done, answer = next(answers)
                self._keep(done, self._result(done, answer), progress)
                owed.remove(done)
            if uid == uids[-1]:  # whoever has the last document may not come back for more
                pool.close()
                if self._writer and self._outputs:
                    self._writer.finish(list(map(self._digest, uids)), self._strays)
                    progress.say(
                        f"Wrote {REPORT}, {TABLE_WORKBOOK} and {TABLE_CSV} in {self._outputs.folder}"
                    )
            yield from (exam.document for exam in self._ledger.result(self._digest(uid)).exams)

    def _job(self, uid: str) -> Message:
        return {
            "settings": self._settings.model_dump(
                mode="json", include={"bundle", "device", *SETTINGS_OF_A_VERDICT}
            ),
            "options": self._options.model_dump(),
            "files": self._index.files(uid),
            "scratch": self._outputs and str(self._outputs.scratch / self._digest(uid)),
            "nifti": bool(self._outputs and self._outputs.nifti),
        }

    def _result(self, uid: str, answer: Answer) -> Result:
        """Read a worker's answer. If it died, the exams that it had named fail, or else their files do."""
        result = Result(**answer.message or {})
        if not answer.death:
            return result
        reason = Note(code="crashed", text=f"The process that assessed it ended ({answer.death}).")
        source = common_folder([file.name for file in self._index.files(uid)])
        bad_files = result.bad_files if result.exams else [BadFile(source=source, reason=reason.text)]
        return Result(
            exams=[exam.failed(reason) for exam in result.exams], bad_files=bad_files, lasting=False
        )

    def _keep(self, uid: str, result: Result, progress: Progress) -> None:
        for file in result.bad_files:
            progress.skipped(file)
        if self._pseudonyms:
            result = self._pseudonyms.result(result)
        result = self._ledger.keep(self._digest(uid), self._inputs(uid), result)
        if self._writer and self._outputs:
            self._writer.add(result)
            shutil.rmtree(self._outputs.scratch / self._digest(uid), ignore_errors=True)
        progress.advance()

    def _strays(self) -> Iterator[Result]:
        for file in self._index.bad_files():
            if not file.harmless:
                yield Result(bad_files=[self._pseudonyms.bad_file(file) if self._pseudonyms else file])

    def _inputs(self, uid: str) -> str:
        """Make a digest of all that a study's result depends on."""
        if not self._outputs:
            return ""
        files = [(file.name, file.size_bytes, file.stamp) for file in self._index.files(uid)]
        return self._digest(repr((self._method, files)))

    @cached_property
    def _method(self) -> str:
        """A digest of the code, the models, the limits and the options."""
        code = Path(__file__).parents[1].rglob("*.py")
        models = (path for path in (self._settings.bundle or DEFAULT_BUNDLE).rglob("*") if path.is_file())
        digest = hashlib.sha256(self._settings.model_dump_json(include=SETTINGS_OF_A_VERDICT).encode())
        digest.update(self._options.model_dump_json().encode())
        for path in [*sorted(code), *sorted(models)]:
            digest.update(path.read_bytes())
        return digest.hexdigest()

    def _digest(self, text: str) -> str:
        return (
            self._pseudonyms.digest(text) if self._pseudonyms else hashlib.sha256(text.encode()).hexdigest()
        )
