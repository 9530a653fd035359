"""What was made from a study's objects. Each file begins with a seal, which is verified as it is read."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from prostate_qc.dicom.header import digest
from prostate_qc.store.folder.disk import Draft, LostFile, read

if TYPE_CHECKING:
    from prostate_qc.imaging.maps import Maps
    from prostate_qc.imaging.pair import Pair
    from prostate_qc.imaging.volume import Volume

T = TypeVar("T")
_SEAL = b"PQC1"  # then the CRC-32 of the rest. Files of release 0.1.0 have no seal, and are unverified.


class Cache:
    """One study's cached files. Reading raises `LostFile`.

    All of it can be made again, so writing waits for no disk. The readers import the imaging libraries when
    called, so that the listener can do without them.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write_t2(self, fingerprint: str, sent: "Volume", prepared: "Volume") -> None:
        """Keep a T2 as it was prepared, and on its own pixels too where those differ."""
        from prostate_qc.imaging.archive import pack

        is_resampled = sent.voxels.shape != prepared.voxels.shape
        if is_resampled:
            self._write_volume(f"{fingerprint}.sent", sent)
        self._write(f"{fingerprint}.t2", pack({"volume": prepared}, is_resampled=is_resampled))

    def t2(self, fingerprint: str) -> "Volume":
        return self._volume(f"{fingerprint}.t2")

    def sent_and_prepared_t2(self, fingerprint: str) -> tuple["Volume", "Volume"]:
        from prostate_qc.imaging.archive import unpack

        volumes, facts = self._decoded(f"{fingerprint}.t2", unpack)
        sent = self._volume(f"{fingerprint}.sent") if facts.get("is_resampled") else volumes["volume"]
        return sent, volumes["volume"]

    def write_gland(self, fingerprint: str, model_version: str, gland: "Volume") -> None:
        self._write_volume(f"{fingerprint}.{digest(model_version)}.gland", gland)

    def gland(self, fingerprint: str, model_version: str) -> "Volume":
        return self._volume(f"{fingerprint}.{digest(model_version)}.gland")

    def write_pair(self, assessment_id: str, pair: "Pair") -> None:
        """Keep a pair without the voxels of its T2, which are here already and would be the larger part."""
        lean = replace(pair, t2=replace(pair.t2, voxels=pair.t2.voxels[:0]))
        self._write(f"{assessment_id}.pair", lean.to_bytes())

    def pair(self, assessment_id: str, t2_fingerprint: str) -> "Pair":
        from prostate_qc.imaging.pair import Pair

        return replace(self._decoded(f"{assessment_id}.pair", Pair.from_bytes), t2=self.t2(t2_fingerprint))

    def write_maps(self, assessment_id: str, maps: "Maps") -> None:
        self._write(f"{assessment_id}.maps", maps.to_bytes())

    def maps(self, assessment_id: str) -> "Maps":
        from prostate_qc.imaging.maps import Maps

        return self._decoded(f"{assessment_id}.maps", Maps.from_bytes)

    def write_grad_cam(self, assessment_id: str, prototype_set: str, heat: "Volume") -> None:
        self._write_volume(f"{assessment_id}.{digest(prototype_set)}.cam", heat)

    def grad_cam(self, assessment_id: str, prototype_set: str) -> "Volume":
        return self._volume(f"{assessment_id}.{digest(prototype_set)}.cam")

    def _write_volume(self, name: str, volume: "Volume") -> None:
        from prostate_qc.imaging.archive import pack

        self._write(name, pack({"volume": volume}))

    def _volume(self, name: str) -> "Volume":
        from prostate_qc.imaging.archive import unpack

        return self._decoded(name, unpack)[0]["volume"]

    def _write(self, name: str, data: bytes) -> None:
        with Draft(self.folder, durable=False) as draft:
            draft.write(_seal(data))
            draft.write(data)
            draft.place(self.folder / name)

    def _decoded(self, name: str, decode: Callable[[bytes], T]) -> T:
        from safetensors import SafetensorError

        data = read(self.folder / name)
        if data.startswith(_SEAL):
            seal, data = data[:8], data[8:]
            if seal != _seal(data):
                raise LostFile
        try:
            return decode(data)
        except SafetensorError:
            raise LostFile from None


def _seal(data: bytes) -> bytes:
    return _SEAL + zlib.crc32(data).to_bytes(4)
