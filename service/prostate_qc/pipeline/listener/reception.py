"""One association, from its request to its end: who may send, in what syntax, and what becomes of it."""

import logging
import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from pydicom import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian
from pynetdicom import evt
from pynetdicom.association import Association
from pynetdicom.dsutils import encode_file_meta
from sqlalchemy.exc import SQLAlchemyError

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import MR_CLASSES, OUT_OF_RESOURCES, TRANSFER_SYNTAXES, Refused
from prostate_qc.dicom.machines import Machine
from prostate_qc.dicom.parse import read_labels
from prostate_qc.pipeline.listener.connection import STALL_TIMEOUT_S, Connection
from prostate_qc.pipeline.listener.pauses import Pauses
from prostate_qc.pipeline.listener.places import MAX_ASSOCIATIONS, MAX_PER_PEER, Place, Places
from prostate_qc.pipeline.listener.spool import Spool
from prostate_qc.pipeline.listener.transfers import Owed, Transfer
from prostate_qc.pipeline.runtime.chores import surviving
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.store import machines, metrics, pulls, scanners
from prostate_qc.store.access import audit, senders
from prostate_qc.store.database import Store
from prostate_qc.store.intake import Origin, drafted, take_in

SUCCESS = 0x0000
PREAMBLE = bytes(128) + b"DICM"
UNKNOWN_CALLING_AE = (0x01, 0x01, 0x03)  # rejected for good, by the service user
LOCAL_LIMIT_EXCEEDED = (0x02, 0x03, 0x02)  # rejected for now, by the provider
STALLED_AFTER_S = 1.0  # of silence inside an object; sooner than its series could count as quiet
FINISHED_AFTER_S = 60.0  # of silence between objects: a sender that is gone after that had no more to send


@dataclass(frozen=True)
class Desk:
    """What the associations of one listener share."""

    store: Store
    pauses: Pauses
    places: Places = field(default_factory=Places)
    owed: Owed = field(default_factory=Owed)
    naming: threading.Lock = field(default_factory=threading.Lock)  # or two machines could take one name

    def note_refusal(self, calling_ae: str, host: str, code: str, text: str) -> None:
        """Log a refusal, and list it for the administrator."""
        log.warning("Refused", extra={"calling_ae": calling_ae, "host": host, "reason": code})
        with surviving("record a refusal"), self.store.write() as session:
            senders.note_refusal(session, calling_ae, host, code, text)
            metrics.REFUSALS.add(session, code)


