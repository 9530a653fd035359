"""A ball for a gland, so that tests of pictures know where everything is."""

import numpy as np

from prostate_qc.imaging.diffusion import Diffusion
from prostate_qc.imaging.maps import Maps
from prostate_qc.imaging.pair import prepare_pair, prepare_t2
from prostate_qc.imaging.volume import Grid, Volume

GRID = Grid.around(np.zeros(3), np.eye(3), np.array([1.0, 1.0, 3.0]), (21, 161, 161))
POINTS = GRID.to_patient(np.moveaxis(np.indices(GRID.shape)[::-1], 0, -1).astype(float))
CENTRE = np.array([15.0, -10.0, 0.0])


def volume(voxels):
    return Volume(voxels.astype(np.float32), GRID.affine)


def ball(centre, radius_mm):
    return volume(np.clip(0.5 + (radius_mm - np.linalg.norm(POINTS - centre, axis=-1)) / 4, 0, 1))


def ball_case(shift_mm=6, warp_at_mm=9, **images):
    """A 20 mm ball off the centre, shown further back by the DWI, with 8 mm of warp on one slice."""
    gland, moved = ball(CENTRE, 20), ball(CENTRE + np.array([0, shift_mm, 0]), 20)
    marker = ball(CENTRE + np.array([35, 0, 9]), 5)  # on the patient's left
    dwi = Diffusion(**{"acquired": {50: moved, 800: volume(0.4 * moved.voxels)}} | images)
    pair = prepare_pair(prepare_t2(volume(gland.voxels + 2 * marker.voxels)), dwi)
    local = volume(np.where(POINTS[..., 2] == warp_at_mm, 8, 1))
    return pair, Maps(gland, moved, volume(np.zeros_like(POINTS)), local, gland)
