import numpy as np
import pytest
import torch

from asrtrain.features.options import PipelineOptions
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.labels import Labels
from asrtrain.loading.options import AugmentOptions, ChunkOptions
from asrtrain.loading.plans import Batching
from asrtrain.nnet.device_chunks import ChunkTransfer
from asrtrain.tables.codecs import MATRIX
from asrtrain.tasks.frames import frame_task
from asrtrain.tasks.options import FrameOptions
from asrtrain.training.learner import Learner
from asrtrain.training.passes import MetricsTracker
from tests.tasks.frame_corpus import make_frame_corpus, open_examples, write_table

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(("kind", "deltas"), [("fbank", 0), ("other", 0), ("fbank", 2)])
def test_the_device_augments_as_the_loader_does(tmp_path, device, kind, deltas):
    corpus = make_frame_corpus(tmp_path)
    stream = f"ark:{tmp_path}/pitch.ark"
    write_table(stream, MATRIX, {key: each[:, :2] for key, each in corpus.features.items()})
    options = PipelineOptions(feature_kind=kind, delta_order=deltas)
    examples = open_examples(
        corpus.train, options, Labels(corpus.ali, None, None), {"pitch": stream}
    )
    augment = AugmentOptions(time_masks=5, frequency_masks=2, frequency_warp=0.2)
    loader = ChunkLoader(examples, Batching(20, 60), ChunkOptions(20_000), 0, augment)
    pairs = list(zip(loader.chunks(1), loader.chunks(1, defer=True), strict=True))
    assert len(pairs) > 1
    for ready, deferred in pairs:
        assert (deferred.augment_params is None) == (deltas > 0)
        inputs, *_, pdfs, _ = ChunkTransfer(torch.device(device)).to_device(deferred)
        np.testing.assert_allclose(inputs.cpu(), ready.inputs, atol=1e-4)
        np.testing.assert_array_equal(pdfs.cpu(), ready.targets.pdfs)


@needs_gpu
def test_a_training_step_does_not_wait_for_the_gpu(tmp_path):
    corpus, options, gpu = make_frame_corpus(tmp_path), FrameOptions(), torch.device("cuda")
    task = frame_task([corpus.train], None, corpus.ali, options)
    learner, tally = Learner(task, options.training, gpu, lambda: task.size), MetricsTracker()
    batches = list(task.train.batches(1, 0, gpu))
    try:
        for batch in [batches[0], *batches]:
            tally.add(learner.accumulate(batch))
            learner.update(0.001)
            torch.cuda.set_sync_debug_mode("error")  # once the first step has set things up
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert tally.metrics()["count"] == sum(each.size for each in [batches[0], *batches])
