"""Training of the T2's network, on sound scans that need no label but the gland's place."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional as F

from prostate_qc.dicom.folder import files_under, read_folder
from prostate_qc.dicom.load import load_volume
from prostate_qc.dicom.series import read_series
from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.files import read_volume
from prostate_qc.imaging.orientation import upright
from prostate_qc.imaging.volume import Volume
from prostate_qc.measure.bundle import T2, write_manifest
from prostate_qc.measure.device import autocast, choose_device
from prostate_qc.measure.t2.network import ARTEFACT_SCALE, BLUR_SCALE_MM, NOISE_SCALE, T2Network, squashed
from prostate_qc.simulation.faults.t2_kspace import FWHM_PER_PIXEL
from prostate_qc.simulation.phantom_exam import PhantomExam
from prostate_qc.training.cases import Case, read_cases, split
from prostate_qc.training.loop import Schedule, fit, save_weights
from prostate_qc.training.patients import Learned, pseudonym, record_patients
from prostate_qc.training.t2_samples import Sample, Source, draw_sample

PHANTOM_SEEDS = range(1000, 1004)
PHANTOM_RESOLUTION_MM = 1.4  # painted on a lattice of 1 mm, and interpolated
POOL = (
    4000  # samples; each is used about three times, turned and mirrored, as making one costs more than that
)
COARSE_WEIGHT = 0.22  # of a copy that was resized, and so has lost its fine texture


def train_into(
    bundle: Path,
    cases: Path,
    series: Sequence[Path],
    schedule: Schedule,
    fold: int | None,
    start: Path | None,
) -> None:
    """Train the network and write it into a bundle. A checkpoint there resumes a stopped run."""
    t2s = [case for case in split(read_cases(cases), fold)[0] if case.contrast == "t2"]
    further = [scan for path in series for scan in read_scans(path)]
    sources = sources_of(t2s, [volume for _, volume in further])
    before = Learned.of(start) if start else None
    torch.manual_seed(schedule.seed)
    network = T2Network().to(choose_device())
    if start:
        network.load_state_dict(load_file(start))
    checkpoint = (bundle / T2).with_suffix(".checkpoint")
    train_t2(network, sources, schedule, checkpoint)
    save_weights(network, bundle / T2)
    write_manifest(bundle, T2)
    record_patients(bundle / T2, [*(case.patient for case in t2s), *(name for name, _ in further)], before)
    checkpoint.unlink()


def read_scans(path: Path) -> list[tuple[str, Volume]]:
    """Read a volume's file, or each series in a folder of DICOM files, with a stand-in for its patient."""
    if path.is_file():
        return [(pseudonym(path.name), read_volume(path))]
    folder = read_folder(files_under(path))
    if not folder.studies:
        raise ProstateQCError(f"{path} holds no DICOM images.")
    return [
        (pseudonym(each.header.patient_id), load_volume(each.stack, folder.read))
        for study in folder.studies
        for each in read_series(study)
    ]


def sources_of(cases: Sequence[Case], series: Sequence[Volume]) -> list[Source]:
    """Gather the slices round each case's gland, all of each of the further `series`, and a few phantoms."""
    sources = []
    for case in cases:
        weight = 1.0 if case.true_scale else COARSE_WEIGHT
        sources.append(_source(upright(read_volume(case.image)), read_volume(case.mask), weight))
    sources += [_source(each, None, 0.8) for each in series]
    weight = 0.06 * sum(source.weight for source in sources) / len(PHANTOM_SEEDS)
    for seed in PHANTOM_SEEDS:
        scan = PhantomExam(seed=seed, gland_ml=None).scan()
        sources.append(_source(scan.t2, scan.gland, weight, PHANTOM_RESOLUTION_MM))
    return sources


def _source(image: Volume, gland: Volume | None, weight: float, resolution_mm: float | None = None) -> Source:
    grid = image.grid
    centre, depth = grid.to_index(grid.centre_mm), 0.45 * grid.shape[0]
    if gland is not None:
        inside = grid.to_index(gland.grid.to_patient(np.argwhere(gland.voxels > 0.5)[:, ::-1].astype(float)))
        centre, depth = inside.mean(0), float(np.ptp(inside[:, 2])) / 2 + 3
    pixel_mm = float(grid.spacing_mm[0])
    resolution_px = resolution_mm / pixel_mm if resolution_mm else FWHM_PER_PIXEL
    return Source(np.maximum(image.voxels, 0), pixel_mm, resolution_px, centre, depth, weight)


def train_t2(network: T2Network, sources: Sequence[Source], schedule: Schedule, checkpoint: Path) -> None:
    """Fit the network to the damage that the simulator does to these slices."""
    device = next(network.parameters()).device
    pool: deque[Sample] = deque(maxlen=POOL)

    def losses(rng: np.random.Generator) -> dict[str, Tensor]:
        fresh = schedule.batch // 3 + 1 if len(pool) > 10 * schedule.batch else schedule.batch
        pool.extend(draw_sample(sources, rng) for _ in range(fresh))
        chosen = [_turned(pool[index], rng) for index in rng.integers(len(pool), size=schedule.batch)]
        patches, artefact, noise, blur_mm, kind = (
            torch.from_numpy(np.stack(each)).to(device, torch.float32) for each in zip(*chosen, strict=True)
        )
        with autocast(device):
            found = network(patches)
        inner = (slice(None), slice(1, -1), slice(1, -1))
        artefact, noise = squashed(artefact, ARTEFACT_SCALE)[inner], squashed(noise, NOISE_SCALE)[inner]
        naming = F.cross_entropy(found.kinds, kind.long(), reduction="none")
        return {
            "artefact": 2 * _error(found.artefact[inner], artefact),
            "noise": _error(found.noise[inner], noise),
            "blur": 2 * _error(found.blur, squashed(blur_mm, BLUR_SCALE_MM)),
            "kind": 0.4 * (naming * artefact.mean((1, 2)).clamp(max=1)).mean(),
        }

    fit(network.train(), losses, schedule, checkpoint)


def _error(found: Tensor, true: Tensor) -> Tensor:
    return F.smooth_l1_loss(found, true, beta=0.2)


def _turned(sample: Sample, rng: np.random.Generator) -> Sample:
    turns, step = int(rng.integers(4)), int(rng.choice([-1, 1]))
    patch, artefact, noise = (np.rot90(each[::step], turns) for each in sample[:3])
    return sample._replace(patch=patch, artefact=artefact, noise=noise)
