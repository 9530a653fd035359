"""The name of the embedding network, known without loading torch."""

import hashlib
from pathlib import Path

WEIGHTS = "protonet.safetensors"


def embedder_version(bundle: Path) -> str:
    """Embeddings and prototypes are comparable only within one version."""
    return hashlib.sha256((bundle / WEIGHTS).read_bytes()).hexdigest()[:12]
