"""The listener role: C-ECHO and C-STORE. It never grants Storage Commitment, being no archive."""

import socket
import ssl
import sys
import threading
from contextlib import suppress
from ipaddress import ip_address

from pydicom import config
from pynetdicom import AE, VerificationPresentationContexts, _config, evt
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from prostate_qc.dicom.sockets import FAST_SOCKET
from prostate_qc.errors import ProstateQCError
from prostate_qc.pipeline.listener.connection import MAX_PDU_BYTES, REQUEST_TIMEOUT_S
from prostate_qc.pipeline.listener.pauses import Pauses
from prostate_qc.pipeline.listener.places import MAX_ASSOCIATIONS, MAX_UNANNOUNCED, Place
from prostate_qc.pipeline.listener.reception import Desk, Reception
from prostate_qc.pipeline.listener.transfers import note_interrupted
from prostate_qc.pipeline.runtime.chores import heartbeat, wait_for
from prostate_qc.pipeline.runtime.logs import log
from prostate_qc.settings import Settings
from prostate_qc.store.database import Store
from prostate_qc.store.heartbeats import ServiceRole

IDLE_TIMEOUT_S = 600


class _Server(ThreadedAssociationServer):
    request_queue_size = MAX_ASSOCIATIONS + MAX_UNANNOUNCED
    daemon_threads = True
    desk: Desk
    tls: ssl.SSLContext | None

    def service_actions(self) -> None:
        """Leave out pynetdicom's full garbage collections, which stall every association."""


class _Handler(RequestHandler):
    """Serves one connection in a thread of its own, so that a silent peer holds up no other."""

    server: _Server

    def handle(self) -> None:
        place = Place(self.remote.address, self._hang_up)
        try:
            with self.server.desk.places.taken(place):
                if self._has_spoken() and self._is_secured(place.host):
                    association = self._create_association()
                    evt.trigger(association, evt.EVT_CONN_OPEN, {"address": self.client_address})
                    Reception(association, place, self.server.desk).serve()
        finally:
            self.request.close()

    def _has_spoken(self) -> bool:
        """Wait for the first byte. A port scan or a load balancer's probe costs no more than this."""
        self.request.settimeout(REQUEST_TIMEOUT_S)
        try:
            return bool(self.request.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

    def _is_secured(self, host: str) -> bool:
        if self.server.tls:
            try:
                self.request = self.server.tls.wrap_socket(
                    self.request, server_side=True, do_handshake_on_connect=False
                )
                self.request.do_handshake()
            except OSError as error:
                self.server.desk.note_refusal("", host, "tls", _tls_failure(error))
                return False
        return True

    def _hang_up(self) -> None:
        with suppress(OSError):
            socket.socket.shutdown(self.request, socket.SHUT_RDWR)


def run_listener(store: Store, stop: threading.Event) -> None:
    """Receive objects until `stop` is set."""
    settings = store.settings
    if not settings.allowed_senders and not ip_address(settings.dicom_host).is_loopback:
        log.warning("allowed_senders is empty, so every sender is refused until an administrator admits it")
    tls = _tls_context(settings)
    _config.UNRESTRICTED_STORAGE_SERVICE = True  # whatever a console sends is acknowledged
    _config.LOG_HANDLER_LEVEL = "none"
    config.settings.reading_validation_mode = config.IGNORE  # `read_header` checks the UIDs that matter
    ae = AE(settings.ae_title)
    ae.supported_contexts = VerificationPresentationContexts
    ae.maximum_associations = sys.maxsize  # `Places` does the counting
    ae.maximum_pdu_size = MAX_PDU_BYTES
    ae.acse_timeout, ae.network_timeout = REQUEST_TIMEOUT_S, IDLE_TIMEOUT_S
    try:
        server = ae.make_server(
            (settings.dicom_host, settings.dicom_port),
            evt_handlers=FAST_SOCKET,
            server_class=_Server,
            request_handler=_Handler,
        )
    except OSError as error:
        raise ProstateQCError(
            f"Cannot listen on dicom_port {settings.dicom_port}: {error.strerror}."
        ) from error
    note_interrupted(store)
    assert isinstance(server, _Server)
    server.desk, server.tls = Desk(store, Pauses(store)), tls
    accepting = threading.Thread(target=server.serve_forever, args=(5,), daemon=True)
    accepting.start()
    with heartbeat(store, ServiceRole.LISTENER, accepting.is_alive):
        wait_for(stop)


def _tls_failure(error: OSError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"Its certificate is not accepted under dicom_tls_ca: {error.verify_message}."
    reason = (getattr(error, "reason", None) or "no answer").lower().replace("_", " ")
    return f"The TLS handshake failed: {reason}."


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
