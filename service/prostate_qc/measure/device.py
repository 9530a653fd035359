"""Where the networks run, and at what precision."""

from functools import cache
from pathlib import Path
from typing import TypeVar

import torch
from safetensors.torch import load_file

from prostate_qc.errors import ProstateQCError

Network = TypeVar("Network", bound=torch.nn.Module)


def choose_device(name: str = "auto") -> torch.device:
    """Give the device of that name, set to compute float32 in full. `auto` is CUDA where present."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise ProstateQCError(f"The device '{name}' was asked for, but torch finds no CUDA GPU.")
    # Left alone, cuDNN rounds the inputs of a float32 convolution to 10 bits (TF32).
    torch.backends.cudnn.allow_tf32 = False
    return torch.device(name)


def placed(network: Network, device: torch.device, weights: Path | None) -> Network:
    """Load the weights and move the network to the device, with channels last: the fast layout in 3D."""
    if weights:
        network.load_state_dict(load_file(weights))
    return network.to(device, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


@cache
def fast_precision(device: torch.device) -> torch.dtype:
    """Give bfloat16 where the processor computes it natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def autocast(device: torch.device) -> torch.autocast:
    """Run what is inside at the device's fast precision."""
    return torch.autocast(device.type, torch.bfloat16, enabled=fast_precision(device) == torch.bfloat16)
