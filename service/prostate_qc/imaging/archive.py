"""Named volumes and a little JSON as safetensors bytes, so that nothing is ever pickled."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from prostate_qc.imaging.volume import Volume


def pack(volumes: dict[str, Volume], **facts: Any) -> bytes:
    tensors: dict[str, np.ndarray] = {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)}
    for name, volume in volumes.items():
        tensors[f"{name}.voxels"] = np.ascontiguousarray(volume.voxels)
        tensors[f"{name}.affine"] = np.ascontiguousarray(volume.affine)
    return safetensors.numpy.save(tensors)


def unpack(data: bytes) -> tuple[dict[str, Volume], dict[str, Any]]:
    tensors = safetensors.numpy.load(data)
    names = [key.removesuffix(".voxels") for key in tensors if key.endswith(".voxels")]
    volumes = {name: Volume(tensors[f"{name}.voxels"], tensors[f"{name}.affine"]) for name in names}
    return volumes, json.loads(tensors["facts"].tobytes())
