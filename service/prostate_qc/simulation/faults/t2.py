"""The faults of a T2. Each takes a sound upright scan, its gland, a severity and a source of chance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from prostate_qc.imaging.volume import Array, Volume
from prostate_qc.simulation.faults import t2_kspace as kspace
from prostate_qc.simulation.faults.subject import Rng, moved, regridded

OWN_NOISE = 0.06  # of the gland's signal: that of the 3 T scans of PROSTATEx
SHOTS = 14  # of a turbo spin echo with about 350 lines and a train of 25 echoes


def _inside(t2: Volume, gland: Volume) -> np.ndarray:
    return gland.resampled(t2.grid).voxels > 0.5


def _level(t2: Volume, gland: Volume) -> float:
    return float(t2.voxels[_inside(t2, gland)].mean())


def _with(t2: Volume, voxels: Array) -> Volume:
    return Volume(np.ascontiguousarray(voxels, np.float32), t2.affine)


def _along_phase(t2: Volume, change: Callable[[Array], Array], rng: Rng) -> Volume:
    """Apply a change that takes x for the phase axis, along x or along y."""
    axes = (0, 1, 2) if rng.random() < 0.5 else (0, 2, 1)
    return _with(t2, change(t2.voxels.transpose(axes)).transpose(axes))


def _dimmed(t2: Volume, gland: Volume, gain: Array, rng: Rng) -> Volume:
    """Scale the signal, and put back the noise that was scaled away with it."""
    return _with(
        t2, kspace.noisy(t2.voxels * gain, OWN_NOISE * _level(t2, gland) * np.sqrt(1 - gain**2), rng)
    )


def motion(t2: Volume, _: Volume, amplitude_mm: float, rng: Rng) -> Volume:
    """Let each interleaved shot find a restless patient elsewhere, by this root mean square."""
    poses = rng.normal(size=(4, SHOTS)) * [[1], [1], [0.5], [0]]
    poses -= poses.mean(1, keepdims=True)
    poses *= amplitude_mm / np.sqrt((poses[:2] ** 2).sum(0).mean())
    pixel_mm = float(t2.grid.spacing_mm[0])
    return _along_phase(
        t2, lambda image: kspace.moved(image, pixel_mm, poses[:, np.arange(image.shape[2]) % SHOTS]), rng
    )


def jerk(t2: Volume, _: Volume, shift_mm: float, rng: Rng) -> Volume:
    """Move the patient once, halfway through the shots."""
    angle, pixel_mm = rng.uniform(0, 2 * np.pi), float(t2.grid.spacing_mm[0])
    pose = shift_mm * np.array([[np.cos(angle)], [np.sin(angle)], [rng.uniform(-0.3, 0.3)], [0]])
    return _along_phase(
        t2,
        lambda image: kspace.moved(
            image, pixel_mm, pose * ((np.arange(image.shape[2]) % SHOTS >= SHOTS / 2) - 0.5)
        ),
        rng,
    )


def blur(t2: Volume, _: Volume, width_mm: float, rng: Rng) -> Volume:
    """Smear the slices by a Gaussian of this full width at half maximum."""
    along_x, along_y, _z = width_mm / t2.grid.spacing_mm
    return _with(t2, kspace.blurred(t2.voxels, (along_y, along_x)))


def noise(t2: Volume, gland: Volume, percent: float, rng: Rng) -> Volume:
    """Add noise to each pixel, as a percentage of the gland's signal."""
    return _with(t2, kspace.noisy(t2.voxels, percent / 100 * _level(t2, gland), rng))


def ghosts(t2: Volume, _: Volume, percent: float, rng: Rng) -> Volume:
    """Lay copies of each slice along the phase axis, at this share of its brightness."""
    return _along_phase(t2, lambda image: kspace.ghosted(image, percent / 100, rng), rng)


