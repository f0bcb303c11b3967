import pytest

from asrtrain import UserError
from asrtrain.base.files import atomic_write, locked, read_json, write_json
from asrtrain.base.outputs import JobsFailed, Output
from asrtrain.steps.decode import DecodeOptions
from tests.base.test_options import Inner


def make(tmp_path, options=None, model_file=None):
    """Whether the step had to run."""
    source, exp = tmp_path / "source", tmp_path / "exp"
    output = Output(exp, "make", options or Inner(), {"the source": source}, ["model*"])
    if output.is_current():
        return False
    with output.rebuilding(model_file):
        (exp / "model").write_text(source.read_text())
    return True


def test_a_rerun_redoes_only_what_is_stale(tmp_path):
    (tmp_path / "source").write_text("one")
    assert make(tmp_path)
    assert not make(tmp_path, Inner(jobs=4))
    assert make(tmp_path, Inner(num_bins=40))
    assert make(tmp_path)
    (tmp_path / "source").write_text("two")
    assert make(tmp_path)
    (tmp_path / "exp/model").write_text("t")
    assert make(tmp_path)
    assert not make(tmp_path)


def test_a_failed_step_is_not_current(tmp_path):
    for _ in range(2):
        with pytest.raises(FileNotFoundError):
            make(tmp_path)


def test_failed_jobs_go_on_only_if_the_work_is_split_as_before(tmp_path, monkeypatch):
    def goes_on_with(cores):
        monkeypatch.setattr("asrtrain.jobs.options.usable_cores", lambda: cores)
        output = Output(tmp_path, "make", DecodeOptions(), {}, [])
        with pytest.raises(JobsFailed), output.rebuilding() as going_on:
            raise JobsFailed("A job failed.")
        return going_on

    assert list(map(goes_on_with, [2, 2, 3])) == [False, True, False]


def test_a_stale_model_is_kept(tmp_path, caplog):
    for text in ("one", "two", "three"):
        (tmp_path / "source").write_text(text)
        make(tmp_path, model_file="model")
    kept = [(tmp_path / name / "model").read_text() for name in ("exp.stale.1", "exp.stale.2")]
    assert kept == ["one", "two"]
    assert "the source changed" in caplog.text


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(ZeroDivisionError), atomic_write(tmp_path / "file") as stream:
        stream.write(b"new")
        raise ZeroDivisionError
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("file", "old")]


def test_a_directory_has_one_user_at_a_time(tmp_path):
    with locked(tmp_path), pytest.raises(UserError, match="Another run"), locked(tmp_path):
        pass


def test_a_newer_format_is_refused(tmp_path):
    write_json(tmp_path / "file", "thing", 2, {})
    with pytest.raises(UserError, match="Upgrade asrtrain"):
        read_json(tmp_path / "file", "thing", 1)
