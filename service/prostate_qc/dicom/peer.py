"""Calling another DICOM node, and saying plainly why that failed."""

import socket
import ssl
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from pynetdicom import AE
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext

from prostate_qc.dicom.sockets import FAST_SOCKET
from prostate_qc.errors import ProstateQCError
from prostate_qc.settings import Pacs, Settings

CONNECT_TIMEOUT_S = 30
ALERT_TIMEOUT_S = 1  # TLS 1.3 objects to our certificate only after the handshake


class Unreachable(ProstateQCError):
    """No association came about."""


@dataclass(frozen=True)
class Peer:
    """A node that we call, and how we present ourselves to it."""

    host: str
    port: int
    called_ae: str
    calling_ae: str
    tls: ssl.SSLContext | None = None

    @classmethod
    def of_pacs(cls, pacs: Pacs, settings: Settings) -> Self:
        """Describe the site's PACS. Under TLS we show it the listener's certificate, if there is one."""
        tls = None
        try:
            if pacs.tls_ca:
                tls = ssl.create_default_context(cafile=pacs.tls_ca)
            if tls and settings.dicom_tls_certificate:
                tls.load_cert_chain(settings.dicom_tls_certificate, settings.dicom_tls_key)
        except OSError as error:
            raise Unreachable(
                f"Cannot load pacs.tls_ca, or dicom_tls_certificate and _key: {error}."
            ) from error
        return cls(pacs.host, pacs.port, pacs.ae_title, settings.ae_title, tls)

    def __str__(self) -> str:
        return f"{self.called_ae} at {self.host}:{self.port}"

    def associate(self, contexts: Sequence[PresentationContext], answer_timeout_s: float) -> Association:
        """Open an association in which at least one of the contexts is accepted."""
        try:
            entity = AE(self.calling_ae)
            entity.connection_timeout = entity.acse_timeout = CONNECT_TIMEOUT_S
            entity.dimse_timeout = entity.network_timeout = answer_timeout_s
            association = entity.associate(
                self.host,
                self.port,
                list(contexts),
                self.called_ae,
                tls_args=(self.tls, self.host) if self.tls else None,
                evt_handlers=FAST_SOCKET,
            )
        except (OSError, ValueError) as error:
            raise Unreachable(f"Cannot call {self}: {error}") from error
        if association.is_established:
            return association
        if association.is_rejected:
            answer = association.acceptor.primitive
            if answer is not None and getattr(answer, "result", None) == 0x02:  # rejected for now
                raise Unreachable(f"{self} is too busy for another association.")
            raise Unreachable(
                f"{self} refused the association: check both AE titles and its list of senders."
            )
        if association.rejected_contexts:
            raise Unreachable(f"{self} takes none of these kinds of object or request.")
        raise Unreachable(f"{self} {self._tls_failure() or 'does not answer'}.")

    def _tls_failure(self) -> str | None:
        """Shake hands once more, since pynetdicom keeps the reason for a failure to itself."""
        if self.tls is None:
            return None
        try:
            with (
                socket.create_connection((self.host, self.port), CONNECT_TIMEOUT_S) as plain,
                self.tls.wrap_socket(plain, server_hostname=self.host) as secured,
                suppress(TimeoutError),
            ):
                secured.settimeout(ALERT_TIMEOUT_S)
                secured.recv(1)
        except ssl.SSLCertVerificationError as error:
            return f"has a TLS certificate that is not accepted: {error.verify_message.rstrip('.')}"
        except ssl.SSLError as error:
            reason = (error.reason or "no reason given").lower().replace("_", " ")
            if "certificate" in reason or "unknown ca" in reason:
                return f"does not accept our TLS certificate: {reason}"
            return f"failed the TLS handshake: {reason}"
        except OSError:
            pass
        return None
