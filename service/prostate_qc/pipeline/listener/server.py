"""The listener role: C-ECHO and C-STORE. It never grants Storage Commitment, being no archive."""

import logging
import ssl
import threading
import time
from collections import Counter
from ipaddress import ip_address
from typing import Any

from pydicom import Dataset, config
from pynetdicom import AE, VerificationPresentationContexts, _config, evt
from pynetdicom.association import Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer
from sqlalchemy.exc import SQLAlchemyError

from prostate_qc.dicom.header import Header
from prostate_qc.dicom.limits import MAX_OBJECT_BYTES, OUT_OF_RESOURCES, TRANSFER_SYNTAXES, Refused
from prostate_qc.dicom.sockets import FAST_SOCKET
from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.listener.connection import MAX_PDU_BYTES, Connection
from prostate_qc.pipeline.listener.encoding import as_file
from prostate_qc.pipeline.listener.pauses import Pauses
from prostate_qc.pipeline.runtime.chores import heartbeat, surviving, wait_for
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.settings import Settings
from prostate_qc.store import audit, metrics, scanners
from prostate_qc.store.database import Store
from prostate_qc.store.files import Draft
from prostate_qc.store.heartbeats import ServiceRole
from prostate_qc.store.intake import Origin, drafted, take_in

MAX_ASSOCIATIONS = 100
IDLE_TIMEOUT_S = 600
HANDSHAKE_TIMEOUT_S = 10
SUCCESS = 0x0000
UNKNOWN_CALLING_AE = (0x01, 0x01, 0x03)  # rejected for good, by the service user


class Visit:
    """One association, from its request to its end."""

    def __init__(self, association: Association, store: Store, pauses: Pauses) -> None:
        self._store, self._pauses = store, pauses
        self._connection = Connection(association)
        self._host = association.requestor.address
        self._calling_ae = ""
        self._audited: set[str] = set()
        self._new_objects: Counter[int] = Counter()
        self._idle_since = time.monotonic()
        association.bind(evt.EVT_REQUESTED, self._admit)
        association.bind(evt.EVT_REJECTED, self._note_crowding)
        association.bind(evt.EVT_RELEASED, self._release)
        association.bind(evt.EVT_CONN_CLOSE, lambda _: self._connection.close())

    def _admit(self, event: evt.Event) -> None:
        request: Any = event.assoc.requestor.primitive
        self._calling_ae = request.calling_ae_title.strip()
        if self._store.settings.may_send(self._calling_ae, self._host):
            event.assoc.bind(evt.EVT_C_STORE, self._store_object)  # only here, so an error admits nobody
        else:
            self._note_refusal("not_listed", "This AE title and address are not among the allowed senders.")
            event.assoc.acse.send_reject(*UNKNOWN_CALLING_AE)
            event.assoc.kill()
        for context in request.presentation_context_definition_list:  # the first of each will be accepted
            offered = context.transfer_syntax
            context.transfer_syntax = [syntax for syntax in TRANSFER_SYNTAXES if syntax in offered] or offered

    def _store_object(self, event: evt.Event) -> int | Dataset:
        try:
            if self._connection.take_overflow():
                text = f"An object may have at most {MAX_OBJECT_BYTES >> 20} MB."
                raise Refused(OUT_OF_RESOURCES, "over_limit", text)
            with drafted(self._store, as_file(event)) as (header, draft):
                if not header.own:
                    self._keep(header, draft)
        except Refused as refusal:
            return self._refuse(refusal)
        except (OSError, SQLAlchemyError):
            log.exception("Cannot store an object")
            return self._refuse(Refused(OUT_OF_RESOURCES, "storage_failed", "Storage is unavailable."))
        finally:
            self._idle_since = time.monotonic()
        return SUCCESS

    def _keep(self, header: Header, draft: Draft) -> None:
        settings = self._store.settings
        scanner = settings.scanner_name(self._calling_ae, header.station_name, header.serial_number)
        if header.study_instance_uid not in self._audited:
            with self._store.write() as session:
                scanners.note_contact(session, scanner)
                sender = f"{self._calling_ae}@{self._host}"
                audit.record(session, sender, "sent", study_uid=header.study_instance_uid)
            self._audited.add(header.study_instance_uid)
        study_id = take_in(self._store, header, draft, Origin(scanner))
        if study_id is not None:
            self._new_objects[study_id] += 1
            self._pauses.arrived(study_id, time.monotonic() - self._idle_since)

    def _release(self, _: evt.Event) -> None:
        for study_id, count in self._new_objects.items():
            if count > 1:  # a console that opens an association for every image says nothing by closing it
                self._pauses.released(study_id)
            sent = {"calling_ae": self._calling_ae, "study": study_id, "objects": count}
            log.log(logging.INFO if count > 1 else logging.DEBUG, "Received", extra=sent)

    def _refuse(self, refusal: Refused) -> Dataset:
        self._note_refusal(refusal.code, str(refusal))
        status = Dataset()
        status.Status = refusal.status
        status.ErrorComment = str(refusal).encode("ascii", "replace").decode()[:64]
        return status

    def _note_crowding(self, _: evt.Event) -> None:
        self._note_refusal("too_many_associations", f"More than {MAX_ASSOCIATIONS} associations were open.")

    def _note_refusal(self, code: str, text: str) -> None:
        _note_refusal(self._store, self._calling_ae, self._host, code, text)


