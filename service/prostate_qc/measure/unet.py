"""The U-Net body that the segmenter and the displacement network share."""

from torch import Tensor, nn
from torch.nn import functional as F

IN_PLANE = (1, 3, 3)
CUBE = (3, 3, 3)
Size = tuple[int, int, int]


def conv(inputs: int, outputs: int, kernel: Size, stride: Size = (1, 1, 1), gain: float = 1.0) -> nn.Conv3d:
    """Make a convolution whose output voxels are centred on the input voxels they cover."""
    depth, height, width = ((size - step) // 2 for size, step in zip(kernel, stride, strict=True))
    layer = nn.Conv3d(inputs, outputs, kernel, stride, (depth, height, width))
    nn.init.normal_(layer.weight, std=gain * (2 / layer.weight[0].numel()) ** 0.5)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


def stack(*layers: nn.Module) -> nn.Sequential:
    """Chain layers, with a ReLU after each."""
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU(inplace=True))))


def folded(images: Tensor) -> Tensor:
    """Fold each 2 × 2 pixels into channels of one. Convolutions with few channels waste the processor."""
    batch, channels, slices, height, width = images.shape
    parts = images.reshape(batch, channels, slices, height // 2, 2, width // 2, 2).permute(
        0, 2, 3, 5, 1, 4, 6
    )
    return parts.flatten(4).permute(0, 4, 1, 2, 3)


class Residual(nn.Module):
    def __init__(self, width: int, first: Size = CUBE, second: Size = CUBE) -> None:
        super().__init__()
        self.first = conv(width, width, first)
        self.second = conv(width, width, second, gain=0.3)

    def forward(self, features: Tensor) -> Tensor:
        return F.relu_(features + self.second(F.relu_(self.first(features))))


class Body(nn.Module):
    """Takes and gives `width` channels at 3 mm, by way of 6 and 12 mm.

    It has no normalisation layers, so an answer depends neither on the batch nor on the size of the box.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        half = (2, 2, 2)
        self.fine = Residual(width, IN_PLANE, (3, 1, 1))
        self.middle = nn.Sequential(stack(conv(width, 64, half, half)), Residual(64, CUBE, IN_PLANE))
        self.coarse = nn.Sequential(stack(conv(64, 96, half, half)), Residual(96), Residual(96))
        self.from_coarse = nn.ConvTranspose3d(96, 64, half, half)
        self.middle_up = stack(conv(64, 64, CUBE, gain=0.7))
        self.from_middle = nn.ConvTranspose3d(64, width, half, half)
        self.fine_up = stack(conv(width, width, IN_PLANE, gain=0.7), conv(width, width, (3, 1, 1)))

    def forward(self, features: Tensor) -> Tensor:
        fine = self.fine(features)
        middle = self.middle(fine)
        middle = self.middle_up(middle + self.from_coarse(self.coarse(middle)))
        return self.fine_up(fine + self.from_middle(middle))


class GlandNetwork(nn.Module):
    """(n, 2, z, y, x), a normalised image of any contrast and where it is known, to the gland's logit."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = stack(conv(8, 32, IN_PLANE), conv(32, 32, IN_PLANE))
        self.body = Body(32)
        self.up = stack(conv(32, 32, IN_PLANE))
        self.head = conv(32, 4, (1, 1, 1), gain=0.3)

    def forward(self, images: Tensor) -> Tensor:
        detail = self.stem(folded(images))
        quarters = self.head(self.up(detail + self.body(detail))).float()
        return F.pixel_shuffle(quarters.transpose(1, 2), 2)[:, :, 0]
