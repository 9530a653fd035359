"""Which scanner made an image, going by what the image says rather than by who sent it."""

import re
from typing import NamedTuple, Self

from prostate_qc.dicom.header import Header
from prostate_qc.settings import Settings

MAX_NAME = 48  # with a serial number after it, a name still fits a heading
_SLASH = re.compile(r"[/\\]")  # a name is part of addresses
# What de-identifiers write in place of a value.
_PLACEHOLDER = re.compile(r"anon(ym\w*)?[\s_\d]*|unknown|removed|redacted|none|null|n/?a|[\W_0x]*", re.I)


class Machine(NamedTuple):
    """What an image states of its scanner. Any part may be empty."""

    serial_number: str
    station_name: str
    model_name: str

    @classmethod
    def of(cls, header: Header) -> Self:
        """Read the parts from a header."""
        return cls.stating(header.serial_number, header.station_name, header.model_name)

    @classmethod
    def stating(cls, *parts: str) -> Self:
        """Take the three parts, leaving out placeholders."""
        return cls(*("" if _PLACEHOLDER.fullmatch(part) else part for part in parts))

    @property
    def is_only_a_model(self) -> bool:
        """Whether nothing tells it from another scanner of its model."""
        return bool(self.model_name) and not (self.serial_number or self.station_name)

    @property
    def name(self) -> str:
        """What to call it when the site has not named it. Empty if the image states nothing."""
        name = self.station_name or f"{self.model_name} {self.serial_number}".strip()
        return _SLASH.sub("-", name)[:MAX_NAME] + " (by model)" * self.is_only_a_model

    @property
    def full_name(self) -> str:
        """What to call it when another machine has its `name`."""
        more = self.serial_number or self.model_name
        return f"{self.name} {_SLASH.sub('-', more)[:MAX_NAME]}"

    def is_surely(self, other: "Machine") -> bool:
        """Tell whether both state a serial number, or a station and a model, and those agree."""
        serial, station, model = (bool(mine and theirs) for mine, theirs in zip(self, other, strict=True))
        return (serial or (station and model)) and self.may_be(other)

    def may_be(self, other: "Machine") -> bool:
        """Tell whether nothing that both state sets the two apart.

        A station may be renamed, and an upgrade may rename the model, so a serial number needs only one of
        those two on its side. It is not enough alone: some de-identifiers give every scanner the same.
        """
        serial, station, model = (
            mine.casefold() == theirs.casefold() if mine and theirs else None
            for mine, theirs in zip(self, other, strict=True)
        )
        if serial is None:
            return False not in (station, model)
        return serial and (bool(station) or model is not False)


def configured_name(settings: Settings, header: Header, sender: str) -> str | None:
    """Find the scanner that the settings give an image to. Its own word counts before its sender's title."""
    for key, value in [
        ("serial_numbers", header.serial_number),
        ("station_names", header.station_name),
        ("ae_titles", sender),
    ]:
        for name, scanner in settings.scanners.items():
            if value and value.casefold() in map(str.casefold, getattr(scanner, key)):
                return name
    return sender if sender in settings.scanners else None


def scanner_of(header: Header, settings: Settings) -> str:
    """Name the scanner of an image that was read from a file. Its station name stands in for a sender."""
    return configured_name(settings, header, header.station_name) or Machine.of(header).name
