"""decode, tune-weights and nbest, on scores that spell out known words at known times."""

import gzip
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from asrtrain.base.errors import UserError
from asrtrain.features.feature_type import FeatureType
from asrtrain.features.options import PipelineOptions
from asrtrain.features.pipeline import InputPipeline
from asrtrain.hmm.topology import Topology
from asrtrain.hmm.transitions import TransitionModel
from asrtrain.hmm.tree import Tree
from asrtrain.lang.lang_dir import LangDir
from asrtrain.model.scorer import SCORERS, Scorer, ScorerSpec
from asrtrain.steps.decode import decode
from asrtrain.steps.make_graph import make_graph
from asrtrain.steps.nbest import nbest
from asrtrain.steps.prepare_lang import prepare_lang
from asrtrain.steps.tune_weights import tune_weights
from asrtrain.tables.codecs import MATRIX
from asrtrain.tables.writing import TableWriter
from tests.lang.builders import arpa_text, write

LEXICON = {"TO": "t o", "CAT": "k a t", "COT": "k o t"}
FRAMES_PER_STATE = 2
# The utterances' order is not the recording's. The last one has no features.
SEGMENTS = "s-1 r 5.0 6.0\ns-2 r 1.5 2.5\ns-3 r 8 9\n"
TEXT = "s-1 CAT TO\ns-2 COT\ns-3\n"
TIMES = ["r 1 1.50 0.18 COT", "r 1 5.10 0.18 CAT", "r 1 5.38 0.12 TO"]


class System:
    def __init__(self, path):
        lexicon = write(path / "lexicon", "".join(f"{w} {p}\n" for w, p in LEXICON.items()))
        prepare_lang(write(path / "corpus", " ".join(LEXICON)), path / "lang", lexicon=lexicon)
        self.lang, topology = LangDir.load(path / "lang"), Topology.read(path / "lang/topo")
        self.tree = Tree.monophone(self.lang.phone_sets, topology)
        self.graph, self.model, self.data = path / "graph", path / "model", path / "data"
        self.out = path / "déc ode"
        self.tree.write(self.model / "tree")
        TransitionModel.from_tree(topology, self.tree).write(self.model / "final.mdl")
        log_probs = {"<s>": -99, "</s>": -0.5, "TO": -1, "CAT": -2, "COT": -1}
        arpa = write(path / "lm", arpa_text({(w,): (p, 0) for w, p in log_probs.items()}))
        make_graph(path / "lang", arpa, self.model, self.graph)
        write(self.data / "segments", SEGMENTS)
        write(self.data / "text", TEXT)
        write(self.data / "utt2spk", "s-1 s\ns-2 s\ns-3 s\n")
        self.set_scores({"s-1": self.say("- k a t - t o"), "s-2": self.say("k o t -")})

    def say(self, phones):
        pdfs = []
        for phone in phones.split():
            is_pause = phone == "-"
            number = (
                self.lang.optional_silence if is_pause else self.lang.phones.id_of(phone + "_S")
            )
            pdfs += [self.tree.pdf([number], state) for state in range(5 if is_pause else 3)]
        return np.repeat(np.eye(self.tree.num_pdfs)[pdfs] * 200 - 200, FRAMES_PER_STATE, axis=0)

    def set_scores(self, scores):
        with TableWriter(f"ark,scp:{self.data}/ark,{self.data}/feats.scp", MATRIX) as table:
            for key, matrix in scores.items():
                table.write(key, matrix)

    def decode(self, **options):
        decode(self.graph, self.model, self.data, self.out, **options)
        return self.read("text")

    def read(self, name):
        return (self.out / name).read_text()

    def times(self):
        return [line.rsplit(" ", 1)[0] for line in self.read("ctm").splitlines()]

    def make_the_vowel_doubtful(self):
        """CAT is 18 better to the ear and 2.3 worse to the LM: right below an LM weight of 7.8."""
        doubtful = np.maximum(self.say("k a t"), self.say("k o t") - 3)
        self.set_scores({"s-1": doubtful, "s-2": doubtful})
        write(self.data / "text", "s-1 CAT\ns-2 CAT\ns-3 TO\n")


