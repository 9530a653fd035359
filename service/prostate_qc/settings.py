"""Settings: `PQC_*` variables over a TOML file over safe defaults. docs/settings.md lists them."""

import math
import os
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    IPvAnyNetwork,
    SecretStr,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from prostate_qc import settings_sources
from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Limits, Role


def _expanded(path: Any) -> Any:
    if path == "":
        raise ValueError("it is empty")
    return os.path.expanduser(path) if isinstance(path, str | Path) else path  # noqa: PTH111


def _listed(value: Any) -> Any:
    return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value


def _host(host: str) -> str:
    with suppress(ValueError):
        return str(ip_address(host))
    if not re.fullmatch(r"[\w.-]*[^\W\d][\w.-]*", host):
        raise ValueError("give a host name or an IP address alone; the port is a setting of its own")
    return host


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title


AETitle = Annotated[str, AfterValidator(_ae_title)]
Host = Annotated[str, AfterValidator(_host)]
Port = Annotated[int, Field(ge=1, le=65535)]
Duration = Annotated[float, Field(gt=0, le=100_000)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
File = Annotated[FilePath, BeforeValidator(_expanded)]
CommaSeparated = BeforeValidator(_listed)
IDENTIFIERS = ("serial_numbers", "station_names", "ae_titles")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class RoleRule(Section):
    """Series whose description fits this pattern (`*` and `?`, in any letter case) get this role."""

    description: Name
    role: Role


class ScannerSettings(Section):
    """How a scanner's images are recognised, and how its series are read."""

    ae_titles: Annotated[list[AETitle], CommaSeparated] = []
    station_names: Annotated[list[Name], CommaSeparated] = []
    serial_numbers: Annotated[list[Name], CommaSeparated] = []
    rules: list[RoleRule] = []


class Sender(Section):
    """A calling AE title and the address or network it may call from; written `MR1@10.0.0.5`."""

    ae_title: AETitle
    host: IPvAnyNetwork

    @model_validator(mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if "@" not in value:
            raise ValueError("write each sender as AE_TITLE@ADDRESS, such as MR1@10.0.0.5")
        ae_title, _, host = value.rpartition("@")
        return {"ae_title": ae_title, "host": host.strip()}


class Pacs(Section):
    host: Host
    port: Port = 104
    ae_title: AETitle
    tls_ca: File | None = None


class Settings(Section):
    """Everything that a site can set. `load_settings` fills it from the file and the environment."""

    data_dir: Annotated[Path, BeforeValidator(_expanded)] = Path("data")
    database_url: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    ae_title: AETitle = "PROSTATE_QC"
    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    allowed_senders: Annotated[list[Sender], CommaSeparated] = []
    dicom_tls_certificate: File | None = None
    dicom_tls_key: File | None = None
    dicom_tls_ca: File | None = None
    scanners: dict[Name, ScannerSettings] = {}
    pacs: Pacs | None = None

    api_token: SecretStr | None = None
    http_host: str = "127.0.0.1"
    http_port: Port = 8000
    http_tls_certificate: File | None = None
    http_tls_key: File | None = None
    http_allow_cleartext: bool = False

    bundle: Annotated[DirectoryPath, BeforeValidator(_expanded)] | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    limits: Limits = Limits()

    quiet_s: Duration = 3.0
    wait_s: Duration = 1800.0
    job_deadline_s: Duration = 60.0
    retention_days: Duration = 30.0
    ignored_retention_days: Duration = 1.0
    min_free_mb: int = Field(1024, ge=0)

    @field_validator("scanners")
    @classmethod
    def _distinct(cls, scanners: dict[str, ScannerSettings]) -> dict[str, ScannerSettings]:
        owners: dict[tuple[str, str], str] = {}
        for name, scanner in scanners.items():
            claims = [(key, value) for key in IDENTIFIERS for value in getattr(scanner, key)]
            for key, value in [("name", name), *claims]:
                if (owner := owners.setdefault((key, value.casefold()), name)) != name:
                    raise ValueError(f"{owner} and {name} both have {value} as their {key.removesuffix('s')}")
        return scanners

    @field_validator("log_level", mode="before")
    @classmethod
    def _lower(cls, value: Any) -> str:
        return str(value).lower()

    @field_validator("limits", mode="before")
    @classmethod
    def _known_limits(cls, value: Any) -> Any:
        if isinstance(value, dict) and (unknown := value.keys() - Limits.model_fields.keys()):
            raise ValueError(f"there is no limit called {min(unknown)}")
        return value

    @field_validator("database_url")
    @classmethod
    def _postgresql(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("postgresql://", "postgresql+psycopg://")):
            raise ValueError("it must begin with postgresql://; leave it unset for SQLite")
        return url

    @field_validator("dicom_host", "http_host")
    @classmethod
    def _address(cls, host: str) -> str:
        return str(ip_address(socket.gethostbyname(host) if host == "localhost" else host))

    @model_validator(mode="after")
    def _safe(self) -> Self:
        for side in ("dicom", "http"):
            if bool(getattr(self, f"{side}_tls_certificate")) != bool(getattr(self, f"{side}_tls_key")):
                raise ValueError(f"{side}_tls_certificate and {side}_tls_key must be given together")
        if self.dicom_tls_ca and not self.dicom_tls_certificate:
            raise ValueError("dicom_tls_ca needs dicom_tls_certificate")
        if not (ip_address(self.http_host).is_loopback or self.http_tls or self.http_allow_cleartext):
            raise ValueError(
                "http_host is not loopback, so tokens would travel in clear: set http_tls_certificate, "
                "or http_allow_cleartext behind a proxy that adds TLS"
            )
        return self

    @property
    def http_tls(self) -> bool:
        return self.http_tls_certificate is not None

    @property
    def page_address(self) -> str:
        host = ip_address(self.http_host)
        name = "localhost" if host.is_unspecified else f"[{host}]" if host.version == 6 else host
        return f"{'https' if self.http_tls else 'http'}://{name}:{self.http_port}"

    @property
    def token_file(self) -> Path:
        """Where the token generated at first start is left."""
        return self.data_dir / "api-token"

    def may_send(self, calling_ae: str, address: str) -> bool:
        """Tell whether a sender is listed. Anyone may send to a listener on loopback that has no list."""
        if not self.allowed_senders:
            return ip_address(self.dicom_host).is_loopback
        host = ip_address(address)
        host = getattr(host, "ipv4_mapped", None) or host
        return any(sender.ae_title == calling_ae and host in sender.host for sender in self.allowed_senders)

    def rules(self, scanner: str) -> list[RoleRule]:
        """List the site's rules for the series of one scanner."""
        return self.scanners.get(scanner, ScannerSettings()).rules


def load_settings(config: Path | None = None, **overrides: Any) -> Settings:
    """Read the file `config` or `PQC_CONFIG`, then the environment, then the `overrides` that are set."""
    _check_time_zone(os.environ.get("TZ", ""))
    path = config or os.environ.get("PQC_CONFIG")
    table = settings_sources.from_file(path) if path else {}
    table = settings_sources.under_variables(table, Settings.model_fields)
    table = settings_sources.merged(
        table, {name: each for name, each in overrides.items() if each is not None}
    )
    try:
        settings = Settings.model_validate(table)
    except ValidationError as error:  # its own text would quote the value, which may be a secret
        raise ProstateQCError(" ".join(_complaint(e["loc"], e["msg"]) for e in error.errors())) from None
    if complaints := list(_misread(table, settings.model_dump(), ())):
        raise ProstateQCError(" ".join(complaints))
    return settings


def _misread(given: Any, read: Any, location: tuple[str, ...]) -> Iterator[str]:
    """Find what pydantic takes for a number, but nobody meant as one."""
    if isinstance(given, dict) and isinstance(read, dict):
        for key in sorted(given.keys() & read.keys()):
            yield from _misread(given[key], read[key], (*location, key))
    elif isinstance(given, bool) and not isinstance(read, bool):
        yield _complaint(location, "it cannot be true or false")
    elif isinstance(read, float) and not math.isfinite(read):
        yield _complaint(location, "it must be a finite number")


def _check_time_zone(zone: str) -> None:
    """The C library reads a mistyped zone as UTC. Its own rules, such as `CET-1CEST`, have digits."""
    if zone and not re.search(r"\d|^[:/]|^(UTC|GMT)$", zone):
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ProstateQCError(f"Wrong setting TZ: there is no time zone called {zone}.") from None


def _complaint(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown name")
    if not location:
        return f"Wrong settings: {message}."
    return f"Wrong setting {'.'.join(map(str, location))} (PQC_{str(location[0]).upper()}): {message}."
