"""What a model knows of its features, its files and its units."""

import gzip
import shutil

import pytest
import torch

import asrtrain
from asrtrain import UserError
from asrtrain.base.options import with_values
from asrtrain.nnet.model import NetworkModel
from asrtrain.tasks.frames import frame_task
from asrtrain.tasks.options import FrameOptions
from tests.runtime.conftest import export_arguments

ONE_EPOCH = {"max_epochs": 1, "threads": 1, "warmup_steps": 0, "learning_rate": 1e-4}


def features(work, folder, **options):
    folder.mkdir()
    for name in ("wav.scp", "text", "utt2spk"):
        shutil.copy(work.folder / "test" / name, folder)
    asrtrain.make_fbank(folder, **{"num_mel_bins": 24, "nj": 1} | options)
    return folder


@pytest.mark.parametrize("exp", ["dnn", "mono"])
@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"high_freq": 4000}, "--high-freq=4000, but .* takes --high-freq=8000"),
        ({"sample_frequency": 44100, "allow_upsample": True}, "--sample-frequency=44100, but"),
    ],
)
def test_other_features_are_refused_by_every_command(work, tmp_path, exp, options, named):
    data, exp, out = features(work, tmp_path / "data", **options), work.folder / exp, tmp_path / "o"
    _, graph, lang, arpa, train = export_arguments(work)
    for command, *arguments in [
        (asrtrain.decode, graph, exp, data, out),
        (asrtrain.align, lang, exp, data, out),
        (asrtrain.forward, exp, data, f"ark:{out}.ark"),
        (asrtrain.export_model, exp, graph, lang, arpa, data, tmp_path / "model"),
    ]:
        with pytest.raises(UserError, match=named):
            command(*arguments)
    with pytest.raises(UserError, match=named.split(",")[0]):
        asrtrain.train_dnn(train, data, exp, out)


def test_options_that_give_the_same_features_pass(work, model, tmp_path):
    data = features(work, tmp_path / "data", high_freq=8000, dither=0, seed=3, raw_energy=False)
    asrtrain.decode(model / "graph", model, data, tmp_path / "out", lm_weight=6, nj=1)
    assert asrtrain.score(data, tmp_path / "out").rate < 0.15


def zero_the_tail(path):
    content = path.read_bytes()
    path.write_bytes(content[: -len(content) // 10].ljust(len(content), b"\0"))


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("network/model.safetensors", zero_the_tail),
        ("graph/HCLG.fst", zero_the_tail),
        ("lang/words.txt", lambda path: path.write_text("")),
        ("graph/phones/word_boundary.int", lambda path: path.unlink()),
    ],
)
def test_a_damaged_folder_is_refused(work, model, tmp_path, name, damage):
    copy = shutil.copytree(model, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    damage(copy / name)
    for command, *rest in [(asrtrain.transcribe,), (asrtrain.force_align, tmp_path / "out")]:
        with pytest.raises(UserError, match=f"is damaged.*{name}"):
            audio = shutil.copy(work.held_out[0].path, tmp_path / "a.wav")
            (tmp_path / "a.txt").write_text("MOON")
            command(copy, audio, *rest)


def test_a_folder_may_lose_its_lm_or_get_a_new_graph(work, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    said = work.held_out[0]
    (tmp_path / "text").write_text(" ".join(said.words))
    asrtrain.train_lm(tmp_path / "text", tmp_path / "lm.arpa")
    asrtrain.make_graph(
        work.folder / "lang", tmp_path / "lm.arpa", copy / "network", copy / "graph"
    )
    (copy / "lm.arpa.gz").unlink()
    shutil.rmtree(copy / "lang")
    assert asrtrain.Recogniser(copy).transcribe(said.path).text.split() == said.words


def test_a_gzipped_lm_of_any_name_is_gzipped_once(work, tmp_path):
    _, graph, lang, arpa, train = export_arguments(work)
    (tmp_path / "lm").write_bytes(gzip.compress(arpa.read_bytes()))
    asrtrain.export_model(work.folder / "mono", graph, lang, tmp_path / "lm", train, tmp_path / "m")
    assert gzip.decompress((tmp_path / "m/lm.arpa.gz").read_bytes()) == arpa.read_bytes()


def test_init_gives_its_shape_to_the_options_that_are_left_out(work, model, tmp_path):
    def shape(name, **options):
        train, ali = work.folder / "train", work.folder / "mono"
        asrtrain.train_dnn(train, None, ali, tmp_path / name, init=model, **ONE_EPOCH, **options)
        network = NetworkModel.load(tmp_path / name).spec.network
        return network.network, network.layers, network.width

    assert shape("inherited") == ("tdnn", 2, 96)
    assert shape("deeper", layers=6) == ("tdnn", 6, 96)


def test_init_keeps_the_output_layer_only_for_the_same_tree(work, model, tmp_path):
    def output_layer(ali):
        values = {"init": model, "network": "tdnn", "layers": 2, "width": 96}
        options = with_values(FrameOptions(), values)
        return frame_task([work.folder / "train"], None, str(ali), options).model.output_layer()

    other = shutil.copytree(work.folder / "mono", tmp_path / "other")
    (other / "phones.txt").write_text((other / "phones.txt").read_text().replace("А", "Z"))
    stored = NetworkModel.load(model / "network").output_layer()
    assert torch.equal(output_layer(work.folder / "mono").weight, stored.weight)
    assert not torch.equal(output_layer(other).weight, stored.weight)
    (other / "phones.txt").unlink()  # as in Kaldi's older alignment dirs
    assert torch.equal(output_layer(other).weight, stored.weight)
    shutil.copy(work.folder / "mono/phones.txt", other)
    (other / "tree").write_bytes((other / "tree").read_bytes() + b" ")
    assert not torch.equal(output_layer(other).weight, stored.weight)


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda graph: zero_the_tail(graph / "HCLG.fst")])
def test_a_folders_network_builds_a_lost_graph_again(work, model, tmp_path, damage):
    copy = shutil.copytree(model, tmp_path / "copy")
    damage(copy / "graph")
    asrtrain.make_graph(*export_arguments(work)[2:4], copy / "network", copy / "graph")
    assert (copy / "graph/HCLG.fst").read_bytes() == (model / "graph/HCLG.fst").read_bytes()
    said = work.held_out[0]
    assert asrtrain.Recogniser(copy).transcribe(said.path).text.split() == said.words


def test_nothing_is_trained_or_aligned_into_a_model_folder(work, model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    train, lang, mono = (work.folder / name for name in ("train", "lang", "mono"))
    with pytest.raises(UserError, match=r"holds model\.json"):
        asrtrain.train_dnn(train, None, mono, copy, **ONE_EPOCH)
    with pytest.raises(UserError, match=r"holds model\.json"):
        asrtrain.train_mono(train, lang, copy)
