"""Each page's examples, run in order in one shell, as a reader would."""

import os
import re
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.docs.blocks import NOT_RUN, PAGES, blocks_of
from tests.features.tiny_encoders import publish
from tests.nnet.tiny_lm import publish_lm

HERE = Path(__file__).parent

# `have` copies from the folder that make_stock.sh filled, and `checkout` from this repository.
PRELUDE = """set -e
have() { tar -C "$STOCK" -cf - "$@" | tar -xf -; }
checkout() { tar -C ~/asrtrain --exclude work -cf - "$@" | tar -xf -; }
"""

# What a page's reader starts with. Its outputs are left out, or its commands would skip their work.
BEFORE = {
    "README": """have data exp/tri_ali; mv exp/tri_ali exp/tri3_ali
        checkout recipes conf utils; have new.mp3 recordings; mv recordings ~""",
    "alignment": "have data",
    "annotations": "have model talk.wav",
    "api": "have data exp/tri_ali",
    "chain": "have data exp/tri_ali exp/dnn",
    "clusters": "have data exp/tri_ali",
    "ctc": "have data exp/dnn",
    "data": "have recordings test.csv; mv recordings test.csv ~",
    "decoding": """have data exp/tri exp/dnn; rm -r exp/dnn/decode_*
        printf 'a one two three\\nb four\\n' >ref.txt; echo 'a one too three five' >hyp.txt""",
    "encoders": "checkout conf; have data exp/tri_ali",
    "features": """checkout conf; have data/{train,test}/{wav.scp,text,utt2spk}
        asrtrain copy-feats "scp:$STOCK/data/cv/feats.scp" ark:a.gz""",
    "language": """have data exp/tri lexicon.txt
        rm -r data/lang exp/tri/graph; echo 'Go, cat!' >news.txt; echo 'Moose, go.' >new.txt
        printf 'moose M UW S\\ngo G OW\\n' >new_lexicon.txt""",
    "live": "have model new.mp3 talk.wav; mkdir out; mv model out",
    "long-recordings": "have model recordings; mv recordings long_recordings",
    "networks": "checkout conf; have data exp/tri_ali",
    "pronunciations": """have recordings lexicon.txt; printf 'sh\\nc k\\n' >rules.txt""",
    "recipes": """checkout recipes conf utils; . utils/path.sh; touch part.{1..4}
        asrtrain init custom my-recipe; recipes/demo/run.sh --stop-stage 0
        awk '/^#!/, /^asrtrain score/' ~/asrtrain/docs/recipes.md >my-recipe/mono.sh""",
    "rescoring": "checkout conf; have data exp/dnn",
    "training": "have data exp/tri exp/dnn",
    "transcribing": """have data exp/tri exp/dnn model new.mp3 talk.wav talk.txt
        mkdir out more_recordings; mv model out; cp talk.wav more_recordings
        echo moose >names.txt""",
    "tutorial": "",
}

# Less work, where brief/asrtrain cannot see to that.
SHORTER = {
    "openai/whisper-small": '"$STOCK/whisper"',
    "openai-community/gpt2": '"$STOCK/gpt2"',
    "range(40)": "range(16)",
    "width=384)": "width=384, max_epochs=1)",
    "4 -m asrtrain train-dnn": "2 -m asrtrain train-dnn --max-epochs 1",
}


def as_shell(block):
    text = block.text
    for long, short in SHORTER.items():
        text = text.replace(long, short)
    if block.language == "console":
        command, _, shown = text.removeprefix("$ ").partition("\n")
        return f"diff <({command}) <(printf %s {shlex.quote(shown)}) >&2"
    if block.language == "python":
        if named := re.match(r"# (\S+\.py)\n", text):
            return f"printf %s {shlex.quote(text)} >{named[1]}"
        return f"python -c {shlex.quote(text)}"
    assert block.language in ("sh", "bash"), block
    return text


def run_bash(*words, cwd, **variables):
    scripts = sysconfig.get_path("scripts")
    path = [str(HERE / "brief"), scripts, os.environ["PATH"], os.environ.get("KALDI_BIN")]
    variables |= {
        "PATH": os.pathsep.join(filter(None, path)),
        "REAL_ASRTRAIN": f"{scripts}/asrtrain",
        "OMP_NUM_THREADS": "1",
        # In each new HOME, matplotlib would list the fonts again.
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }
    done = subprocess.run(
        ["bash", *words],
        cwd=cwd,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    print(done.stdout)
    # The status of a pipe hides a failure on its left.
    assert done.returncode == 0 and not re.search("ERROR|Traceback", done.stdout)
    return done.stdout


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    if not all(map(shutil.which, ["espeak-ng", "ffmpeg"])):
        pytest.skip("needs espeak-ng and ffmpeg")
    folder = tmp_path_factory.mktemp("stock")
    run_bash(HERE / "make_stock.sh", cwd=folder)
    publish("whisper", folder / "whisper")
    publish_lm(folder / "gpt2")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", BEFORE)
def test_the_examples_run(page, stock, tmp_path):
    home = tmp_path / "my home"
    (home / "my work").mkdir(parents=True)
    (home / "asrtrain").symlink_to(ROOT)
    blocks = [block for block in blocks_of(page) if block.runs]
    steps = [f"echo '>> {page}.md:{block.line}'\n{as_shell(block)}" for block in blocks]
    script = "\n".join([PRELUDE, BEFORE[page], *steps, "echo '>> done'"])
    output = run_bash("-c", script, cwd=home / "my work", HOME=str(home), STOCK=str(stock))
    assert output.endswith(">> done\n")


def test_the_lists_match_the_pages():
    blocks = [block for page in PAGES for block in blocks_of(page)]
    unprepared = [block for block in blocks if block.runs and block.page not in BEFORE]
    assert not unprepared, "Add the page to BEFORE, or the block to NOT_RUN."
    for name in NOT_RUN:
        assert sum(block.is_named_by(*name) for block in blocks) == 1, name
    for long in SHORTER:
        expected = 2 if long == "openai/whisper-small" else 1
        assert sum(long in block.text for block in blocks if block.runs) == expected, long
