"""Each release's work dir, opened by this code in another place than it was made in."""

import io
import json
import re
import shutil
import tarfile
import zlib
from pathlib import Path

import pytest
import safetensors
import safetensors.torch
import torch

import asrtrain
from tests.compatibility.stored import RELEASES, history, outcome, run
from tests.compatibility.surface import API_PAGE

PLANS = {path.stem: json.loads(path.read_text()) for path in sorted(RELEASES.glob("*.json"))}
NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")
# Two frames in a time, and far more than rounding in any other figure.
TOLERANCE = {"abs": 0.021, "rel": 1e-3}

ALWAYS_WRITTEN = (".lock", "data_dir", "pretrain/model.safetensors")


def cases(part):
    return [(release, name) for release, plan in PLANS.items() for name in plan[part]]


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for release in PLANS:
        with tarfile.open(RELEASES / f"{release}.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)  # new in 3.11.4
            archive.extractall(folder / release)
    return folder


@pytest.fixture
def plan(release, unpacked, tmp_path, monkeypatch):
    """The release's plan, with a copy of its work dir as the working directory."""
    monkeypatch.chdir(shutil.copytree(unpacked / release, tmp_path / "moved"))
    threads = torch.get_num_threads()
    yield PLANS[release]
    torch.set_num_threads(threads)


def test_this_version_is_recorded():
    assert asrtrain.__version__ in PLANS, "Run python -m tests.compatibility.record"


@pytest.mark.parametrize(("release", "name"), cases("readings"))
def test_what_was_stored_gives_what_it_gave(plan, name):
    reading = plan["readings"][name]
    found, expected = outcome(reading["run"], reading["file"]), reading["gives"]
    assert NUMBER.sub("#", found).split() == NUMBER.sub("#", expected).split()
    assert numbers(found) == pytest.approx(numbers(expected), **TOLERANCE)


def numbers(text):
    return [float(each) for each in NUMBER.findall(text)]


@pytest.mark.parametrize("release", PLANS)
def test_finished_work_is_not_done_again(plan):
    def written():
        files = (path for path in Path().rglob("*") if path.is_file())
        kept = (path for path in files if not any(map(path.match, ALWAYS_WRITTEN)))
        return {path: path.stat().st_mtime_ns for path in kept}

    before = written()
    for line in plan["current"]:
        run(line)
        assert written() == before, line


@pytest.mark.parametrize(("release", "task"), cases("stopped"))
def test_a_stopped_run_goes_on_to_the_same_end(plan, task):
    before, unbroken = history(f"stopped/{task}"), history(f"exp/{task}")
    run(plan["stopped"][task])
    after = history(f"stopped/{task}")
    assert len(before) < len(after) == len(unbroken)
    run(plan["stopped"][task])
    assert history(f"stopped/{task}") == after
    # A run that started again would not take the same times.
    assert [row["seconds"] for row in after[: len(before)]] == [row["seconds"] for row in before]
    for row, expected in zip(after, unbroken, strict=True):
        assert {"learning_rate", "train", "decision", "saved"} <= row.keys()
        assert (row["epoch"], row["samples"]) == (expected["epoch"], expected["samples"])
        assert row["valid"]["loss"] == pytest.approx(expected["valid"]["loss"], rel=0.02)


@pytest.mark.parametrize("release", PLANS)
def test_a_report_shows_stored_runs(plan):
    asrtrain.report(["exp/dnn", "exp/tri", "stopped/ctc"], output="report.html")
    assert "decode_cv" in Path("report.html").read_text("utf-8")


def read_document(path):
    """The part of a file that names its format and version."""
    if path.suffix == ".pt":
        return torch.load(io.BytesIO(path.read_bytes()[:-4]), weights_only=True)
    if path.suffix == ".safetensors":
        with safetensors.safe_open(path, "pt") as stored:
            return json.loads(stored.metadata()["asrtrain"])
    return json.loads(path.read_text())


def write_document(path, document):
    if path.suffix == ".pt":
        torch.save(document, body := io.BytesIO())
        path.write_bytes(body.getvalue() + zlib.crc32(body.getvalue()).to_bytes(4, "little"))
    elif path.suffix == ".safetensors":
        tensors = safetensors.torch.load(path.read_bytes())
        safetensors.torch.save_file(tensors, path, {"asrtrain": json.dumps(document)})
    else:
        path.write_text(json.dumps(document))


@pytest.mark.parametrize("release", [asrtrain.__version__])
def test_the_api_page_lists_each_format_with_its_version(plan):
    files = (path for kind in ("json", "pt", "safetensors") for path in Path().rglob(f"*.{kind}"))
    # A pretrained model's other files are those of transformers.
    folders = {path.parent for path in Path().rglob("config.json")}
    ours = ("encoder.json", "lm.json")
    files = (path for path in files if path.parent not in folders or path.name in ours)
    stored = {(each["format"], each["version"]) for each in map(read_document, files)}
    page = API_PAGE.read_text()
    rows = re.findall(r"^\| ([\w ]+) \| (\d+(?:, \d+)*) \|", page, re.MULTILINE)
    listed = {(f"asrtrain {kind}", int(n)) for kind, versions in rows for n in versions.split(",")}
    assert stored <= listed
    assert dict(listed).keys() - dict(stored).keys() == {"asrtrain G2P model"}  # which is an npz


@pytest.mark.parametrize("release", [asrtrain.__version__])
@pytest.mark.parametrize(
    ("files", "line"),
    [
        ("model/model.json", "transcribe model said.wav"),
        ("model/network/model.safetensors", "transcribe model said.wav"),
        ("model/graph/graph.json", "transcribe model said.wav"),
        ("ctc_model/network/ctc.json", "transcribe ctc_model said.wav"),
        ("chain_model/network/chain.json", "transcribe chain_model said.wav"),
        ("encoder/encoder.json", "make-feats encoder data/cv new"),
        ("data/lang/lang.json", "make-graph data/lang data/lm.arpa exp/tri new"),
        ("data/cv/corpus.json", "decode exp/tri/graph exp/tri data/cv new"),
        ("data/cv/feats.json", "decode exp/tri/graph exp/tri data/cv new"),
        ("exp/tri/front_end.json", "decode exp/tri/graph exp/tri data/cv new"),
        ("exp/dnn/decode_cv/decode.json", "nbest exp/dnn/decode_cv new"),
        ("exp/rnnlm/model.safetensors", "rescore exp/dnn/decode_cv data/lm.arpa exp/rnnlm new"),
        ("exp/fit/status.json", "fit exp/fit --config=conf/fit.conf"),
        ("data/lang/.prepare-lang.json", "prepare-lang data/train data/lang"),
        ("stopped/fit/checkpoints/*.pt", "fit stopped/fit --config=conf/fit.conf"),
    ],
)
def test_a_later_releases_file_is_refused(plan, files, line):
    for path in Path().glob(files):
        write_document(path, read_document(path) | {"version": 1000})
    with pytest.raises(asrtrain.UserError, match=r"version 1000.*Upgrade asrtrain"):
        run(line)


@pytest.mark.parametrize("release", PLANS)
@pytest.mark.parametrize("keep_records", [True, False])
@pytest.mark.parametrize("name", ["network/model.safetensors", "lang/words.txt"])
def test_a_damaged_model_folder_is_refused(plan, name, keep_records):
    path = Path("model", name)
    content = path.read_bytes()
    zeroed = content[: -len(content) // 10].ljust(len(content), b"\0")
    path.write_bytes(b"" if path.suffix == ".txt" else zeroed)
    if not keep_records:
        Path("model/.export-model.json").unlink()
    with pytest.raises(asrtrain.UserError, match=name):
        run("force-align model said.wav new")