def wrap(t2: Volume, _: Volume, percent: float, rng: Rng) -> Volume:
    """Fold tissue from beyond the field of view in as far as the gland, at this share of its brightness."""

    def folded(image: Array) -> Array:
        beyond = np.roll(image[::-1, :, ::-1], image.shape[2] // 2, 2)
        return kspace.wrapped(image, beyond, percent / 100, rng.uniform(0.55, 0.7), rng)

    return _along_phase(t2, folded, rng)


def stagger(t2: Volume, _: Volume, shift_mm: float, rng: Rng) -> Volume:
    """Move the patient between the odd and the even slices, which are acquired in two passes."""
    angle, voxels = rng.uniform(0, 2 * np.pi), t2.voxels.copy()
    voxels[1::2] = moved(voxels[1::2], t2.grid, shift_mm * np.array([np.cos(angle), np.sin(angle), 0]))
    return _with(t2, voxels)


def dropped_slice(t2: Volume, gland: Volume, percent: float, rng: Rng) -> Volume:
    """Take a share of the signal from one to three slices through the gland."""
    first = int(_inside(t2, gland).sum((1, 2)).argmax() + rng.integers(-2, 2))
    gain = np.ones((len(t2.voxels), 1, 1), np.float32)
    gain[first : first + rng.integers(1, 4)] = 1 - percent / 100
    return _dimmed(t2, gland, gain, rng)


def void(t2: Volume, gland: Volume, diameter_mm: float, rng: Rng) -> Volume:
    """Take the signal out of a ball in the gland, as metal does."""
    centre = np.argwhere(_inside(t2, gland)).mean(0) + rng.uniform(-4, 4, 3) / t2.grid.spacing_mm[::-1]
    return _hollowed(t2, gland, centre, diameter_mm / 2, rng)


def dead_coil(t2: Volume, gland: Volume, percent: float, rng: Rng) -> Volume:
    """Take a share of the signal from the back or the front, fading in across the pelvis."""
    rows = np.arange(t2.grid.shape[1]) - _inside(t2, gland).sum((0, 2)).argmax()
    towards_mm = rows[:, None] * t2.grid.spacing_mm[1] * rng.choice([1, 1, -1]) + rng.uniform(0, 15)
    return _dimmed(t2, gland, 1 - percent / 100 / (1 + np.exp(-towards_mm / rng.uniform(10, 22))), rng)


def stripes(t2: Volume, gland: Volume, percent: float, rng: Rng) -> Volume:
    """Lay the stripes of a spike over the slices, as a percentage of the gland's signal."""
    return _with(t2, kspace.spiked(t2.voxels, percent / 100 * _level(t2, gland), rng))


def coarse_pixels(t2: Volume, _: Volume, pixel_mm: float, rng: Rng) -> Volume:
    """Acquire with larger pixels."""
    return regridded(t2, np.array([pixel_mm, pixel_mm, t2.grid.spacing_mm[2]]))


def thick_slices(t2: Volume, _: Volume, slice_mm: float, rng: Rng) -> Volume:
    """Acquire with thicker slices."""
    return regridded(t2, np.array([*t2.grid.spacing_mm[:2], slice_mm]))


def short_stack(t2: Volume, gland: Volume, percent: float, rng: Rng) -> Volume:
    """End the stack so that it misses this share of the gland, at the apex or at the base."""
    areas, step = _inside(t2, gland).sum((1, 2)), int(rng.choice([-1, 1]))
    missed = 1 + int(np.abs(areas[::step].cumsum() / areas.sum() - percent / 100).argmin())
    affine = t2.affine.copy()
    affine[:3, 3] += affine[:3, 2] * missed * (step > 0)
    return Volume(np.ascontiguousarray(t2.voxels[::step][missed:][::step]), affine)


def blank(t2: Volume, gland: Volume, _: float, rng: Rng) -> Volume:
    """Fill the scan with zero or with another constant."""
    return _with(t2, np.full_like(t2.voxels, t2.voxels.mean() * rng.integers(2)))


def pure_noise(t2: Volume, gland: Volume, _: float, rng: Rng) -> Volume:
    """Fill the scan with noise, faint or strong."""
    return _with(t2, rng.rayleigh(10 ** rng.uniform(-1, 0.3) * t2.voxels.mean(), t2.voxels.shape))


def with_gas(t2: Volume, gland: Volume, volume_ml: float, rng: Rng) -> Volume:
    """Put a ball of gas just behind the gland. That is no fault of the T2, but a threat to the DWI."""
    inside, radius_mm = np.argwhere(_inside(t2, gland)), 6.2 * volume_ml ** (1 / 3)
    centre = inside.mean(0)
    centre[1] = inside[:, 1].max() + (radius_mm + 2) / t2.grid.spacing_mm[1]
    return _hollowed(t2, gland, centre, radius_mm, rng)


def _hollowed(t2: Volume, gland: Volume, centre: Array, radius_mm: float, rng: Rng) -> Volume:
    """Leave only noise in a ball, whose centre is an index (z, y, x)."""
    spacing_mm = t2.grid.spacing_mm[::-1]
    lines = zip(np.ogrid[tuple(slice(count) for count in t2.grid.shape)], centre, spacing_mm, strict=True)
    distance_mm = np.sqrt(sum(((line - at) * step) ** 2 for line, at, step in lines))
    return _dimmed(t2, gland, np.clip(distance_mm - radius_mm + 0.5, 0, 1), rng)


@dataclass(frozen=True)
class T2Fault:
    """`check` is the code that names the fault rightly.

    A scan is sound up to the severity `sound`, and ruined from `ruined`. Both were fixed by looking at
    pictures of ProstateX-0000 and -0101; between them readers would differ.
    """

    spoil: Callable[[Volume, Volume, float, Rng], Volume]
    check: str
    unit: str = ""
    severities: tuple[float, ...] = (1,)
    sound: float = 0
    ruined: float = 1


T2_FAULTS = {
    fault.spoil.__name__: fault
    for fault in (
        T2Fault(motion, "t2_motion", "mm", (0.2, 0.5, 1, 2, 4), 0.2, 2),
        T2Fault(jerk, "t2_motion", "mm", (0.5, 1, 2, 5, 10), 0.5, 5),
        T2Fault(blur, "t2_blur", "mm", (1, 2, 3, 4, 7), 1, 4),
        T2Fault(noise, "t2_noise", "%", (8, 15, 25, 45, 80), 15, 45),
        T2Fault(ghosts, "t2_ghosts", "%", (4, 10, 20, 40, 60), 4, 40),
        T2Fault(wrap, "t2_wrap", "%", (5, 20, 40, 70, 100), 5, 70),
        T2Fault(stagger, "t2_stagger", "mm", (0.5, 1, 2, 4, 8), 1, 4),
        T2Fault(dropped_slice, "t2_dropped_slice", "%", (15, 35, 50, 70, 100), 15, 70),
        T2Fault(void, "t2_void", "mm", (8, 12, 18, 26), 12, 26),
        T2Fault(dead_coil, "t2_coil", "%", (30, 60, 80, 90, 97), 30, 90),
        T2Fault(stripes, "t2_stripes", "%", (3, 8, 15, 30, 100), 3, 30),
        T2Fault(coarse_pixels, "t2_resolution", "mm", (1, 1.5, 2, 2.5, 4), 1, 2.5),
        T2Fault(thick_slices, "t2_resolution", "mm", (4, 5, 6, 8), 5, 6),
        T2Fault(short_stack, "t2_cuts_gland", "%", (0, 10, 20, 35, 50), 0, 35),
        T2Fault(blank, "t2_dropped_slice"),
        T2Fault(pure_noise, "t2_noise"),
    )
}
