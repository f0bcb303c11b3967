"""A full disk gives a message that names the place, and a rerun makes up for it."""

import subprocess
import sys

import pytest

from tests.corpus.making import table, write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def on_small_disk(tmp_path, script):
    """Run a script in which disk/ is a real file system of 256 kB."""
    (tmp_path / "disk").mkdir()
    shell = ["unshare", "--map-root-user", "--mount", "bash", "-c"]
    mount = "mount -t tmpfs -o size=256k tmpfs disk"
    if subprocess.run([*shell, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("cannot mount a file system")
    function = 'asrtrain() { "$0" -m asrtrain "$@"; }'
    command = [*shell, f"{function}; {mount}; {script}", sys.executable]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def test_a_full_temporary_folder_drops_no_recording(tmp_path):
    write_files(tmp_path, {"a.wav": 10, "source/wav.scp": "a cat a.wav |"})
    run = "asrtrain import-corpus source data"
    done = on_small_disk(tmp_path, f"TMPDIR=$PWD/disk {run} || {run}")
    assert f"ERROR: The temporary folder {tmp_path}/disk (TMPDIR): No space" in done.stderr
    assert table(tmp_path / "data/utt2dur") == {"a": "10.000"}


@pytest.mark.slow
def test_an_import_is_finished_once_there_is_room(tmp_path):
    write_files(tmp_path, {"source/a.wav": 1, "source/a.txt": "x"})
    run = "asrtrain import-corpus --log-file disk/log source disk/data"
    script = f"head -c 244k /dev/zero >disk/fill; {run}; rm disk/fill; {run}; ls disk/data"
    done = on_small_disk(tmp_path, script)
    assert "No space left on device. Make room" in done.stderr
    assert done.stdout.split() == [
        "corpus.json",
        "spk2utt",
        "text",
        "utt2dur",
        "utt2spk",
        "wav.scp",
    ]


@pytest.mark.slow
def test_features_and_results_survive_a_full_disk(tmp_path):
    write_files(tmp_path, {"source/a.wav": 3, "source/a.txt": "x"})
    features = "asrtrain make-fbank --nj 1 disk/data"
    script = f"""asrtrain import-corpus source disk/data
        mkdir -p disk/old/scoring; echo '%WER 5.00 [ 1 / 20 ]' >disk/old/scoring/wer
        results() {{ "$0" -m asrtrain.scoring.results disk "$@"; }}
        cp -r disk/old disk/new; results last old; cat /dev/zero >disk/fill 2>/dev/null
        {features}; results last new; results; rm disk/fill
        {features}; cat disk/RESULTS disk/data/utt2num_frames"""
    done = on_small_disk(tmp_path, script)
    assert done.stderr.count("No space left on device. Make room") == 2
    assert done.stdout == "%WER 5.00 [ 1 / 20 ] old\na 298\n"


def test_a_full_log_does_not_stop_the_work(tmp_path):
    write_files(tmp_path, {"source/a.wav": 1, "source/a.txt": "x"})
    words = ["import-corpus", "--log-file", "/dev/full", "source", "data"]
    command = [sys.executable, "-m", "asrtrain", *words]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stderr.splitlines()[1:] == [
        "WARNING: The log /dev/full ends here: No space left on device."
    ]