class FeaturesAsScores(Scorer):
    def __init__(self, path, device):
        self.num_outputs = Tree.read(path / "tree").num_pdfs

    def scores(self, inputs, softmax=True):
        return inputs[:, : self.num_outputs]

    @staticmethod
    def spec(path):
        features = FeatureType(Tree.read(path / "tree").num_pdfs)
        return ScorerSpec(InputPipeline(features, PipelineOptions(cmvn="none")))


@pytest.fixture
def system(tmp_path, monkeypatch):
    """A kind of scorer of its own, whose features are the log-likelihoods."""
    kind = f"{__name__}:FeaturesAsScores"
    monkeypatch.setitem(SCORERS, "tree", (f"{kind}.spec", kind))
    return System(tmp_path)


def test_text_has_every_utterance_and_ctm_is_in_recording_time(system, caplog):
    assert system.decode() == TEXT
    assert system.read("ctm").splitlines() == [f"{line} 1.000" for line in TIMES]
    assert "text is empty" in caplog.text and "s-3" in caplog.text


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sctk")
def test_sclite_scores_the_ctm(system, tmp_path):
    write(system.data / "reco2file_and_channel", "r call A\n")
    system.decode()
    stm = write(tmp_path / "stm", "call A s 1.5 2.5 COT\ncall A s 5 6 CAT CAT\n")
    ctm = shutil.copy(system.out / "ctm", tmp_path)
    command = ["sctk", "sclite", "-r", stm, "stm", "-h", ctm, "ctm", "-o", "rsum", "stdout"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (total,) = (line for line in report.splitlines() if "| Sum" in line)
    assert total.replace("|", " ").split()[1:7] == ["2", "3", "2", "1", "0", "0"]


def test_results_do_not_depend_on_the_jobs_or_the_source_of_scores(system):
    results = []
    for options in [{"nj": 2}, {"nj": 1}, {"log_likelihoods": f"ark:cat {system.data}/ark |"}]:
        (system.out / "text").unlink(missing_ok=True)
        text, archives = system.decode(**options), sorted(system.out.glob("lat.*.gz"))
        assert len(archives) == int(system.read("num_jobs")) == options.get("nj", 1)
        lattices = b"".join(gzip.decompress(each.read_bytes()) for each in archives)
        results.append((text, system.read("ctm"), lattices))
    assert results[0] == results[1] == results[2]


def test_an_unfinished_word_gives_a_partial_result(system, caplog):
    system.set_scores({"s-1": system.say("t o k a")})
    assert system.decode(beam=5).startswith("s-1 TO")
    assert system.times()[0] == "r 1 5.00 0.12 TO"
    assert len(system.times()) == len(system.read("text").split()) - 3
    assert "partial" in caplog.text


def test_word_positions_come_from_phone_names_or_there_is_no_ctm(system, caplog):
    (system.graph / "phones/word_boundary.int").unlink()
    system.decode()
    assert system.times() == TIMES
    (system.graph / "phones.txt").unlink()
    assert system.decode() == TEXT
    assert not (system.out / "ctm").exists() and "no ctm" in caplog.text


def test_a_graph_from_another_tree_is_refused(system):
    topology = Topology.read(system.lang.path / "topo")
    Tree.monophone(system.lang.phone_sets[::-1], topology).write(system.model / "tree")
    with pytest.raises(UserError, match="another tree"):
        system.decode()


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (lambda good: {"s-1": good[:, 1:]}, "s-1: there are .*final.mdl has"),
        (lambda good: {"s-1": good * np.nan}, "s-1: .*NaN"),
        (lambda good: {"other": good}, "no frames for any utterance"),
    ],
)
def test_bad_scores_are_refused(system, scores, message):
    system.set_scores(scores(system.say("t o")))
    with pytest.raises(UserError, match=message):
        system.decode(log_likelihoods=f"ark:{system.data}/ark")
    assert not (system.out / "text").exists()


def test_results_never_replace_inputs(system):
    system.decode()
    for out in system.data, system.graph, system.model:
        with pytest.raises(UserError, match="has another use"):
            decode(system.graph, system.model, system.data, out)
    with pytest.raises(UserError, match="has another use"):
        nbest(system.out, system.out)
    assert (system.data / "text").read_text() == system.read("text") == TEXT


