"""A tiny corpus whose labels can be learnt from its features."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.features.streams import Streams
from asrtrain.loading.examples import Examples
from asrtrain.tables.codecs import INT_VECTOR, MATRIX
from tests.tables.samples import write as write_table

BINS, PDFS = 12, 5
TINY = {"layers": 1, "width": 16, "warmup_steps": 0, "minibatch_size": 96, "threads": 1}


class FrameCorpus(NamedTuple):
    train: Path
    cv: Path
    ali: str
    features: dict
    labels: dict


def write_data_dir(folder, features):
    """An utterance's speaker is its id up to the hyphen."""
    folder.mkdir(parents=True, exist_ok=True)
    write_table(f"ark,scp:{folder}/feats.ark,{folder}/feats.scp", MATRIX, features)
    (folder / "utt2spk").write_text("".join(f"{key} {key.split('-')[0]}\n" for key in features))
    return folder


def make_frame_corpus(folder, utterances=24, seed=0):
    """Each pdf is a bump at its own place in a spectrum whose level wanders."""
    rng = np.random.default_rng(seed)
    bumps = np.exp(-0.2 * (np.arange(BINS) - np.linspace(1, BINS - 2, PDFS)[:, None]) ** 2)
    features, labels = {}, {}
    for number in range(utterances):
        key = f"s{number * 4 // utterances}-{number:03d}"
        labels[key] = rng.integers(PDFS, size=rng.integers(5, 10)).repeat(6).astype(np.int32)
        frames = len(labels[key])
        noise = rng.normal(0, 1.5, (frames, 1)) + rng.normal(0, 0.3, (frames, BINS))
        features[key] = (15 + 3 * bumps[labels[key]] + noise).astype(np.float32)
    train = write_data_dir(folder / "train", {k: v for k, v in features.items() if k < "s3"})
    cv = write_data_dir(folder / "cv", {k: v for k, v in features.items() if k > "s3"})
    ali = f"ark:{folder}/pdfs.ark"
    write_table(ali, INT_VECTOR, labels)
    return FrameCorpus(train, cv, ali, features, labels)


def open_examples(data_dir, options, labels=None, streams=None):
    data, streams = FeatureSet(data_dir), Streams(streams or {})
    return Examples(data, InputPipeline.for_data(data, options, streams), streams, labels)


def pipeline_of(dim, streams=None):
    return InputPipeline(FeatureType(dim), PipelineOptions(), streams or {})
