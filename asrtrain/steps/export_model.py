"""export-model: one movable folder with all that recognition needs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from asrtrain.base.errors import UserError
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.options import FbankOptions, MfccOptions
from asrtrain.features.vad import DigitalSilence
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.texts import refuse_pipes
from asrtrain.lm.arpa import read_arpa
from asrtrain.model.ctc.units import CtcUnits
from asrtrain.model.exporting import check_destination, write_model
from asrtrain.model.folder import ModelSettings
from asrtrain.model.units import load_model_outputs
from asrtrain.runtime.pronouncing import is_spelt
from asrtrain.steps.acoustic_model import is_network
from asrtrain.steps.step import Step

_SAMPLED_UTTERANCES = 200
_MUCH_DIGITAL_SILENCE = 0.02


@Step
def export_model(
    exp: Path, graph: Path, lang: Path, arpa: Path, data: Path, model: Path, options: SearchOptions
) -> None:
    """Gather all that recognition needs into one folder, which can be moved to any machine.

    EXP is the directory of a trained network, and GRAPH the graph that make-graph built for it from
    the lang dir LANG and the language model ARPA. DATA is the training data, whose feature options
    the model takes. MODEL is the folder to write. It stores the search options given here, so pass
    the weights.conf of tune-weights with --config.
    """
    refuse_pipes(arpa)
    check_destination(model, [exp, graph, lang, arpa, data])
    if not is_network(exp):
        raise UserError(f"{exp} has no model.safetensors. Name the directory of a trained network.")
    features, tables = FeatureSet(data), LangDir.load(lang)
    if features.options is None:
        raise UserError(
            f"Nothing records how the features of {data} were made, so they cannot be made for new "
            "audio. Name a data dir on which make-fbank or make-mfcc ran with the same options."
        )
    _check_network(exp, features)
    _check_graph(GraphDir(graph), exp, tables)
    read_arpa(arpa)
    settled = replace(features.options, sample_frequency=float(features.options.sample_rate))
    silent = _has_digital_silence(features, settled)
    settings = ModelSettings(settled, options, _spells_words(exp, tables), silent)
    write_model(model, settings, exp, graph, lang, arpa)


def _check_network(exp: Path, features: FeatureSet) -> None:
    import torch

    from asrtrain.nnet.scorer import NetworkScorer

    scorer = NetworkScorer(exp, torch.device("cpu"))
    if streams := ", ".join(scorer.spec.streams):
        raise UserError(
            f"The network in {exp} needs further streams ({streams}), which cannot be made from "
            "audio. Export a network that was trained without --stream."
        )
    scorer.check_dim(features.dim, str(features.directory))


def _check_graph(graph: GraphDir, exp: Path, lang: LangDir) -> None:
    outputs = load_model_outputs(exp)
    outputs.check_graph(graph)
    if outputs.word_finder(graph) is None:
        raise UserError(f"{graph.path} does not show where words lie. Build it with make-graph.")
    if graph.words != lang.words:
        raise UserError(f"{graph.path} was not built from {lang.path}. Name its own lang dir.")


def _spells_words(exp: Path, lang: LangDir) -> bool:
    outputs = load_model_outputs(exp)
    return outputs.tokens.units == "letters" if isinstance(outputs, CtcUnits) else is_spelt(lang)


def _has_digital_silence(features: FeatureSet, options: FbankOptions | MfccOptions) -> bool:
    """As synthetic and noise-gated speech has."""
    silence = DigitalSilence(options)
    sample = features.keys[:: max(1, len(features.keys) // _SAMPLED_UTTERANCES)]
    found = np.concatenate([silence.found_in(features.read(key)) for key in sample])
    return bool(found.mean() > _MUCH_DIGITAL_SILENCE)