def test_a_graph_is_not_written_among_other_files(system, tmp_path):
    other_lang = shutil.copytree(system.lang.path, tmp_path / "lang_test")
    system.decode()
    for graph in system.lang.path, other_lang, system.model, system.data, system.out:
        with pytest.raises(UserError, match="has another use"):
            make_graph(system.lang.path, tmp_path / "lm", system.model, graph)


def test_an_unusable_rspecifier_leaves_the_earlier_results(system):
    system.decode()
    with pytest.raises(UserError, match="does not name a table"):
        system.decode(log_likelihoods=system.data / "ark")
    with pytest.raises(UserError, match="cannot read standard input"):
        system.decode(log_likelihoods="ark:-", cmd="run.pl")
    assert system.read("text") == TEXT


def test_the_graph_and_model_may_be_named_by_their_files(system):
    decode(system.graph / "HCLG.fst", system.model / "final.mdl", system.data, system.out)
    assert system.read("text") == TEXT


def test_tuning_takes_references_as_score_does(system):
    system.make_the_vowel_doubtful()
    system.decode()
    forms = system.data / "text", system.data, f"ark:cat {system.data}/text |"
    assert {tune_weights(system.out, ref).partition(" --")[0] for ref in forms} == {
        "%WER 33.33 [ 1 / 3, 0 ins, 1 del, 0 sub ]"
    }


def test_tuned_weights_mend_errors_and_leave_the_decoding_current(system, caplog):
    system.make_the_vowel_doubtful()
    assert system.decode() == "s-1 COT\ns-2 COT\ns-3\n"
    tuned = tune_weights(system.out, system.data / "text")
    assert str(tuned).startswith("%WER 33.33 [ 1 / 3, 0 ins, 1 del, 0 sub ] --lm-weight=6 ")
    assert system.read("text_tuned") == "s-1 CAT\ns-2 CAT\ns-3\n"
    caplog.set_level("INFO", "asrtrain")
    system.decode()
    assert "up to date" in caplog.text and "edge" not in caplog.text
    assert system.decode(config=system.out / "weights.conf") == system.read("text_tuned")
    tune_weights(system.out, system.data / "text", lm_weights="7,8")
    assert "wider --lm-weights" in caplog.text


def test_tuning_on_other_utterances_text_is_refused(system, tmp_path):
    system.decode()
    with pytest.raises(UserError, match="no words for any lattice"):
        tune_weights(system.out, write(tmp_path / "other", "t-1 CAT\n"))


def test_nbest_ranks_by_the_weights_of_the_decoding(system, tmp_path):
    def column(name):
        return [line.split()[1] for line in (tmp_path / "nbest" / name).read_text().splitlines()]

    system.make_the_vowel_doubtful()
    system.decode(lm_weight=5)
    nbest(system.out, tmp_path / "nbest")
    assert (tmp_path / "nbest/text").read_text() == "s-1-1 CAT\ns-1-2 COT\ns-2-1 CAT\ns-2-2 COT\n"
    assert list(map(float, column("ac_cost"))) == [0, 18, 0, 18]
    assert float(column("lm_cost")[0]) - float(column("lm_cost")[1]) == pytest.approx(2.303, 1e-3)
    nbest(system.out, tmp_path / "nbest", n=1, lm_weight=10)
    assert column("text") == ["COT", "COT"]


def test_a_changed_stream_is_decoded_again(system, monkeypatch):
    pipeline = replace(FeaturesAsScores.spec(system.model).pipeline, streams={"ivector": 1})
    monkeypatch.setattr(FeaturesAsScores, "spec", lambda path: ScorerSpec(pipeline))

    def record_after_decoding_with(value):
        with TableWriter(f"ark,scp:{system.data}/iv,{system.data}/ivector.scp", MATRIX) as table:
            table.write("s", np.full((1, 1), value))
        system.decode()
        return system.read(".decode.json")

    assert record_after_decoding_with(1.0) != record_after_decoding_with(2.0)
