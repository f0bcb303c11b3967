import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.decoder.aligner import AlignmentOptions
from asrtrain.decoder.viterbi import through_matrix
from asrtrain.features.feature_set import FeatureSet
from asrtrain.gmm.alignment_jobs import AlignmentReport
from asrtrain.hmm.alignment_dir import AlignmentDir
from asrtrain.hmm.transitions import phone_segments
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.model.model import Model
from asrtrain.steps.ali_to_pdf import ali_to_pdf
from asrtrain.steps.align import align
from asrtrain.steps.train_gmm import train_mono, train_tri
from asrtrain.steps.train_network import train_dnn
from asrtrain.tables.codecs import INT_VECTOR, MATRIX, VECTOR
from asrtrain.tables.reading import read_archive, read_table
from asrtrain.tables.writing import writing_archive
from tests.conftest import ROOT
from tests.gmm import toy_speech
from tests.tables.samples import write

RUN_PL = ROOT / "utils/run.pl"
MONO, TRI = {"num_passes": 8}, {"num_passes": 6, "num_leaves": 60}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    root = tmp_path_factory.mktemp("toy")
    made = toy_speech.utterances(90)
    data = toy_speech.write_data(root / "data", made)
    lang = toy_speech.write_lang(data, root / "lang")
    train_mono(data, lang, root / "mono", nj=1, **MONO)
    train_tri(data, lang, root / "mono", root / "tri", nj=1, **TRI)
    return SimpleNamespace(made=made, data=data, lang=lang, mono=root / "mono", tri=root / "tri")


def frame_accuracy(ali, lang, made):
    alignments, lang, hits = AlignmentDir(ali), LangDir.load(lang), []
    for key, ids in alignments.transition_ids():
        phones = alignments.transitions.phone_of[ids].tolist()
        heard = ["-" if p in lang.silence_phones else lang.phones.symbol_of(p)[0] for p in phones]
        hits += [a == b for a, b in zip(heard, made[key][2], strict=True)]
    return np.mean(hits)


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def test_alignments_find_the_true_phones(toy):
    assert frame_accuracy(toy.mono, toy.lang, toy.made) > 0.9
    assert frame_accuracy(toy.tri, toy.lang, toy.made) > 0.9


@pytest.mark.parametrize(("lead", "digital"), [(600, 0), (150, 100)])
def test_flat_start_survives_long_and_digital_silence(toy, tmp_path, lead, digital):
    made = toy_speech.utterances(45, lead=lead, digital=digital)
    train_mono(toy_speech.write_data(tmp_path / "data", made), toy.lang, tmp_path / "mono", **MONO)
    assert not read_report(tmp_path / "mono").failures
    assert frame_accuracy(tmp_path / "mono", toy.lang, made) > 0.95


def test_the_tree_learns_that_a_phone_starts_like_its_left_neighbour(toy):
    tree, phones = Tree.read(toy.tri / "tree"), LangDir.load(toy.lang).phones
    a, b, c, d = map(phones.id_of, ["A_I", "B_B", "C_B", "D_E"])
    assert Tree.read(toy.mono / "tree").num_pdfs < tree.num_pdfs <= TRI["num_leaves"]
    assert tree.pdf([b, a, d], 0) != tree.pdf([c, a, d], 0)


def test_the_number_of_jobs_changes_no_byte(toy, tmp_path):
    train_mono(toy.data, toy.lang, tmp_path / "mönö exp", nj=3, **MONO)
    train_tri(toy.data, toy.lang, toy.mono, tmp_path / "tri", nj=3, **TRI)
    assert contents(tmp_path / "mönö exp") == contents(toy.mono)
    assert contents(tmp_path / "tri") == contents(toy.tri)


@pytest.mark.slow
def test_a_runner_changes_no_byte(toy, tmp_path):
    for name, cmd in (("threads", ""), ("runner", str(RUN_PL))):
        train_tri(toy.data, toy.lang, toy.mono, tmp_path / name, num_passes=1, nj=1, cmd=cmd)
        align(toy.lang, toy.tri, toy.data, tmp_path / f"{name}_ali", nj=2, cmd=cmd)
    assert contents(tmp_path / "threads") == contents(tmp_path / "runner")
    assert contents(tmp_path / "threads_ali") == contents(tmp_path / "runner_ali")


