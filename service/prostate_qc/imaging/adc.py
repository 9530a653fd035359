"""The apparent diffusion coefficient, fitted to the acquired b-values."""

import numpy as np

from prostate_qc.imaging.volume import Volume

MOST_ADC = 4e-3  # mm²/s; free water at body temperature has 3e-3


def fitted_adc(acquired: dict[float, Volume]) -> Volume:
    """Fit one exponential in each voxel of the highest b-value. It takes two b-values, and gives mm²/s."""
    top = acquired[max(acquired)]
    b = np.array(list(acquired), np.float32)
    signal = np.stack([volume.resampled(top.grid).voxels for volume in acquired.values()])
    floor = max(1e-3 * float(signal.max()), 1e-12)
    weights = (b - b.mean()) / np.sum((b - b.mean()) ** 2)
    slope = np.tensordot(weights, np.log(np.maximum(signal, floor)), 1)
    return Volume(np.clip(-slope, 0, MOST_ADC), top.affine)
