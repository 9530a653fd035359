"""Episodic training of the prototypical network, and the supervised baseline."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from prostate_qc.assess.prototypes import PrototypeSet
from prostate_qc.imaging.volume import Array
from prostate_qc.measure.bundle import PROTONET, PROTOTYPES, embedder_version, write_manifest
from prostate_qc.measure.device import autocast
from prostate_qc.measure.protonet.layers import reverse_gradient
from prostate_qc.measure.protonet.network import Encoding, ProtoNet
from prostate_qc.simulation.faults.dwi import DwiFault
from prostate_qc.training.cases import Case
from prostate_qc.training.episodes import draw_episode
from prostate_qc.training.loop import Schedule, fit
from prostate_qc.training.patients import Learned, record_patients
from prostate_qc.training.protonet_cases import FAULTS, FIELD_STRIDE, LIMITS, Samples, training_cases
from prostate_qc.training.protonet_recipe import Recipe, run_file

FIELD_STAGES = 3
PROTOTYPE_CASES = 400


def prototypical_loss(support: Tensor, queries: Tensor, scale: float) -> Tensor:
    """Cross-entropy over scaled cosines to the class means. Both inputs are (2, n, d), a class per row."""
    prototypes = F.normalize(F.normalize(support, dim=-1).mean(1))
    cosines = F.normalize(queries.flatten(0, 1)) @ prototypes.T
    return F.cross_entropy(
        scale * cosines, torch.arange(2, device=queries.device).repeat_interleave(queries.shape[1])
    )


class Learner(nn.Module):
    """The network with the heads that only training uses.

    Beyond the paper's two losses, `field` has the fused maps predict the true displacement, which teaches
    matching far sooner than one label per scan does. `similarity` makes cases alike as far as their faults
    are, so that the embedding keeps the faults that distortion episodes alone would teach it to ignore.
    """

    def __init__(self, recipe: Recipe, device: torch.device, start_from: Path | None = None) -> None:
        super().__init__()
        torch.manual_seed(recipe.seed)
        self.recipe, self.device, self.alpha = recipe, device, 0.0
        self.network = ProtoNet.load(start_from) if start_from else ProtoNet(recipe.architecture)
        design = self.network.design
        self.discriminator = nn.Linear(design.channels(3), len(design.b_values))
        self.classifier = nn.Linear(design.embedding_size, 1)
        self.field_heads = nn.ModuleList(
            nn.Conv3d(design.channels(stage), 3, 1) for stage in range(FIELD_STAGES)
        )
        for parameter in self.field_heads.parameters():
            nn.init.zeros_(parameter)
        self.to(device, memory_format=torch.channels_last_3d).train()  # type: ignore[call-overload]

    def meta_train(self, samples: Samples, checkpoint: Path) -> None:
        """Train on episodes of distortion and, for the recipe's `quality_share`, of overall quality."""
        recipe, patients = self.recipe, samples.patient.numpy()
        unspoiled = np.flatnonzero(samples.fault.numpy() == 0)

        def losses(rng: np.random.Generator) -> dict[str, Tensor]:
            is_quality = rng.random() < recipe.quality_share
            pool = np.arange(len(patients)) if is_quality else unspoiled
            worse = samples.poor if is_quality else samples.severe
            episode_cases = draw_episode(worse[pool], patients[pool], rng, recipe.shots, recipe.queries)
            batch = samples[pool[np.concatenate(episode_cases)]]
            encoding, parts = self._encode(batch, rng)
            support, queries = encoding.embedding.tensor_split([2 * recipe.shots])
            episode = support.unflatten(0, (2, -1)), queries.unflatten(0, (2, -1))
            return {"prototypical": prototypical_loss(*episode, recipe.cosine_scale)} | parts

        self._fit(losses, checkpoint)

    def supervise(self, samples: Samples, worse: np.ndarray, checkpoint: Path) -> None:
        """The baseline: cross-entropy of `classifier`, on class-balanced batches the size of an episode."""
        classes = [np.flatnonzero(worse == label) for label in (False, True)]

        def losses(rng: np.random.Generator) -> dict[str, Tensor]:
            count = self.recipe.shots + self.recipe.queries
            chosen = np.concatenate([rng.permutation(members)[:count] for members in classes])
            encoding, parts = self._encode(samples[chosen], rng)
            logits = self.classifier(encoding.embedding)[:, 0]
            return {
                "entropy": F.binary_cross_entropy_with_logits(logits, logits.new_tensor(worse[chosen]))
            } | parts

        self._fit(losses, checkpoint)

    def _fit(self, losses: Callable[[np.random.Generator], dict[str, Tensor]], checkpoint: Path) -> None:
        recipe = self.recipe

        def warm_up(episode: int) -> None:
            self.alpha = recipe.alpha(episode)

        batch = 2 * (recipe.shots + recipe.queries)
        schedule = Schedule(recipe.episodes, batch, recipe.rate, seed=recipe.seed, optimiser=recipe.optimiser)
        fit(self, losses, schedule, checkpoint, before_step=warm_up)

    def _encode(self, batch: Samples, rng: np.random.Generator) -> tuple[Encoding, dict[str, Tensor]]:
        """The batch, mirrored and with its contrast varied, and every loss but the one on its labels."""
        recipe, parts = self.recipe, {}
        mirrors = [axis for axis in (2, 4) if rng.random() < 0.5]
        gamma = torch.tensor(rng.uniform(0.8, 1.25, (len(batch.b), 3, 1, 1, 1)), dtype=torch.float32)
        images = batch.images.to(self.device).flip(mirrors).float() ** gamma.to(self.device)
        b_index = _b_indices(self.network, batch).to(self.device)
        with autocast(self.device):
            encoding = self.network(images, b_index)
        if recipe.adversary_weight:
            # Standardised, or the branch would beat the adversary by inflating its features without end.
            features = F.layer_norm(encoding.dwi.float(), encoding.dwi.shape[1:])
            guess = self.discriminator(reverse_gradient(features, self.alpha))
            parts["adversary"] = recipe.adversary_weight * F.cross_entropy(guess, b_index)
        if recipe.field_weight:
            fields = batch.fields.to(self.device).flip(mirrors).float()
            fields[:, 3] *= (batch.fault == 0).to(self.device).view(-1, 1, 1, 1)  # a fault may hide the field
            fields[:, 0] *= -1 if 4 in mirrors else 1
            parts["field"] = recipe.field_weight * self._field_loss(encoding, fields)
        if recipe.similarity_weight:
            found, wanted = F.normalize(encoding.embedding), _fault_codes(batch).to(self.device)
            parts["similarity"] = recipe.similarity_weight * F.mse_loss(found @ found.T, wanted @ wanted.T)
        return encoding, parts

    def _field_loss(self, encoding: Encoding, fields: Tensor) -> Tensor:
        errors = []
        for stage, head in enumerate(self.field_heads):
            z, y, x = np.floor_divide(self.network.design.stride(stage), FIELD_STRIDE)
            truth_mm, weight = fields[..., ::z, ::y, ::x].split(3, 1)
            error_mm = F.smooth_l1_loss(3 * head(encoding.fused[stage].float()), truth_mm, reduction="none")
            errors.append((error_mm * weight).mean() / weight.mean().clamp(min=1e-6))
        return torch.stack(errors).mean()


