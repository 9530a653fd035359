"""Where the networks run, and at what precision."""

from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file

from prostate_qc.errors import ProstateQCError

Network = TypeVar("Network", bound=torch.nn.Module)


def choose_device(name: str = "auto") -> torch.device:
    """`auto` is CUDA where present, else the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise ProstateQCError(f"The device '{name}' was asked for, but torch finds no CUDA GPU.")
    return torch.device(name)


def placed(network: Network, device: torch.device, weights: Path | None) -> Network:
    """On the device, with channels last, which is the fast layout for 3D convolutions."""
    if weights:
        network.load_state_dict(load_file(weights))
    return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


def fast_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the processor computes it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_precision(device) == torch.bfloat16)
