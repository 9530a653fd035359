"""Two faults that stand out in a slice's spectrum: a copy of the image, and the stripes of a spike."""

import numpy as np
from scipy import fft, ndimage

from prostate_qc.imaging.volume import Array
from prostate_qc.measure.t2.damage import Echo, Finding, over_the_gland
from prostate_qc.measure.t2.patches import contrast_of
from prostate_qc.measure.t2.view import View

ANATOMY_PER_MM = 0.3  # cycles; finer than this, a slice's spectrum is mostly noise
NEAREST_GHOST_MM = 12.0  # a nearer copy is a double edge, which is motion
WIDEST_STRIPE_MM = 30.0  # its period; a slower wave is shading
NEIGHBOURS = 10  # frequencies either side of a spike that say how strong the anatomy is there
CHANCE = 60.0  # times its neighbours' median power: what the regular muscles of a small pelvis can reach


class Spectra:
    """The power spectrum of each slice that is read, scaled so that a wave gives its amplitude squared."""

    def __init__(self, view: View) -> None:
        # A strong spike lifts the whole slice, so the anatomy's contrast is the fairer scale then.
        contrast = np.median([contrast_of(view.patches[z]) for z in view.read])
        slices = view.image.voxels[view.read] / float(
            np.clip(1.5 * contrast, 0.02 * view.signal, view.signal)
        )
        slices -= slices.mean((1, 2), keepdims=True)
        height, width = slices.shape[1:]
        self._view, self._shape = view, (height, width)
        self._power = np.abs(fft.rfft2(slices) * (2 / (height * width))) ** 2
        x_mm, y_mm, _ = view.image.grid.spacing_mm
        self._along_y, self._along_x = np.abs(fft.fftfreq(height, y_mm)), fft.rfftfreq(width, x_mm)

    def echo(self) -> Echo:
        """Find the brightest shifted copy of the image.

        A copy ripples the spectrum along its shift, so it is a peak in the spectrum's own spectrum.
        """
        rows, columns = self._along_y < ANATOMY_PER_MM, self._along_x < ANATOMY_PER_MM
        logs = np.log(self._power[:, rows][:, :, columns].mean(0) + 1e-20)
        x_mm, y_mm, _ = self._view.image.grid.spacing_mm
        height, width = self._shape
        return max(
            _ripple(logs.mean(0), self._along_x[columns], np.arange(width // 2 + 1) * x_mm),
            _ripple(logs.mean(1), self._along_y[rows], np.arange(height // 2 + 1) * y_mm),
        )

    def stripes(self) -> Finding:
        """Measure the amplitude of the wave that stands out most, as a share of the gland's signal."""
        per_mm = np.hypot(self._along_y[:, None], self._along_x)
        weights = (np.minimum(per_mm, ANATOMY_PER_MM) ** 2 * (per_mm > 1 / WIDEST_STRIPE_MM)).astype(
            np.float32
        )
        return over_the_gland(np.array([_spike(power, weights) for power in self._power]), self._view.read)


def _ripple(logs: Array, per_mm: Array, shifts_mm: Array) -> Echo:
    """Find the strongest ripple in a spectrum's logarithm. A faint copy's is twice its brightness."""
    far = shifts_mm[shifts_mm >= NEAREST_GHOST_MM]
    if not far.size or logs.size < 2 * NEIGHBOURS:
        return Echo(0.0, 0.0)
    ripples = (logs - ndimage.gaussian_filter1d(logs, 6, mode="mirror"))[per_mm > 1 / WIDEST_STRIPE_MM]
    waves = np.cos(2 * np.pi * far[:, None] * per_mm[per_mm > 1 / WIDEST_STRIPE_MM])
    products, norms = np.abs(waves @ ripples), (waves**2).sum(1)
    best = (products**2 / norms).argmax()
    return Echo(min(float(products[best] / norms[best] / 2), 1.0), float(far[best] / (2 * far[-1])))


def _spike(power: Array, weights: Array) -> float:
    """Measure the peak above its neighbours along both axes, since an edge makes a ridge along one."""
    row, column = np.unravel_index((power * weights).argmax(), power.shape)
    near = np.arange(-NEIGHBOURS, NEIGHBOURS + 1)
    columns = (column + near)[(column + near >= 0) & (column + near < power.shape[1])]
    rows = (row + near) % len(power)
    anatomy = max(np.median(power[row, columns]), np.median(power[rows, column]))
    peak = power[rows[NEIGHBOURS - 1 : NEIGHBOURS + 2], max(column - 1, 0) : column + 2]
    return float(np.sqrt(np.maximum(peak - CHANCE * anatomy, 0).sum()))
