"""How the prototypical network is built and trained."""

import tomllib
from pathlib import Path
from typing import Literal, Self

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from prostate_qc.errors import ProstateQCError
from prostate_qc.measure.protonet.network import Architecture
from prostate_qc.results import Value
from prostate_qc.training.fingerprint import fingerprint


class Recipe(Value):
    """The defaults are the paper's; it simulates nothing, so `cases` is the size of its data set.

    `fault_share` of the cases have another fault, and `quality_share` of the episodes count it as poor.
    `field_weight` and `similarity_weight` add losses that only simulated cases allow: see `Learner`.
    """

    model_config = ConfigDict(extra="forbid")

    architecture: Architecture = Architecture()
    epochs: PositiveInt = 20
    episodes_per_epoch: PositiveInt = 50
    shots: PositiveInt = 5
    queries: PositiveInt = 5
    optimiser: Literal["adam", "muon"] = "adam"
    rate: PositiveFloat = 1e-4
    cosine_scale: PositiveFloat = 1.0
    adversary_weight: NonNegativeFloat = 0.5
    reversal: NonNegativeFloat = 1.0
    reversal_warm_up: float = Field(0.1, gt=0, le=1)
    cases: PositiveInt = 1027
    fault_share: float = Field(0.0, ge=0, le=1)
    quality_share: float = Field(0.0, ge=0, le=1)
    field_weight: NonNegativeFloat = 0.0
    similarity_weight: NonNegativeFloat = 0.0
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _fields_fit(self) -> Self:
        if self.field_weight and any(step % 2 for step in self.architecture.stride(0)[1:]):
            raise ValueError("field_weight needs a stem with an even stride in plane")
        return self

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        except ValidationError as error:
            fault = error.errors()[0]
            raise ProstateQCError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}.") from error
        except (OSError, ValueError) as error:
            raise ProstateQCError(f"{path} is not a readable TOML recipe: {error}.") from error

    @property
    def episodes(self) -> int:
        return self.epochs * self.episodes_per_epoch

    def alpha(self, episode: int) -> float:
        """The strength of gradient reversal, which rises linearly over the warm-up."""
        return self.reversal * min(1.0, episode / (self.reversal_warm_up * self.episodes))


def run_file(folder: Path, name: str, *inputs: object) -> Path:
    """Name a file after all that it was made from, so that other settings, cases or code never resume it."""
    return folder / f"{name}-{fingerprint(*inputs)}.safetensors"