def _note_refusal(store: Store, calling_ae: str, host: str, code: str, text: str) -> None:
    log.warning("Refused", extra={"calling_ae": calling_ae, "host": host, "reason": code})
    with surviving("record a refusal"), store.write() as session:
        scanners.note_refusal(session, calling_ae, host, text)
        metrics.REFUSALS.add(session, code)


class _Server(ThreadedAssociationServer):
    request_queue_size = MAX_ASSOCIATIONS
    daemon_threads = True

    def service_actions(self) -> None:
        """Leave out pynetdicom's full garbage collections, which stall every association."""


def run_listener(store: Store, stop: threading.Event) -> None:
    settings = store.settings
    if not settings.allowed_senders and not ip_address(settings.dicom_host).is_loopback:
        log.warning("dicom_host is not loopback and allowed_senders is empty, so every sender is refused")
    tls = _tls_context(settings)
    pauses = Pauses(store)

    class Handler(RequestHandler):
        def handle(self) -> None:
            if tls:  # here, and not where connections are accepted, so that a silent peer holds up no other
                try:
                    self.request.settimeout(HANDSHAKE_TIMEOUT_S)
                    self.request = tls.wrap_socket(self.request, server_side=True)
                except OSError:
                    return _note_refusal(store, "", self.remote.address, "tls", "The TLS handshake failed.")
            return super().handle()

    _config.UNRESTRICTED_STORAGE_SERVICE = True  # whatever a console sends is acknowledged
    _config.LOG_HANDLER_LEVEL = "none"
    config.settings.reading_validation_mode = config.IGNORE  # `read_header` checks the UIDs that matter
    ae = AE(settings.ae_title)
    ae.supported_contexts = VerificationPresentationContexts
    ae.maximum_associations = MAX_ASSOCIATIONS
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.network_timeout = IDLE_TIMEOUT_S
    try:
        server = ae.make_server(
            (settings.dicom_host, settings.dicom_port),
            evt_handlers=[*FAST_SOCKET, (evt.EVT_CONN_OPEN, lambda event: Visit(event.assoc, store, pauses))],
            server_class=_Server,
            request_handler=Handler,
        )
    except OSError as error:
        raise ProstateQCError(
            f"Cannot listen on dicom_port {settings.dicom_port}: {error.strerror}."
        ) from error
    accepting = threading.Thread(target=server.serve_forever, args=(5,), daemon=True)
    accepting.start()
    with heartbeat(store, ServiceRole.LISTENER, accepting.is_alive):
        wait_for(stop)


def _tls_context(settings: Settings) -> ssl.SSLContext | None:
    if settings.dicom_tls_certificate is None:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(settings.dicom_tls_certificate, settings.dicom_tls_key)
        if settings.dicom_tls_ca:
            context.load_verify_locations(settings.dicom_tls_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise ProstateQCError(f"Cannot load dicom_tls_certificate, _key or _ca: {error}.") from error
    return context