def test_a_rerun_skips_and_a_stale_model_is_kept(toy, tmp_path):
    exp = shutil.copytree(toy.mono, tmp_path / "mono")
    written = (exp / "final.mdl").stat().st_mtime_ns
    train_mono(toy.data, toy.lang, exp, **MONO)
    assert (exp / "final.mdl").stat().st_mtime_ns == written
    train_mono(toy.data, toy.lang, exp, num_passes=2, sample_hours=0.01)
    assert contents(tmp_path / "mono.stale.1") == contents(toy.mono)
    assert list(read_report(exp).fits) == list(toy.made)


def test_awkward_utterances_are_aligned_or_listed(toy, tmp_path):
    made, random = toy_speech.utterances(30, seed=1), np.random.default_rng(1)
    frames, letters = toy_speech.say(["BAD", "CAB"], random)
    made["s2-empty"] = [], *toy_speech.say([], random)
    made["s2-frameless"] = ["AB"], frames[:0], ""
    made["s2-short"] = ["DECA", "DECA"], frames[:20], letters[:20]
    made["s2-unknown"] = ["BAD", "XYLOPHONE"], frames, letters
    made["s2-untold"] = None, frames, letters
    made["s2-wrong"] = ["E", "ACE"], frames, letters
    data = toy_speech.write_data(tmp_path / "data", made)
    align(toy.lang, toy.tri, [toy.data, data], tmp_path / "ali")
    train_mono(data, toy.lang, tmp_path / "mono", num_passes=2)
    train_tri(data, toy.lang, tmp_path / "ali", tmp_path / "tri", num_passes=2)
    for name in ("ali", "mono", "tri"):
        failed = (tmp_path / name / "failed.txt").read_text().splitlines()
        assert [line.split()[0] for line in failed] == ["s2-frameless", "s2-short", "s2-untold"]
        assert failed[1] == "s2-short too short: it has 20 frames and its transcript needs 24"
    fits = read_report(tmp_path / "ali").fits
    assert [key for key, _ in AlignmentDir(tmp_path / "ali").pdfs()] == sorted(fits)
    assert "s2-wrong" in sorted(fits, key=lambda key: fits[key].loglike_gap)[-2:]
    with pytest.raises(UserError, match=r"3 of 36 utterances.*failed\.txt"):
        align(toy.lang, toy.tri, data, tmp_path / "ali", max_failed=0.05)
    with pytest.raises(UserError, match="lacks num_jobs"):
        AlignmentDir(tmp_path / "ali")


def test_mistakes_are_named_and_lose_nothing(toy, tmp_path):
    before = contents(toy.tri), contents(toy.lang)
    other_lang = toy_speech.write_lang(toy.data, tmp_path / "lang", extra="")
    narrow = {key: (words, frames[:, :4], "") for key, (words, frames, _) in toy.made.items()}
    short = {key: (words, frames[:2], "") for key, (words, frames, _) in toy.made.items()}
    narrow = toy_speech.write_data(tmp_path / "narrow", narrow)
    short = toy_speech.write_data(tmp_path / "short", short)
    out, network, nnet1 = tmp_path / "out", tmp_path / "network", tmp_path / "nnet1"
    for exp, weights in (network, "model.safetensors"), (nnet1, "final.nnet"):
        exp.mkdir()
        (exp / weights).touch()
        for name in "final.mdl", "tree":
            (exp / name).write_bytes((toy.tri / name).read_bytes())
    for message, call in {
        "is an input": lambda: align(toy.lang, toy.tri, toy.data, toy.tri),
        "holds L.fst": lambda: align(toy.lang, toy.tri, toy.data, toy.lang),
        "holds model.safetensors": lambda: align(toy.lang, toy.tri, toy.data, network),
        "import-nnet1": lambda: align(toy.lang, nnet1, toy.data, out),
        "different phones": lambda: align(other_lang, toy.tri, toy.data, out),
        "is in both": lambda: align(toy.lang, toy.tri, [toy.data, toy.data], out),
        "4 dimensions.*takes 8": lambda: align(toy.lang, toy.tri, narrow, out),
        "has no final.mdl": lambda: align(toy.lang, tmp_path, toy.data, out),
        "90 of 90 utterances": lambda: train_mono(short, toy.lang, out),
        "have 2 frames": lambda: train_tri(short, toy.lang, toy.mono, out),
        "tri is an input": lambda: train_tri(toy.data, toy.lang, toy.tri, toy.tri),
    }.items():
        with pytest.raises(UserError, match=message):
            call()
    assert (contents(toy.tri), contents(toy.lang)) == before