class Reception:
    """Serves one association."""

    def __init__(self, association: Association, place: Place, desk: Desk) -> None:
        self._association, self._place, self._desk, self._store = association, place, desk, desk.store
        self._connection = Connection(association, self._new_spool, self._watch)
        place.connection, place.hang_up = self._connection, self._connection.hang_up
        self._transfer = Transfer(desk.store, desk.owed)
        self._calling_ae = ""
        self._origins: dict[tuple[str, Machine, bool], Origin] = {}
        self._new_objects: Counter[int] = Counter()
        self._idle_since = time.monotonic()
        self._is_stall_noted = False
        association.bind(evt.EVT_REQUESTED, self._admit)
        association.bind(evt.EVT_RELEASED, self._release)

    def serve(self) -> None:
        """Run the association to its end, in this thread."""
        try:
            self._association.run()
        finally:
            self._connection.hang_up()
            if not self._association.is_released:
                self._note_break()
            self._association.kill()
            self._connection.close()

    def _admit(self, event: evt.Event) -> None:
        request: Any = event.assoc.requestor.primitive
        self._calling_ae = request.calling_ae_title.strip()
        if not senders.may_send(self._store, self._calling_ae, self._place.host):
            text = "This AE title and address are not among the allowed senders."
            self._reject(UNKNOWN_CALLING_AE, senders.NOT_LISTED, text)
        elif not self._desk.places.admit(self._place, self._calling_ae):
            text = f"It had {MAX_PER_PEER} associations in use, or all senders had {MAX_ASSOCIATIONS}."
            self._reject(LOCAL_LIMIT_EXCEEDED, "too_many_associations", text)
        else:
            event.assoc.bind(evt.EVT_C_STORE, self._store_object)  # only here, so an error admits nobody
            self._choose_syntaxes(request.presentation_context_definition_list)

    def _reject(self, answer: tuple[int, int, int], code: str, text: str) -> None:
        self._note_refusal(code, text)
        self._association.acse.send_reject(*answer)
        self._association.kill()

    def _choose_syntaxes(self, contexts: list[Any]) -> None:
        """Put our choice first in each context. Any other than MR need only be acknowledged, not decoded."""
        refused = set()
        for context in contexts:
            usable = [syntax for syntax in TRANSFER_SYNTAXES if syntax in context.transfer_syntax]
            if context.abstract_syntax not in MR_CLASSES:
                usable += [each for each in context.transfer_syntax if each != DeflatedExplicitVRLittleEndian]
            if usable:
                context.transfer_syntax = usable[:1]
            else:
                refused.add(context.context_id)
        self._connection.refuse_contexts(refused)
        of_mr = {context.context_id for context in contexts if context.abstract_syntax in MR_CLASSES}
        if of_mr and of_mr <= refused:
            text = "It offers MR images only in transfer syntaxes that are not read. Send them uncompressed."
            self._note_refusal("unsupported_encoding", text)

    def _new_spool(self) -> Spool:
        self._place.is_used, self._is_stall_noted = True, False
        return Spool(self._store.files.incoming, self._make_room)

    def _make_room(self, size_bytes: int) -> None:
        self._desk.places.check_spool(self._place)
        if self._store.files.free_mb() - size_bytes / 2**20 < self._store.settings.min_free_mb:
            raise Refused(OUT_OF_RESOURCES, "disk_full", "The disk is nearly full.")

    def _store_object(self, event: evt.Event) -> int | Dataset:
        request: Any = event.request
        spool: Spool = request.DataSet
        try:
            with (
                spool.contents(PREAMBLE + encode_file_meta(event.file_meta)) as data,
                drafted(self._store, data) as (header, arrival),
            ):
                if not header.own:
                    origin = self._origin(header, is_moved=bool(request.MoveOriginatorApplicationEntityTitle))
                    self._note_arrival(header, take_in(self._store, header, arrival, origin))
        except Refused as refusal:
            return self._refuse(refusal, spool)
        except (OSError, SQLAlchemyError):
            log.exception("Cannot store an object")
            return self._refuse(Refused(OUT_OF_RESOURCES, "storage_failed", "Storage is unavailable."), spool)
        finally:
            self._idle_since = time.monotonic()
        return SUCCESS

    def _origin(self, header: Header, *, is_moved: bool) -> Origin:
        """Find where an object comes from, once for each study and machine, and record who sent the study."""
        uid, sender = header.study_instance_uid, self._calling_ae
        if (
            key := (uid, Machine.of(header), bool(header.frames) and not header.technique.derived)
        ) in self._origins:
            return self._origins[key]
        with self._desk.naming, self._store.write() as session:
            pull = pulls.behind(session, uid, sender, is_moved=is_moved)
            scanner = machines.scanner_for(session, self._store.settings, header, sender, pulled=bool(pull))
            if pull:
                scanners.note(session, scanner)
            else:
                scanners.note_contact(session, scanner)
            if not any(uid == known[0] for known in self._origins):
                audit.record(session, f"{sender}@{self._place.host}", "sent", study_uid=uid)
        self._origins[key] = Origin(scanner, bool(pull), not pull or pull.reports_wanted)
        return self._origins[key]

    def _note_arrival(self, header: Header, study_id: int | None) -> None:
        self._transfer.stored(header, is_new=study_id is not None)
        if study_id is not None:
            self._new_objects[study_id] += 1
            self._desk.pauses.arrived(study_id, time.monotonic() - self._idle_since)

    def _release(self, _: evt.Event) -> None:
        self._desk.places.leave(self._place)
        self._transfer.released()
        for study_id, count in self._new_objects.items():
            if count > 1:  # a console that opens an association for every image says nothing by closing it
                self._desk.pauses.released(study_id)
            sent = {"calling_ae": self._calling_ae, "study": study_id, "objects": count}
            log.log(logging.INFO if count > 1 else logging.DEBUG, "Received", extra=sent)

    def _watch(self) -> None:
        """Look after an object that has stopped coming."""
        if (silent_s := self._place.silent_s) < STALLED_AFTER_S or self._connection.unfinished is None:
            return
        if not self._is_stall_noted:
            self._is_stall_noted = True
            self._note_break()
        if silent_s > STALL_TIMEOUT_S:
            self._connection.hang_up()

    def _note_break(self) -> None:
        start = self._connection.unfinished
        if start and (header := read_labels(start)):
            self._transfer.lost(header)
        elif start is not None or time.monotonic() - self._idle_since < FINISHED_AFTER_S:
            self._transfer.broke_off()

    def _refuse(self, refusal: Refused, spool: Spool) -> Dataset:
        self._note_refusal(refusal.code, str(refusal))
        if header := read_labels(spool.start):
            self._transfer.lost(header)
        status = Dataset()
        status.Status = refusal.status
        status.ErrorComment = str(refusal).encode("ascii", "replace").decode()[:64]
        return status

    def _note_refusal(self, code: str, text: str) -> None:
        self._desk.note_refusal(self._calling_ae, self._place.host, code, text)
