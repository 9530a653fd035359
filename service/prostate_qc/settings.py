"""Settings: `PQC_*` variables over a TOML file over safe defaults. docs/settings.md lists them."""

import os
import socket
import tomllib
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    DirectoryPath,
    Field,
    FilePath,
    IPvAnyNetwork,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from prostate_qc.errors import ProstateQCError
from prostate_qc.results import Limits, Role

Port = Annotated[int, Field(ge=1, le=65535)]
Duration = Annotated[float, Field(gt=0, le=100_000)]


def _ae_title(title: str) -> str:
    title = title.strip()
    if not (0 < len(title) <= 16 and title.isascii() and title.isprintable()) or "\\" in title:
        raise ValueError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title


AETitle = Annotated[str, AfterValidator(_ae_title)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class RoleRule(Section):
    """Series whose description fits this pattern (`*` and `?`, in any letter case) get this role."""

    description: str
    role: Role


class ScannerSettings(Section):
    """How a scanner's images are recognised, and how its series are read."""

    ae_titles: list[AETitle] = []
    station_names: list[str] = []
    serial_numbers: list[str] = []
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
    host: str = Field(min_length=1)
    port: Port = 104
    ae_title: AETitle
    tls_ca: FilePath | None = None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PQC_", env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    data_dir: Path = Path("data")
    database_url: SecretStr | None = None
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    ae_title: AETitle = "PROSTATE_QC"
    dicom_host: str = "127.0.0.1"
    dicom_port: Port = 11112
    allowed_senders: Annotated[list[Sender], NoDecode] = []
    dicom_tls_certificate: FilePath | None = None
    dicom_tls_key: FilePath | None = None
    dicom_tls_ca: FilePath | None = None
    scanners: dict[str, ScannerSettings] = {}
    pacs: Pacs | None = None

    api_token: SecretStr | None = None
    http_host: str = "127.0.0.1"
    http_port: Port = 8000
    http_tls_certificate: FilePath | None = None
    http_tls_key: FilePath | None = None
    http_allow_cleartext: bool = False

    bundle: DirectoryPath | None = None
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    limits: Limits = Limits()

    quiet_s: Duration = 3.0
    wait_s: Duration = 1800.0
    job_deadline_s: Duration = 60.0
    retention_days: Duration = 30.0
    ignored_retention_days: Duration = 1.0
    min_free_mb: int = Field(1024, ge=0)

    @field_validator("allowed_senders", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return [part for part in value.split(",") if part.strip()] if isinstance(value, str) else value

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
        """Anyone may send to a listener on loopback that has no list; otherwise only listed senders may."""
        if not self.allowed_senders:
            return ip_address(self.dicom_host).is_loopback
        host = ip_address(address)
        host = getattr(host, "ipv4_mapped", None) or host
        return any(sender.ae_title == calling_ae and host in sender.host for sender in self.allowed_senders)

    def scanner_name(self, calling_ae: str, station_name: str, serial_number: str) -> str:
        """The scanner that an image came from. The image's own word counts before a router's AE title."""
        for key, value in [
            ("serial_numbers", serial_number),
            ("station_names", station_name),
            ("ae_titles", calling_ae),
        ]:
            for name, scanner in self.scanners.items():
                if value and value.casefold() in map(str.casefold, getattr(scanner, key)):
                    return name
        return calling_ae

    def rules(self, scanner: str) -> list[RoleRule]:
        return self.scanners.get(scanner, ScannerSettings()).rules


def load_settings(config: Path | None = None, **overrides: Any) -> Settings:
    """`overrides` that are not None, over the environment, over the file `config` or `PQC_CONFIG`."""
    for name in os.environ:
        field = name.lower().removeprefix("pqc_").partition("__")[0]
        is_known = field in Settings.model_fields or field == "config" or field.startswith("test_")
        if name.upper().startswith("PQC_") and not is_known:
            raise ProstateQCError(f"{name} is not a setting; docs/settings.md lists them.")
    path = config or os.environ.get("PQC_CONFIG")
    given = {name: value for name, value in overrides.items() if value is not None}
    try:
        stored = tomllib.loads(Path(path).read_text("utf-8-sig")) if path else {}
    except (OSError, ValueError) as error:
        raise ProstateQCError(f"Cannot read the settings file {path}: {error}") from error
    try:
        return Settings(**_merged(_merged(stored, EnvSettingsSource(Settings)()), given))
    except SettingsError as error:
        raise ProstateQCError(f"Wrong setting, which must be JSON: {error}") from error
    except ValidationError as error:  # its own text would quote the value, which may be a secret
        raise ProstateQCError(" ".join(_complaint(e["loc"], e["msg"]) for e in error.errors())) from None


def _merged(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    tables = [key for key in over if isinstance(over[key], dict) and isinstance(under.get(key), dict)]
    return under | over | {key: _merged(under[key], over[key]) for key in tables}


def _complaint(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ").replace("Extra inputs are not permitted", "unknown name")
    if not location:
        return f"Wrong settings: {message}."
    return f"Wrong setting {'.'.join(map(str, location))} (PQC_{str(location[0]).upper()}): {message}."
