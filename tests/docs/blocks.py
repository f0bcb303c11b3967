"""The code blocks of the README and the docs, and which of them are not run."""

import re
import textwrap
from typing import NamedTuple

from tests.conftest import ROOT

PAGES = {path.stem: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

OUTPUT = "output, which varies"
NOTATION = "a sample or a notation, not a command"
OWN_RECIPE = "tests/recipes/test_whole_recipes.py runs it"
KALDI_PAGE = "tests/docs/test_kaldi_page.py runs it, on Kaldi's own files"
CORPUS = "needs a real corpus"
BENCHMARK = "a benchmark, which needs a real corpus"

# Each block is named by its page and its first characters.
NOT_RUN = {
    ("README", "recipes/demo/run.sh"): ".ci/run runs the demo and the tests",
    ("README", "On synthetic speech"): OUTPUT,
    ("architecture", "audio + text"): NOTATION,
    ("choosing", "recipes/custom/run.sh"): OWN_RECIPE,
    ("clusters", "CMD JOB="): NOTATION,
    ("clusters", "recipes/custom/run.sh"): "needs a cluster with GPUs",
    ("data", "path;speaker"): NOTATION,
    ("data", "zoe-talk"): NOTATION,
    ("decoding", "asrtrain decode --log-likelihoods"): "its rspecifier is only a sketch",
    ("kaldi", "asrtrain train-dnn"): KALDI_PAGE,
    ("kaldi", "apply-cmvn"): KALDI_PAGE,
    ("kaldi", "asrtrain decode"): KALDI_PAGE,
    ("live", "arecord"): "needs a microphone",
    ("pronunciations", "# A digraph"): NOTATION,
    ("recipes", "%WER"): NOTATION,
    ("recipes", "#!/usr/bin/env bash"): OWN_RECIPE,
    ("recipes", "recipes/custom/run.sh --init"): OWN_RECIPE,
    ("recipes", "recipes/custom/run.sh --align-only"): "tests/recipes/test_align_only.py runs it",
    ("recipes", "with_nbest="): OWN_RECIPE,
    ("recipes", "if stage 13"): OWN_RECIPE,
    ("results", "recipes/custom/run.sh --corpus train --test test --lexicon lexicon"): CORPUS,
    ("results", "recipes/custom/run.sh --corpus train --test test --lexicon training"): CORPUS,
    ("results", "recipes/custom/run.sh --corpus train.csv"): CORPUS,
    ("results", "benchmarks/kaldi_recipe.sh"): BENCHMARK,
    ("results", "python -m benchmarks.speed --an4 AN4 --recipe"): BENCHMARK,
    ("results", "python -m benchmarks.speed --an4 AN4 scaling"): BENCHMARK,
    ("results", "python -m benchmarks.transcription"): BENCHMARK,
    ("results", "python -m benchmarks.speed --an4 AN4 --release"): BENCHMARK,
    ("results", "python -m benchmarks.speed --recipe"): BENCHMARK,
    ("results", "python benchmarks/aligners.py"): BENCHMARK,
    ("results", "python benchmarks/loose_transcripts.py"): BENCHMARK,
    ("results", "python benchmarks/rooms.py"): BENCHMARK,
    ("results", "python benchmarks/whisper_as_is.py"): BENCHMARK,
    ("results", "python benchmarks/large_vocabulary.py"): BENCHMARK,
    ("results", "python benchmarks/streaming.py"): BENCHMARK,
    ("results", "python benchmarks/g2p.py"): BENCHMARK,
    ("results", "python benchmarks/word_boundaries.py"): BENCHMARK,
    ("transcribing", "pip install av"): ".ci/run runs it, in a new environment",
    ("tutorial", "~/asrtrain/recipes/custom/run.sh --init"): OWN_RECIPE,
}

_FENCED = r"^ *```(?P<language>\w*)\n(?P<fenced>(?:.*\n)*?) *```$"
_INDENTED = r"(?<=\n\n)(?P<indented>(?:    .*\n|\n(?=    ))+)"


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def is_named_by(self, page, start):
        return self.page == page and self.text.startswith(start)

    @property
    def runs(self):
        return not any(self.is_named_by(*name) for name in NOT_RUN)


def blocks_of(page):
    """Fenced and indented blocks, apart from those marked as plain text."""
    source = PAGES[page].read_text()
    return [
        Block(
            page,
            source.count("\n", 0, found.start()) + 1,
            found["language"] or "sh",
            textwrap.dedent(found["fenced"] or found["indented"]),
        )
        for found in re.finditer(f"{_FENCED}|{_INDENTED}", source, re.MULTILINE)
        if found["language"] != "text"
    ]
