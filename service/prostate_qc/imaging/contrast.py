"""What kind of diffusion image a volume is, where no header says so.

Three tissues tell them apart. At a low b-value urine is bright, muscle is dark, and the gland looks as it
does on the T2. At a high b-value urine is dark. On an ADC map nothing outshines urine, and muscle is nearly
as bright as the gland.
"""

from enum import StrEnum

import numpy as np
from scipy import ndimage

from prostate_qc.imaging.volume import Grid, Volume

# Each limit lies between the kinds, as they were seen in the images of three real patients and in simulation.
FLUID_AT_LOW_B = 1.5  # over the gland's signal
MUSCLE_AT_LOW_B = 0.5
LIKE_T2 = 0.7  # the correlation in the gland
MUSCLE_ON_ADC, MUSCLE_ON_RESCALED_ADC = 0.25, 0.32  # over the brightest tissue
FLUID_ON_RESCALED_ADC = 0.85
BRIGHTEST_ADC = (1.8, 4.1)  # in 10⁻³ mm²/s: from a peripheral zone to the 12 bits at which consoles clip
ADC_UNITS = (1e-3, 1.0, 1e3)  # what 10⁻³ mm²/s is stored as
BLOCK_SPACING_MM, BLOCK_SHAPE = np.array([2.0, 2.0, 3.0]), (20, 60, 60)  # it takes in bladder and obturators


class Contrast(StrEnum):
    LOW_B = "a low b-value"
    HIGH_B = "a high b-value"
    ADC = "an ADC map"


def contrast_of(image: Volume, t2: Volume, gland: Volume) -> Contrast:
    """Work out an image's contrast from the tissues that the T2 shows round the gland."""
    centre_mm = gland.grid.to_patient(np.argwhere(gland.voxels > 0.5).mean(0)[::-1])
    block = Grid.around(centre_mm, t2.grid.axes, BLOCK_SPACING_MM, BLOCK_SHAPE)
    signal, on_t2, outline = (volume.resampled(block).voxels for volume in (image, t2, gland))
    shown = (signal > 0) & (on_t2 > 0)
    inside = shown & ndimage.binary_erosion(outline > 0.5, np.ones((1, 3, 3)))
    outside = shown & ~ndimage.binary_dilation(outline > 0.5, np.ones((1, 5, 5)))
    if inside.sum() < 2 or not outside.any():
        return Contrast.HIGH_B  # of which the least is assumed
    level, on_t2 = np.median(signal[inside]), on_t2 / np.median(on_t2[inside])
    brightest = np.percentile(signal[shown], 99.8)
    # What is bright on the T2 is mostly fat, which a DWI suppresses: the fluid is the brightest of it.
    fluid = np.percentile(signal[outside & (on_t2 >= np.percentile(on_t2[outside], 70))], 97)
    muscle, bright_muscle = np.percentile(
        signal[outside & (on_t2 <= np.percentile(on_t2[outside], 30))], [50, 75]
    )

    in_adc_units = any(BRIGHTEST_ADC[0] <= brightest / unit <= BRIGHTEST_ADC[1] for unit in ADC_UNITS)
    with np.errstate(invalid="ignore", divide="ignore"):  # a blank image correlates with nothing
        likeness = np.corrcoef(np.log(signal[inside]), np.log(on_t2[inside]))[0, 1]
    has_fluid = fluid > FLUID_AT_LOW_B * level
    if (in_adc_units and has_fluid and bright_muscle > MUSCLE_ON_ADC * brightest) or (
        bright_muscle > MUSCLE_ON_RESCALED_ADC * brightest and fluid > FLUID_ON_RESCALED_ADC * brightest
    ):
        return Contrast.ADC
    is_low_b = muscle < MUSCLE_AT_LOW_B * level and (has_fluid or likeness > LIKE_T2)
    return Contrast.LOW_B if is_low_b else Contrast.HIGH_B
