"""export-model: one movable folder with all that recognition needs."""

import functools
import logging
import operator
import pkgutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from asrtrain.base.destinations import MODEL_FOLDER
from asrtrain.base.errors import UserError
from asrtrain.base.files import atomic_write
from asrtrain.base.onnx_runtime import ONNX_FILE
from asrtrain.base.options import option
from asrtrain.base.outputs import MODEL_FILE
from asrtrain.corpus.audio import read_audio
from asrtrain.corpus.data_dir import DataDir
from asrtrain.decoder.graph_dir import GraphDir
from asrtrain.decoder.options import SearchOptions
from asrtrain.features.cmvn import CmvnPrior, CmvnStats
from asrtrain.features.extractor import ExtractorOptions
from asrtrain.features.feature_set import FeatureSet
from asrtrain.features.silero import SileroVad
from asrtrain.features.vad import DigitalSilence
from asrtrain.lang.lang_dir import LangDir
from asrtrain.lang.texts import check_not_pipes
from asrtrain.lm.arpa import read_arpa
from asrtrain.model.exporting import write_model
from asrtrain.model.folder import NETWORK, ModelSettings
from asrtrain.model.model import Model
from asrtrain.model.rescoring import Rescoring
from asrtrain.model.units import Units
from asrtrain.runtime.rescorer import Rescorer
from asrtrain.scoring.confidences import Calibration
from asrtrain.steps.step import Step

log = logging.getLogger(__name__)

# By the part of a model folder. They are names, since a GMM needs no torch.
_CONVERTERS = {
    NETWORK: "asrtrain.nnet.network_export:network_as_onnx",
    "encoder": "asrtrain.nnet.encoder_export:encoder_as_onnx",
}
_SAMPLED_UTTERANCES = 200
_MUCH_DIGITAL_SILENCE = 0.02
_LISTENED_TO, _MOSTLY = 20, 0.9  # utterances, and a share of them


@dataclass(frozen=True)
class ExportOptions:
    """What else the model holds."""

    search: SearchOptions = SearchOptions()
    rescoring: Path | None = option(
        None, "a directory that rescore wrote, whose language models and weights the model takes"
    )
    calibration: Path | None = option(
        None, "a directory in which calibrate has fitted this system's confidences"
    )


@Step
def export_model(
    exp: Path,
    graph: Path | None,
    lang: Path,
    arpa: Path | None,
    data: Path,
    model: Path,
    options: ExportOptions,
) -> None:
    """Gather all that recognition needs into one folder, which can be moved to any machine.

    EXP is the directory of a network or a GMM, and GRAPH the one that make-graph built for it from
    the lang dir LANG and the language model ARPA. DATA is the training data, whose feature options
    the model takes. MODEL is the folder to write. It stores the search options given here, so pass
    the weights.conf of tune-weights with --config. With none for GRAPH and ARPA, it only aligns.
    """
    if (graph is None) != (arpa is None) or (graph is None and options.rescoring):
        raise UserError(
            "A model that transcribes needs both GRAPH and ARPA. For one that only aligns, give "
            "none for both, and no --rescoring."
        )
    check_not_pipes(arpa)
    MODEL_FOLDER.check(model, [exp, graph, lang, arpa, data])
    source, features, tables = Model.load(exp), FeatureSet(data), LangDir.load(lang)
    if streams := ", ".join(source.pipeline.streams):
        raise UserError(
            f"The network in {exp} needs further streams ({streams}), which cannot be made from "
            "audio. Export a network that was trained without --stream."
        )
    if (made_with := features.type.options) is None:
        raise UserError(
            f"Nothing records how the features of {data} were made, so they cannot be made for new "
            "audio. Name a data dir whose features asrtrain made with the same options."
        )
    source.check_features(features.type, features)
    _ = source.scorer  # what cannot be loaded is not exported
    calibration = Calibration.read(options.calibration) if options.calibration else None
    rescoring = Rescoring.read(options.rescoring) if options.rescoring else None
    if graph and arpa:
        _check_graph(GraphDir(graph), source.units, tables)
        read_arpa(arpa)
        if rescoring:
            Rescorer(rescoring, GraphDir(graph).words, arpa, "cpu")
    else:
        source.units.pronounceable(tables)
    settled = replace(made_with, sample_frequency=float(made_with.sample_rate))
    silent = _has_digital_silence(features, settled)
    spells = source.units.are_letters(tables)
    heard = graph is not None and _silero_hears(data, settled.sample_rate)
    settings = ModelSettings(
        settled,
        options.search,
        spells,
        silent,
        heard,
        tables.orthography.unspaced,
        calibration,
        rescoring,
        _cmvn_prior(features, settled) if graph else None,
    )
    write_model(model, settings, source, graph, lang, arpa, _add_onnx)


def _add_onnx(folder: Path) -> list[str]:
    added = []
    for part, converter in _CONVERTERS.items():
        if (folder / part / MODEL_FILE).exists() and not (folder / part / ONNX_FILE).exists():
            from asrtrain.nnet.tracing import NotExportable

            try:
                content = pkgutil.resolve_name(converter)(folder / part)
            except NotExportable as error:
                log.warning("The model will need torch: its %s has no ONNX form (%s).", part, error)
                continue
            with atomic_write(folder / part / ONNX_FILE) as stream:
                stream.write(content)
            added.append(f"{part}/{ONNX_FILE}")
    return added


def _check_graph(graph: GraphDir, units: Units, lang: LangDir) -> None:
    units.check_graph(graph)
    if units.word_finder(graph) is None:
        raise UserError(f"{graph.path} does not show where words lie. Build it with make-graph.")
    if not graph.has_words_of(lang.words):
        raise UserError(f"{graph.path} was not built from {lang.path}. Name its own lang dir.")


def _cmvn_prior(features: FeatureSet, options: ExtractorOptions) -> CmvnPrior | None:
    """Only a model that can decode frame by frame has a use for one."""
    if options.online() is None or options.extractor().subtracts_mean:
        return None
    stats = (CmvnStats.of(features.read(key)) for key in _sample_of(features))
    return CmvnPrior.of(functools.reduce(operator.add, stats))


def _sample_of(features: FeatureSet) -> list[str]:
    return features.keys[:: max(1, len(features.keys) // _SAMPLED_UTTERANCES)]


def _has_digital_silence(features: FeatureSet, options: ExtractorOptions) -> bool:
    """As synthetic and noise-gated speech has."""
    if not (extractor := options.extractor()).shows_digital_silence:
        return True
    silence = DigitalSilence(extractor)
    found = np.concatenate([silence.found_in(features.read(key)) for key in _sample_of(features)])
    return bool(found.mean() > _MUCH_DIGITAL_SILENCE)


def _silero_hears(data: Path, rate: int) -> bool:
    """Silero's VAD may not take song, whispers or whistled speech for speech."""
    heard = []
    otherwise = 'Music may come out as words, unless you add "silero_vad": true to model.json.'
    try:
        corpus = DataDir.load(data)
        spoken = [utt for utt in corpus.utterances.values() if utt.words != ()]
        for utt in spoken[:: max(1, len(spoken) // _LISTENED_TO)]:
            source = corpus.recordings[utt.recording]
            samples, _ = read_audio(source, rate, utt.start, utt.end, allow_commands=False)
            heard.append(SileroVad(rate).hears([samples]))
    except (UserError, OSError, KeyError):
        log.info("%s has no audio files to try Silero's VAD on. %s", data, otherwise)
        return False
    if not (mostly := sum(heard) > _MOSTLY * len(heard)):
        log.info("Silero's VAD misses speech in %s and is left off. %s", data, otherwise)
    return mostly
