"""The few-shot prototypical network: two 3D ResNet-18 branches, fused after each stage, to one embedding.

The DWI branch sees the DWI alone, under FiLM. Each fused map is the input of the T2 branch's next stage, so
what one stage finds out of place reaches the embedding.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
import torch
from pydantic import ConfigDict, PositiveFloat, PositiveInt
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import Tensor, nn

from prostate_qc.imaging.volume import Array, Grid
from prostate_qc.measure.protonet.layers import SPACE, BasicBlock, Conv, FiLM, Fusion, instance_norm
from prostate_qc.measure.sampling import normalised
from prostate_qc.results import Value

STAGES = 4
Triple = tuple[PositiveInt, PositiveInt, PositiveInt]


class Architecture(Value):
    """The defaults are the paper's. `spacing_mm` is x, y, z; the other triples are z, y, x.

    `inputs` is `dual` for the two branches, `dwi` for that branch alone, and `stacked` for a plain ResNet
    that takes both images as channels. `local_contrast` gives each image a second channel that keeps what
    masking erases: on T2, most of the gland is darker than the mean. `outline` also shows the T2 branch
    where the gland is, which spares a short training from learning to find it.
    """

    model_config = ConfigDict(extra="forbid")

    width: PositiveInt = 64
    embedding_size: PositiveInt = 128
    spacing_mm: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (0.5, 0.5, 1.0)
    shape: Triple = (32, 196, 196)
    stem_kernel: Triple = (7, 7, 7)
    stem_stride: Triple = (2, 2, 2)
    stem_pool: bool = True
    b_values: tuple[float, ...] = (50, 800, 1400, 2000)
    inputs: Literal["dual", "dwi", "stacked"] = "dual"
    film: bool = True
    masked_norm: bool = True
    local_contrast: bool = False
    outline: bool = False

    def crop(self, centre_mm: Array, axes: Array) -> Grid:
        return Grid.around(centre_mm, axes, np.array(self.spacing_mm), self.shape)

    def b_index(self, b: float) -> int:
        """The table knows only the trained b-values, so others take the nearest."""
        return int(np.abs(np.array(self.b_values) - b).argmin())

    def channels(self, stage: int) -> int:
        return self.width * 2**stage

    def stride(self, stage: int) -> tuple[int, ...]:
        """Input voxels per voxel of a stage, along z, y and x. The first voxels of the two coincide."""
        return tuple(step * 2 ** (stage + self.stem_pool) for step in self.stem_stride)


@dataclass(frozen=True)
class Encoding:
    """`fused` holds each stage's map; `dwi` is the DWI branch's last, pooled, for the b-value adversary."""

    embedding: Tensor
    fused: list[Tensor]
    dwi: Tensor


class ResNet18(nn.Module):
    def __init__(self, inputs: int, design: Architecture) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            Conv(inputs, design.width, design.stem_kernel, design.stem_stride),
            nn.BatchNorm3d(design.width),
            nn.ReLU(inplace=True),
            nn.MaxPool3d(3, 2, 1) if design.stem_pool else nn.Identity(),
        )
        self.stages = nn.ModuleList(
            nn.Sequential(
                BasicBlock(design.channels(max(stage - 1, 0)), design.channels(stage), 2 if stage else 1),
                BasicBlock(design.channels(stage), design.channels(stage), 1),
            )
            for stage in range(STAGES)
        )


class ProtoNet(nn.Module):
    def __init__(self, design: Architecture) -> None:
        super().__init__()
        self.design = design
        dual, widths = design.inputs == "dual", [design.channels(stage) for stage in range(STAGES)]
        views = 1 + design.local_contrast
        self.dwi = ResNet18(2 * views + design.outline if design.inputs == "stacked" else views, design)
        self.t2 = ResNet18(views + design.outline, design) if dual else None
        self.film = nn.ModuleList(FiLM(len(design.b_values), width) for width in widths if design.film)
        self.fusion = nn.ModuleList(Fusion(width) for width in widths if dual)
        self.project = nn.Linear(widths[-1], design.embedding_size)

    def forward(self, images: Tensor, b_index: Tensor) -> Encoding:
        """`images` is (n, 3, z, y, x): T2 and high-b DWI at any intensity scale, and the gland's outline."""
        images, outline = images.split(2, 1)
        with torch.autocast(images.device.type, enabled=False):
            views = [instance_norm(images, masked=self.design.masked_norm)]
            if self.design.local_contrast:
                contrast = [normalised(image, (image > 0).float()) for image in images.flatten(0, 1)]
                views.append(2 * torch.stack(contrast).view(images.shape))
        t2, dwi = torch.stack(views, 2).unbind(1)
        t2 = torch.cat([t2, outline], 1) if self.design.outline else t2
        dwi = self.dwi.stem(
            _channels_last(torch.cat([t2, dwi], 1) if self.design.inputs == "stacked" else dwi)
        )
        dwi, t2 = _channels_last(dwi), _channels_last(self.t2.stem(_channels_last(t2))) if self.t2 else t2
        fused: list[Tensor] = []
        for stage in range(STAGES):
            dwi = self.dwi.stages[stage](dwi)
            if self.film:
                dwi = self.film[stage](dwi, b_index)
            if self.t2:
                t2 = self.fusion[stage](self.t2.stages[stage](t2), dwi)
            fused.append(t2 if self.t2 else dwi)
        return Encoding(self.project(fused[-1].mean(SPACE)).float(), fused, dwi.mean(SPACE))

    def save(self, path: Path) -> None:
        tensors = {
            name: (value.half() if value.ndim > 1 else value).contiguous().cpu()
            for name, value in self.state_dict().items()
        }
        path.write_bytes(save(tensors, {"architecture": self.design.model_dump_json()}))

    @classmethod
    def load(cls, path: Path) -> Self:
        with safe_open(path, "pt") as file:
            design = Architecture.model_validate_json(file.metadata()["architecture"])
        network = cls(design)
        network.load_state_dict(load_file(path))
        return network.eval()


def _channels_last(features: Tensor) -> Tensor:
    return features.contiguous(memory_format=torch.channels_last_3d)
