"""The chain task: features and phone alignments in, a network trained by LF-MMI out."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import nn

from asrtrain.base.errors import UserError
from asrtrain.base.outputs import differences, fingerprint
from asrtrain.features.options import PipelineOptions
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.phone_set import read_phone_symbols
from asrtrain.loading.chunks import ChunkLoader
from asrtrain.loading.examples import Examples
from asrtrain.loading.plans import Batching
from asrtrain.loading.room_sounds import add_rooms
from asrtrain.loading.splits import TrainAndCv, open_sets
from asrtrain.model.chain import STEP_SECONDS, write_record
from asrtrain.model.hmm import HmmUnits
from asrtrain.model.model import Model
from asrtrain.nnet.device_chunks import DeviceChunk
from asrtrain.nnet.model import NetworkModel, NetworkSpec, write_kaldi_files
from asrtrain.nnet.options import LSTMS, TDNNS, NetworkOptions
from asrtrain.tasks.chain.denominator import Denominator, PhoneLm
from asrtrain.tasks.chain.loss import ChainTargets, LfMmi
from asrtrain.tasks.chain.network import ChainNetwork
from asrtrain.tasks.chain.numerators import NumeratorBuilder, PhoneAlignments, Window
from asrtrain.tasks.init import agreed_shape
from asrtrain.tasks.options import ChainOptions
from asrtrain.tasks.speech import (
    ChunkBatches,
    check_inputs,
    init_network,
    log_network,
    network_fingerprints,
    network_for,
)
from asrtrain.training.task import Batch, Task

log = logging.getLogger(__name__)


class ChainBatches(ChunkBatches):
    def __init__(self, loader: ChunkLoader, spec: NetworkSpec, builder: NumeratorBuilder) -> None:
        super().__init__(loader, spec)
        self._builder = builder

    def _cut(self, on_device: DeviceChunk) -> Iterator[Batch]:
        chunk, keys = on_device.chunk, self._loader.examples.keys
        windows = [
            Window(keys[chunk.numbers[n]], start - first, frames, end - first)
            for start, frames, n in zip(*chunk.windows, strict=True)
            for first, end in [chunk.bounds[n : n + 2]]
        ]
        for minibatch in chunk.minibatches:
            inputs, _, lengths = on_device.cut(minibatch)
            numerators = self._builder.build(windows[minibatch.windows])
            yield Batch(inputs, ChainTargets(numerators, lengths), minibatch.frames)


def chain_task(
    train_dirs: Sequence[Path],
    cv_dir: Path | None,
    ali: Path,
    tree_dir: Path,
    options: ChainOptions,
) -> Task:
    sets, init = open_sets(train_dirs, cv_dir), Model.load(options.init) if options.init else None
    frame_shift, alignment_dir = sets[0].frame_shift, AlignmentDir(ali)
    tree = _read_tree(tree_dir, alignment_dir)
    alignments = PhoneAlignments(alignment_dir, frame_shift)
    network, pipeline = _shape(options, init, frame_shift)
    fault = partial(alignments.fault, stride=(stride := network.frames_per_step))
    faults = partial(fault, stretch=options.augmentation.stretch_in_use), fault
    train, cv = split = TrainAndCv.of(sets, pipeline, options.streams, None, faults)

    lm = PhoneLm(map(alignments.phones, train.keys))
    graph = Denominator.of(lm, tree)
    sizes = len(graph.initial), len(graph.incoming.values) + len(graph.initial) - 1
    log.info("The denominator graph has %d states and %d arcs.", *sizes)
    first_log_probs = graph.first_log_probs(tree.num_pdfs)
    tolerance = options.objective.tolerance / frame_shift
    builder = NumeratorBuilder(alignments, tree, lm, first_log_probs, stride, tolerance)

    network = network_for(train.pipeline, network)
    spec = NetworkSpec(network, train.pipeline, tree.num_pdfs, frames_per_label=stride)
    model = _new_model(spec, train, init, tree_dir)
    counts = builder.pdf_counts(train.keys, train.lengths)
    two_headed = ChainNetwork(model, counts, with_xent=options.objective.xent_regularize > 0)
    sounds = add_rooms(train, options.rooms) if options.augmentation.augment else {}
    batching = Batching(options.window, options.minibatch_size)
    loader = ChunkLoader(
        train, batching, options.chunks, options.training.seed, options.augmentation
    )
    return Task(
        two_headed,
        LfMmi(graph, stride, options.objective),
        ChainBatches(loader, spec, builder),
        ChainBatches(ChunkLoader(cv, batching, options.chunks), spec, builder) if cv else None,
        partial(_export, two_headed, tree_dir, split),
        inputs={
            **split.fingerprints,
            "the alignments": alignments.fingerprint,
            "the tree": fingerprint(tree_dir / "tree", tree_dir / "final.mdl"),
            **sounds,
            **network_fingerprints(model, init),
        },
        size=train.frames,
    )


def _read_tree(directory: Path, alignments: AlignmentDir) -> Tree:
    cure = "Make it with build-chain-tree, from these alignments."
    if not all((directory / name).is_file() for name in ("tree", "final.mdl")):
        raise UserError(f"{directory} lacks a tree or a final.mdl. {cure}")
    tree = Tree.read(directory / "tree")
    topology = TransitionModel.read(directory / "final.mdl").topology
    is_chain = topology.has_states_of(Topology.chain(topology.phones))
    if not is_chain or (tree.context_width, tree.central_position) != (2, 1):
        raise UserError(f"{directory} is not a tree of left biphones in the chain topology. {cure}")
    tables = [path / "phones.txt" for path in (directory, alignments.path)]
    if topology.phones != alignments.transitions.topology.phones or (
        all(map(Path.exists, tables))
        and read_phone_symbols(tables[0]) != read_phone_symbols(tables[1])
    ):
        raise UserError(f"{directory} has other phones than {alignments.path}. {cure}")
    return tree


def _shape(
    options: ChainOptions, init: Model | None, frame_shift: float
) -> tuple[NetworkOptions, PipelineOptions]:
    """That of `init`, except that a network of another kind gets a chain model's subsampling."""
    network, pipeline, stride = options.network, options.pipeline, options.network.subsampling
    if init is not None:
        network, pipeline = agreed_shape(init.path, replace(network, subsampling=None), pipeline)
    is_chain = init is not None and init.units_identity.get("kind") == "chain"
    if stride is None and network.network in TDNNS + LSTMS and not is_chain:
        stride = min(max(1, round(STEP_SECONDS / frame_shift + 1e-6)), 8)
    return replace(network, subsampling=stride or network.subsampling), pipeline


def _new_model(
    spec: NetworkSpec, train: Examples, init: Model | None, tree_dir: Path
) -> NetworkModel:
    model = NetworkModel(spec)
    model.counts.fill_(1)  # the outputs stand for likelihoods already, so there are no priors
    for parameter in (model.output_layer() or nn.Module()).parameters():
        nn.init.zeros_(parameter)  # so that the first steps do not upset the layers below
    if init is None:
        model.standardise(*train.mean_and_deviation())
    else:
        check_inputs(spec.pipeline, init)
        ours = HmmUnits(tree_dir).identity | {"kind": "chain"}
        init_network(
            model, init, bool(init.units_identity) and not differences(init.units_identity, ours)
        )
    log_network(spec, "pdfs", train)
    return model


def _export(trained: ChainNetwork, tree_dir: Path, split: TrainAndCv, exp: Path) -> None:
    model = trained.merged()
    split.write_skipped(exp)
    write_kaldi_files(exp, model, tree_dir)
    write_record(exp, model.spec.network.frames_per_step)
    model.save(exp)