def test_a_network_aligns_again_when_a_stream_has_changed(toy, tmp_path):
    data = toy_speech.write_data(tmp_path / "data", toy.made)

    def write_stream(value):
        write(f"ark,scp:{data}/hint.ark,{data}/hint.scp", VECTOR, dict.fromkeys(toy.made, (value,)))

    def fits():
        align(toy.lang, tmp_path / "dnn", data, tmp_path / "ali")
        return (tmp_path / "ali/fit.json").read_text()

    write_stream(0.0)
    tiny = {"network": "mlp", "layers": 1, "width": 8, "max_epochs": 1}
    train_dnn(data, None, toy.mono, tmp_path / "dnn", stream=f"hint=scp:{data}/hint.scp", **tiny)
    before = fits()
    write_stream(9.0)
    assert fits() != before


def aligner_and_model(toy):
    model, lang = Model.load(toy.tri), LangDir.load(toy.lang)
    aligner = model.units.aligner(lang, AlignmentOptions(), 0.01)
    return (
        lambda words, scores: aligner.align(words, through_matrix(scores), len(scores)),
        model,
        lang,
    )


def read_report(directory):
    report = AlignmentReport()
    report.add(json.loads((directory / "fit.json").read_text()))
    return report


@pytest.mark.slow
def test_ten_minutes_align_with_the_time_of_each_word(toy, tmp_path):
    random = np.random.default_rng(2)
    words = list(random.choice(toy_speech.WORDS, 2000))
    frames, letters = toy_speech.say(words, random)
    data = toy_speech.write_data(tmp_path / "data", {"s0-long": (words, frames, letters)})
    aligner, model, lang = aligner_and_model(toy)
    found = aligner(
        lang.word_ids(words), model.search_scores(model.inputs(FeatureSet(data), "s0-long"))
    )
    assert len(frames) > 60_000
    middles = [letters[start + 3 : start + length - 3] for start, length in found.words]
    heard = [re.sub(r"(.)\1+", r"\1", middle) for middle in middles]
    assert np.mean([a == b for a, b in zip(heard, words, strict=True)]) > 0.9


def test_kaldi_reads_the_model_and_aligns_alike(toy, tmp_path, kaldi):
    align(toy.lang, toy.tri, toy.data, tmp_path / "ali")
    aligner, model, lang = aligner_and_model(toy)
    features, ours = FeatureSet(toy.data), dict(AlignmentDir(tmp_path / "ali").transition_ids())
    with writing_archive(tmp_path / "feats", MATRIX) as writer:
        for key in features.keys:
            writer.write(key, model.inputs(features, key))
    with writing_archive(tmp_path / "words", INT_VECTOR) as writer:
        for key in features.keys:
            writer.write(key, np.array(lang.word_ids(toy.made[key][0]), np.int32))
    ali_to_pdf(tmp_path / "ali", f"ark:{tmp_path}/pdfs")
    kaldi(
        "gmm-compute-likes ali/final.mdl ark:feats ark:likes && ali-to-post ark:pdfs ark:post && "
        f"gmm-align --beam=100 --self-loop-scale=0.1 --acoustic-scale=0.1 ali/tree ali/final.mdl "
        f"{toy.lang}/L.fst ark:feats ark:words ark:theirs && zcat ali/ali.*.gz > ours && "
        "gmm-acc-stats-ali ali/final.mdl ark:feats ark:ours acc && gmm-est ali/final.mdl acc next",
        cwd=tmp_path,
    )
    for key, likes in read_archive(tmp_path / "likes", MATRIX):
        np.testing.assert_allclose(
            model.search_scores(model.inputs(features, key)), likes, 1e-4, 1e-2
        )
        theirs = aligner(lang.word_ids(toy.made[key][0]), likes).labels
        assert np.array_equal(ours[key], theirs)
    theirs = dict(read_table(f"ark:{tmp_path}/theirs", INT_VECTOR))
    assert ours.keys() == theirs.keys() != set()
    assert all(np.array_equal(ids, theirs[key]) for key, ids in ours.items())
    lines = kaldi("ali-to-phones --write-lengths ali/final.mdl ark:ours ark,t:-", cwd=tmp_path)
    for line, (key, ids) in zip(lines.splitlines(), ours.items(), strict=True):
        segments = phone_segments(model.units.transitions, ids)
        assert line.strip() == f"{key} " + " ; ".join(f"{p} {n}" for p, _, n in segments)


