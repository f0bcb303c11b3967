"""Writing a model folder."""

import gzip
import json
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from asrtrain.base.destinations import MODEL_FOLDER
from asrtrain.base.files import GZIP_MAGIC, atomic_write, copy_file
from asrtrain.base.onnx_runtime import ONNX_FILE
from asrtrain.base.outputs import MODEL_FILE, Output, fingerprint
from asrtrain.decoder.options import SearchOptions
from asrtrain.lang.lang_dir import G2P_FILE
from asrtrain.model.folder import (
    GRAPH,
    LANG,
    LM,
    NETWORK,
    OWN_NETWORK,
    SETTINGS_FILE,
    ModelSettings,
)
from asrtrain.model.model import Model
from asrtrain.model.network_header import as_header, read_description
from asrtrain.model.rescoring import PRETRAINED_LM, RNNLM

log = logging.getLogger(__name__)

_TABLES = ("words.txt", "phones.txt", "phones/*")
_GRAPH_FILES = (*_TABLES, "HCLG.fst", "graph.json")
_LANG_FILES = (*_TABLES, "topo", "oov.*", "lexiconp.txt", "word_counts.int", "lang.json", G2P_FILE)
_PARTS = (NETWORK, GRAPH, LANG, "encoder", RNNLM, PRETRAINED_LM)
_PRODUCTS = (SETTINGS_FILE, LM, *(f"{part}/**/*" for part in _PARTS))
_UNFINISHED = ".unfinished"


def write_model(
    folder: Path,
    settings: ModelSettings,
    model: Model,
    graph: Path | None,
    lang: Path,
    arpa: Path | None,
    as_onnx: Callable[[Path], list[str]] = lambda folder: [],
) -> None:
    """`as_onnx` adds to the folder the ONNX files that it lacks, and returns their names."""
    parts = [
        (NETWORK, model.path, (*model.scorer_files, *model.units.files)),
        (GRAPH, graph, _GRAPH_FILES),
        (LANG, lang, _LANG_FILES),
    ]
    files = {
        f"{part}/{path.relative_to(source)}": path
        for part, source, patterns in parts
        if source
        for pattern in patterns
        for path in source.glob(pattern)
        if path.is_file()
    }
    files |= settings.features.files()
    files |= settings.rescoring.files() if settings.rescoring else {}
    MODEL_FOLDER.check(folder, files.values())
    if own_network := MODEL_FILE in model.scorer_files and _own_network_file(model.path):
        files[f"{NETWORK}/{OWN_NETWORK}"] = own_network
    contents = files | ({LM: arpa} if arpa else {})
    inputs: dict[str, Path | str] = {**contents, SETTINGS_FILE: json.dumps(settings.to_json())}
    # The search options count among the settings.
    output = Output(folder, "export-model", SearchOptions(), inputs, _PRODUCTS)
    if output.is_current():
        return
    with output.rebuilding():
        (folder / _UNFINISHED).touch()  # so that a run that is killed here can be repeated
        for name, path in files.items():
            copy_file(path, folder / name)
        if own_network:
            _point_at_own_copy(folder / NETWORK)
        if arpa:
            _copy_gzipped(arpa, folder / LM)
        names = [*contents, *as_onnx(folder)]
        _warn_of_imported_network(folder / NETWORK)
        settings.write(folder, {name: fingerprint(folder / name) for name in names})
        (folder / _UNFINISHED).unlink()
    log.info("Wrote the model %s.", folder)


def _own_network_file(network: Path) -> Path | None:
    name = read_description(network)["network"]["network"]
    home = name.rpartition(":")[0]
    return network / home if home.endswith(".py") else None


def _warn_of_imported_network(network: Path) -> None:
    if (network / MODEL_FILE).exists() and not _own_network_file(network):
        name = read_description(network)["network"]["network"]
        if {".", ":"} & set(name) and not (network / ONNX_FILE).exists():
            log.warning("The model will work only where Python can import your network, %s.", name)


def _point_at_own_copy(network: Path) -> None:
    weights, description = network / MODEL_FILE, read_description(network)
    home, _, class_name = description["network"]["network"].rpartition(":")
    if home == OWN_NETWORK:
        return
    from safetensors.torch import load_file, save

    description["network"]["network"] = f"{OWN_NETWORK}:{class_name}"
    content = save(load_file(weights), as_header(description))
    with atomic_write(weights) as stream:
        stream.write(content)


def _copy_gzipped(source: Path, destination: Path) -> None:
    with source.open("rb") as start:
        is_gzipped = start.read(len(GZIP_MAGIC)) == GZIP_MAGIC  # whatever its name
    if is_gzipped:
        copy_file(source, destination)
        return
    with (
        source.open("rb") as reader,
        atomic_write(destination) as file,
        gzip.GzipFile("", "wb", 6, file, mtime=0) as writer,
    ):
        shutil.copyfileobj(reader, writer)
