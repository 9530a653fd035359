"""Cosine prototypes: a two-class task is answered by the nearer mean of its support embeddings."""

import hashlib
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from prostate_qc.errors import ProstateQCError
from prostate_qc.imaging.volume import Array
from prostate_qc.results import Neighbour, PrototypeEvidence, Value

SHOTS = 5
NEIGHBOURS = 3
DISTORTION = "distortion"
DISTORTION_CLASSES = ("acceptable", "severe")


class Support(Value):
    """One labelled scan. The bundle's simulated ones have no assessment."""

    assessment_id: str | None = None
    label: str
    embedding: list[float]


class PrototypeSet(Value):
    """`classes` is the better and then the worse. `model_version` is the embedding network's."""

    task: str
    classes: tuple[str, str]
    version: str
    model_version: str
    support: list[Support]

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    @classmethod
    def from_means(cls, embeddings: Array, worse: NDArray[np.bool_], model_version: str) -> Self:
        """A distortion set that keeps the two prototypes of many cases, and not the cases."""
        vectors = prototype_vectors(embeddings, worse).round(6)
        return cls(
            task=DISTORTION,
            classes=DISTORTION_CLASSES,
            version=f"bundled-{hashlib.sha256(vectors.tobytes()).hexdigest()[:8]}",
            model_version=model_version,
            support=[
                Support(label=label, embedding=vector.tolist())
                for label, vector in zip(DISTORTION_CLASSES, vectors, strict=True)
            ],
        )

    @cached_property
    def embeddings(self) -> Array:
        return unit([scan.embedding for scan in self.support])

    @cached_property
    def worse(self) -> NDArray[np.bool_]:
        return np.array([scan.label == self.classes[1] for scan in self.support])

    def vectors(self) -> Array:
        """The unit prototypes (2, d), in the order of `classes`."""
        return prototype_vectors(self.embeddings, self.worse)

    def evidence(self, embedding: Sequence[float]) -> PrototypeEvidence:
        query, vectors = unit(embedding), self.vectors()
        apart = np.clip(1 - self.embeddings @ query, 0, 2)
        nearest = [(self.support[index], apart[index]) for index in np.argsort(apart)[:NEIGHBOURS]]
        return PrototypeEvidence(
            distances=dict(zip(self.classes, np.clip(1 - vectors @ query, 0, 2).tolist(), strict=True)),
            probability=float(worse_probability(query, vectors)),
            prototype_set=self.version,
            nearest=[
                Neighbour(assessment_id=scan.assessment_id, label=scan.label, distance=float(distance))
                for scan, distance in nearest
                if scan.assessment_id
            ],
        )


def unit(embeddings: ArrayLike) -> Array:
    vectors = np.asarray(embeddings, float)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def prototype_vectors(embeddings: Array, worse: NDArray[np.bool_]) -> Array:
    """The direction of each class's mean unit embedding: (2, d), the better class first."""
    if worse.all() or not worse.any():
        raise ProstateQCError("Prototypes need scans of both classes.")
    return unit([unit(embeddings[worse == label]).mean(0) for label in (False, True)])


def worse_probability(embeddings: Array, vectors: Array) -> Array:
    """The softmax of the two cosines, at the paper's scale τ = 1: it stays between 0.12 and 0.88."""
    return 1 / (1 + np.exp(np.sum(unit(embeddings) * (vectors[0] - vectors[1]), -1)))


def leave_one_out(support: Array, worse: NDArray[np.bool_], queries: Array, own: NDArray[np.bool_]) -> Array:
    """Each query's probability under prototypes made without the scans that its row of `own` marks."""
    better_mean, worse_mean = (unit((~own & (worse == label)) @ unit(support)) for label in (False, True))
    return worse_probability(queries, np.stack([better_mean, worse_mean]))


def varied(candidates: Array, chosen: Array, count: int) -> list[int]:
    """Indices of `count` candidates, each the farthest from `chosen` and from those before it."""
    if not len(candidates):
        return []
    anchors = chosen if len(chosen) else candidates.mean(0, keepdims=True)
    gap = np.min([np.linalg.norm(candidates - anchor, axis=1) for anchor in anchors], axis=0)
    picks = []
    for _ in range(min(count, len(candidates))):
        picks.append(pick := int(gap.argmax()))
        gap = np.minimum(gap, np.linalg.norm(candidates - candidates[pick], axis=1))
        gap[pick] = -1
    return picks
