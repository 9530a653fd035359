"""PACS as a C-FIND and C-MOVE provider, under the Study Root model."""

import time
from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

from pydantic import ValidationError
from pydicom import Dataset
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import QR_FIND_SERVICE_CLASS_STATUS, QR_MOVE_SERVICE_CLASS_STATUS

from prostate_qc.dicom.peer import Peer, Unreachable
from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Pacs, Settings

ANSWER_TIMEOUT_S = 600  # an archive may have to fetch a series from tape
RETRY_DELAYS_S = (0, 2, 10, 30)  # for a connection that is lost on the way
FIND, MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"  # Study Root
SUCCESS, PENDING = 0x0000, (0xFF00, 0xFF01)
UNKNOWN_DESTINATION = 0xA801

Responses = list[tuple[Dataset, Dataset | None]]


class Answer(NamedTuple):
    """The matches of a query. If PACS said that they are not all, `stopped_by` is its status."""

    matches: list[Dataset]
    stopped_by: str | None


class NotMoved(ProstateQCError):
    """PACS did not move all of a series."""


class Archive:
    """One association to PACS, opened again whenever it has been lost. Use it in a `with` block."""

    def __init__(self, peer: Peer) -> None:
        self.peer = peer
        self._association: Association | None = None

    def __enter__(self) -> Self:
        self._associate()
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._association and self._association.is_established:
            self._association.abort() if error else self._association.release()

    def find(self, level: str, **keys: str) -> Answer:
        """Ask for the studies or series that match the keys. An empty key asks for that attribute."""
        query = _identifier(level, keys)
        responses = self._exchange(lambda association: association.send_c_find(query, FIND))
        matches = [match for status, match in responses if status.Status in PENDING and match]
        status = responses[-1][0].Status
        return Answer(matches, None if status == SUCCESS else _named(status, QR_FIND_SERVICE_CLASS_STATUS))

    def move(self, study_uid: str, series_uid: str, destination: str) -> None:
        """Have a series, or without one the study, sent to an AE title, and wait until it has been."""
        keys = {"StudyInstanceUID": study_uid} | ({"SeriesInstanceUID": series_uid} if series_uid else {})
        query = _identifier("SERIES" if series_uid else "STUDY", keys)
        last, _ = self._exchange(lambda association: association.send_c_move(query, destination, MOVE))[-1]
        if last.Status == UNKNOWN_DESTINATION:
            raise ProstateQCError(f"{self.peer} does not know {destination}. Add it there as a destination.")
        if failed := last.get("NumberOfFailedSuboperations"):
            raise NotMoved(f"PACS could not send {failed} of its images")
        if last.Status != SUCCESS and not last.get("NumberOfWarningSuboperations"):
            raise NotMoved(f"PACS answered {_named(last.Status, QR_MOVE_SERVICE_CLASS_STATUS)}")
        if last.get("NumberOfCompletedSuboperations") == 0 and last.Status == SUCCESS:
            raise NotMoved("PACS lists it, but sent no image")

    def _associate(self) -> Association:
        if not (self._association and self._association.is_established):
            contexts = [build_context(model) for model in (FIND, MOVE)]
            self._association = self.peer.associate(contexts, ANSWER_TIMEOUT_S)
            if self._association.rejected_contexts:
                self._association.release()
                raise ProstateQCError(f"{self.peer} does not let us both query and move at study root.")
        return self._association

    def _exchange(
        self, request: Callable[[Association], Iterator[tuple[Dataset, Dataset | None]]]
    ) -> Responses:
        failure = Unreachable(
            f"{self.peer} keeps ending the connection. Check that it lets us query and move."
        )
        for delay_s in RETRY_DELAYS_S:
            time.sleep(delay_s)
            try:
                responses = list(request(self._associate()))
            except Unreachable as error:
                failure = error
            except RuntimeError:  # it ended the association just now
                continue
            else:
                if responses and "Status" in responses[-1][0]:
                    return responses
        raise failure


def pacs_of(settings: Settings, **given: object) -> Peer:
    """Describe PACS by the `pacs` settings, with any of their fields that are `given` in their place."""
    fields = settings.pacs.model_dump() if settings.pacs else {}
    try:
        pacs = Pacs(**fields | {name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise ProstateQCError(
            "Name PACS in the `pacs` settings, or by --host, --port and --called-ae "
            f"({'.'.join(map(str, problem['loc']))}: {problem['msg']})."
        ) from None
    return Peer.of_pacs(pacs, settings)


def text_of(match: Dataset, keyword: str) -> str:
    """Read an attribute of a match as printable text, empty if PACS left it out."""
    return "".join(filter(str.isprintable, str(match.get(keyword) or ""))).strip()


def _identifier(level: str, keys: dict[str, str]) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not "".join(keys.values()).isascii():
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(identifier, keyword, value)
    return identifier


def _named(status: int, meanings: dict[int, tuple[str, str]]) -> str:
    """Leave out the comment that may come with a status: it can name the patient."""
    category, meaning = meanings.get(status, ("not a standard one", ""))
    return f"status 0x{status:04X} ({meaning or category})"