def _fault_codes(batch: Samples) -> Tensor:
    """Give each case a unit vector, with axes for soundness, distortion, and a fault of the DWI or the T2.

    All that is poor points away from soundness, so that a few poor scans also stand for the other faults.
    """
    warped = torch.sigmoid(1.5 * (batch.size_mm - (LIMITS.acceptable_mm + LIMITS.severe_mm) / 2))
    of_dwi = torch.tensor([False, *(isinstance(fault, DwiFault) for fault in FAULTS)])[batch.fault]
    of_t2 = (batch.fault > 0) & ~of_dwi
    soundness = 1.5 * (1 - warped) * (batch.fault == 0) - 0.5
    return F.normalize(torch.stack([soundness, warped, 0.6 * of_dwi, 0.6 * of_t2], 1))


def _b_indices(network: ProtoNet, samples: Samples) -> Tensor:
    return torch.tensor([network.design.b_index(b) for b in samples.b.tolist()])


@torch.no_grad()
def embed_all(network: ProtoNet, samples: Samples) -> Array:
    device = next(network.eval().parameters()).device
    batches = zip(samples.images.split(16), _b_indices(network, samples).split(16), strict=True)
    embeddings = [network(images.to(device).float(), b.to(device)).embedding for images, b in batches]
    return torch.cat(embeddings).cpu().numpy()


def training_samples(cases: Sequence[Case], recipe: Recipe, work: Path) -> Samples:
    t2s, design = [case for case in cases if case.contrast == "t2"], recipe.architecture
    share, fields = recipe.fault_share, bool(recipe.field_weight)
    path = run_file(work, "cases", t2s, design.spacing_mm, design.shape, recipe.cases, share, fields)
    return Samples.cached(path, recipe.cases, training_cases(t2s, design, fault_share=share, fields=fields))


def train_protonet(
    cases: Sequence[Case],
    recipe: Recipe,
    out: Path,
    work: Path,
    device: torch.device,
    start_from: Path | None = None,
) -> None:
    """Write the network and its distortion prototypes into `out`; `work` keeps cases and checkpoints."""
    learner, before = Learner(recipe, device, start_from), Learned.of(start_from) if start_from else None
    recipe = recipe.model_copy(update={"architecture": learner.network.design})
    samples = training_samples(cases, recipe, work)
    learner.meta_train(samples, run_file(work, "protonet", cases, recipe, start_from))
    out.mkdir(parents=True, exist_ok=True)
    learner.network.save(out / PROTONET)
    write_manifest(out, PROTONET)
    record_patients(out / PROTONET, (case.patient for case in cases), before)
    examples = samples[np.flatnonzero(samples.fault.numpy() == 0)[:PROTOTYPE_CASES]]
    embeddings = embed_all(ProtoNet.load(out / PROTONET).to(device), examples)
    prototypes = PrototypeSet.from_means(embeddings, examples.severe, embedder_version(out))
    (out / PROTOTYPES).write_text(prototypes.model_dump_json() + "\n")
    write_manifest(out, PROTOTYPES)
