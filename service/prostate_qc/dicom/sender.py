"""A C-STORE client: one association for a batch of files or data sets."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from ssl import SSLContext
from typing import NamedTuple

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_file_meta_info
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

from prostate_qc.dicom.peer import Peer
from prostate_qc.errors import ProstateQCError

MAX_CONTEXTS = 128  # of one association (PS3.8)
ANSWER_TIMEOUT_S = 30


class Problem(NamedTuple):
    """Why an object was not stored. The peer's own `comment` may name the patient, so it is for no log."""

    text: str
    comment: str = ""


def send(
    objects: Sequence[Path | Dataset],
    host: str,
    port: int,
    *,
    called_ae: str,
    calling_ae: str,
    tls: SSLContext | None = None,
    on_sent: Callable[[], object] = lambda: None,
) -> None:
    """Send objects for a user. An error names the first file that was refused, and the peer's reason."""
    peer, outcomes = Peer(host, port, called_ae, calling_ae, tls), []
    for each, problem in zip(objects, store_each(objects, peer), strict=True):
        name = f"{each}: " if isinstance(each, Path) else ""
        outcomes.append(problem and f"{name}{problem.text} {problem.comment}")
        on_sent()
    require_stored(peer, outcomes)


def store_each(objects: Sequence[Path | Dataset], peer: Peer) -> Iterator[Problem | None]:
    """Offer each object in its own encoding, and tell in turn why it was not stored, if it was not."""
    kinds = {_kind(each) for each in objects}
    kinds |= {
        (kind, uid.ImplicitVRLittleEndian) for kind, syntax in kinds if syntax == uid.ExplicitVRLittleEndian
    }
    if not kinds:
        return
    contexts = [build_context(kind, syntax) for kind, syntax in sorted(kinds)[:MAX_CONTEXTS]]
    association = peer.associate(contexts, ANSWER_TIMEOUT_S)
    try:
        yield from (_store(association, each) for each in objects)
    finally:
        association.release()


def require_stored(peer: Peer, outcomes: Sequence[str | None]) -> None:
    """Raise an error that names the first problem, if any object had one."""
    if problems := list(filter(None, outcomes)):
        count = f"{len(problems)} of {len(outcomes)}"
        raise ProstateQCError(f"{peer} did not store {count} objects. First: {problems[0].rstrip(' .')}.")


def _kind(item: Path | Dataset) -> tuple[str, str]:
    if isinstance(item, Dataset):
        return item.SOPClassUID, item.file_meta.TransferSyntaxUID
    try:
        meta = read_file_meta_info(item)
        return meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
    except Exception:  # a bare data set; if it is none, `_store` says so
        return uid.MRImageStorage, uid.ImplicitVRLittleEndian


def _store(association: Association, item: Path | Dataset) -> Problem | None:
    if not association.is_established:
        return Problem("the connection was lost")
    try:
        dataset = item if isinstance(item, Dataset) else dcmread(item, force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        answer = association.send_c_store(dataset)
    except Exception:  # pydicom raises almost anything for a damaged file
        return Problem("it is damaged, or the peer does not take its class or encoding")
    if "Status" not in answer:
        return Problem("the connection was lost")
    if code_to_category(answer.Status) in (STATUS_SUCCESS, STATUS_WARNING):
        return None
    _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(answer.Status, (None, "not a standard one"))
    return Problem(f"status 0x{answer.Status:04X} ({meaning})", answer.get("ErrorComment", ""))
