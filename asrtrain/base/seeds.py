"""Random numbers that depend on what they are for, never on the order of work."""

import hashlib

import numpy as np


def seeded(seed: int, *purpose: int | str) -> np.random.Generator:
    """The generator for one purpose, such as `seeded(seed, "dither", utterance_id)`."""
    name = "\0".join(str(part) for part in (seed, *purpose))
    digest = hashlib.blake2b(name.encode(errors="surrogateescape"), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))
