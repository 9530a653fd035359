"""A C-STORE client: one association for a batch of files or data sets."""

from collections.abc import Callable, Sequence
from pathlib import Path
from ssl import SSLContext

from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_file_meta_info
from pynetdicom import AE, build_context
from pynetdicom.association import Association
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from prostate_qc.dicom.sockets import FAST_SOCKET
from prostate_qc.errors import ProstateQCError

MAX_CONTEXTS = 128


class NotSent(ProstateQCError):
    """The peer could not be reached, or did not store everything."""


def send(
    objects: Sequence[Path | Dataset],
    host: str,
    port: int,
    *,
    called_ae: str,
    calling_ae: str,
    tls: SSLContext | None = None,
    timeout_s: float = 30,
    on_sent: Callable[[], object] | None = None,
) -> None:
    """Offer each object in its own encoding. One that is refused does not keep the rest from being sent."""
    peer = f"{called_ae} at {host}:{port}"
    kinds = {_kind(each) for each in objects}
    kinds |= {
        (kind, uid.ImplicitVRLittleEndian) for kind, syntax in kinds if syntax == uid.ExplicitVRLittleEndian
    }
    try:
        entity = AE(calling_ae)
        entity.connection_timeout = entity.acse_timeout = timeout_s
        entity.dimse_timeout = entity.network_timeout = timeout_s
        association = entity.associate(
            host,
            port,
            [build_context(kind, syntax) for kind, syntax in sorted(kinds)[:MAX_CONTEXTS]],
            called_ae,
            tls_args=(tls, host) if tls else None,
            evt_handlers=FAST_SOCKET,
        )
    except (OSError, ValueError) as error:
        raise NotSent(f"Cannot call {peer}: {error}") from error
    if association.is_rejected:
        raise NotSent(f"{peer} refused the association: check both AE titles and its list of senders.")
    if not association.is_established:
        what = "takes none of these kinds of object" if association.rejected_contexts else "does not answer"
        raise NotSent(f"{peer} {what}.")

    problems = []
    try:
        for each in objects:
            if problem := _store(association, each):
                problems.append(f"{each}: {problem}" if isinstance(each, Path) else problem)
            if on_sent:
                on_sent()
    finally:
        association.release()
    if problems:
        raise NotSent(
            f"{peer} did not store {len(problems)} of {len(objects)} objects. First: {problems[0]}."
        )


def _kind(item: Path | Dataset) -> tuple[str, str]:
    if isinstance(item, Dataset):
        return item.SOPClassUID, item.file_meta.TransferSyntaxUID
    try:
        meta = read_file_meta_info(item)
        return meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID
    except Exception:  # a bare data set; if it is none, `_store` says so
        return uid.MRImageStorage, uid.ImplicitVRLittleEndian


def _store(association: Association, item: Path | Dataset) -> str | None:
    """Why the object was not stored, if it was not."""
    if not association.is_established:
        return "the connection was lost"
    try:
        dataset = item if isinstance(item, Dataset) else dcmread(item, force=True)
        dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        answer = association.send_c_store(dataset)
    except Exception:  # pydicom raises almost anything for a damaged file
        return "it is damaged, or the peer does not take its class or encoding"
    if "Status" not in answer:
        return "the connection was lost"
    if code_to_category(answer.Status) in (STATUS_SUCCESS, STATUS_WARNING):
        return None
    return f"status 0x{answer.Status:04X} {answer.get('ErrorComment', '')}".strip(" .")