def random_lexicon_fst(lang, layout):
    """The text of an L in each of the layouts that Kaldi's prepare_lang.sh makes."""
    random, silence = np.random.default_rng(0), lang.optional_silence
    arcs, finals, loops, ends = {
        "no silence": ([], [0], [0], [(0, 0)]),
        "one silence probability": (
            [(0, 1, 0, 0), (0, 2, 0, 0), (2, 1, silence, 0)], [1], [1], [(1, 0), (2, 0)]
        ),
        "silprobs": ([(0, 1, 0, 0), (0, 2, silence, 0)], [1, 2], [1, 2], [(1, 0), (2, silence)]),
    }[layout]  # fmt: skip
    state = 2
    for word, ways in lang.pronunciations.items():
        for _, (first, *rest) in ways:
            state += 1
            arcs += [(loop, state, first, word) for loop in loops]
            for phone in rest:
                arcs.append((state, state := state + 1, phone, 0))
            arcs += [(state, end, phone, 0) for end, phone in ends]
    lines = [*sorted(arcs), *((final,) for final in finals)]
    return "".join(" ".join(map(str, [*line, 100 * random.random()])) + "\n" for line in lines)


@pytest.mark.parametrize("layout", ["no silence", "one silence probability", "silprobs"])
def test_the_probabilities_in_kaldis_lang_dir_count_as_in_kaldi(toy, tmp_path, kaldi, layout):
    lang = shutil.copytree(toy.lang, tmp_path / "lang")
    (lang / "lang.json").unlink()
    table = lang / "phones/align_lexicon.int"
    rows = [line.split() for line in table.read_text().splitlines()]
    with table.open("a") as stream:  # each long word can also be said without its second phone
        stream.writelines(" ".join(row[:3] + row[4:]) + "\n" for row in rows if len(row) > 4)
    (tmp_path / "L.txt").write_text(random_lexicon_fst(LangDir.load(lang), layout))
    kaldi("fstcompile L.txt | fstarcsort --sort_type=olabel >lang/L.fst", cwd=tmp_path)

    lang, model, features = LangDir.load(lang), Model.load(toy.tri), FeatureSet(toy.data)
    aligner, ours = model.units.aligner(lang, AlignmentOptions(beam=1e4), 0.01), {}
    with (
        writing_archive(tmp_path / "likes", MATRIX) as likes,
        writing_archive(tmp_path / "words", INT_VECTOR) as transcripts,
    ):
        for key in features.keys[:20]:
            words = lang.word_ids(toy.made[key][0])
            scores = model.search_scores(model.inputs(features, key))
            likes.write(key, scores)
            transcripts.write(key, np.array(words, np.int32))
            ours[key] = aligner.align(words, through_matrix(scores), len(scores)).labels.tolist()
    kaldi(
        "align-mapped --beam=1e4 --self-loop-scale=0.1 --acoustic-scale=0.1 "
        f"{toy.tri}/tree {toy.tri}/final.mdl lang/L.fst ark:likes ark:words ark:theirs",
        cwd=tmp_path,
    )
    assert ours == {k: ids.tolist() for k, ids in read_archive(tmp_path / "theirs", INT_VECTOR)}


@pytest.mark.slow
def test_a_network_aligns_too(toy, tmp_path):
    train_dnn([toy.data], None, str(toy.tri), tmp_path / "dnn", max_epochs=4)
    align(toy.lang, tmp_path / "dnn", toy.data, tmp_path / "ali", nj=2)
    assert list(read_report(tmp_path / "ali").fits) == list(toy.made)
    assert frame_accuracy(tmp_path / "ali", toy.lang, toy.made) > 0.8


def test_annealing_finds_the_true_phones(toy, tmp_path):
    train_mono(toy.data, toy.lang, tmp_path / "mono", annealing=True, nj=1, **MONO)
    assert frame_accuracy(tmp_path / "mono", toy.lang, toy.made) > 0.99
