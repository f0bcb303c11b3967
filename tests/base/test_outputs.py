import pytest

from asrtrain import UserError
from asrtrain.base.files import atomic_write, fitted_name, locked, read_json, write_json
from asrtrain.base.outputs import JobsFailed, Output
from asrtrain.base.own_files import OwnFiles
from asrtrain.steps.decode import DecodeOptions
from tests.base.test_options import Inner
from tests.corpus.making import write_files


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


def test_an_edit_in_the_middle_of_a_large_input_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr("asrtrain.base.outputs._BLOCK_BYTES", 2)
    monkeypatch.setattr("asrtrain.base.outputs._HASHED_BYTES", 4)
    runs = []
    for text in ("start one end", "start one end", "start two end"):
        (tmp_path / "source").write_text(text)
        runs.append(make(tmp_path))
    assert runs == [True, False, True]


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


def backups(folder):
    return {
        str(p.relative_to(folder)): p.read_text()
        for p in folder.glob("backup.*/**/*")
        if p.is_file()
    }


def test_only_products_that_are_not_as_we_left_them_are_backed_up(tmp_path, caplog):
    exp = write_files(tmp_path / "exp", {"model": "Kaldi's", "notes": "mine"})
    for text, edit in (("one", None), ("two", "edited"), ("three", None), ("four", None)):
        (tmp_path / "source").write_text(text)
        make(tmp_path)
        if edit:
            (exp / "model").write_text(edit)
    assert backups(exp) == {"backup.1/model": "Kaldi's", "backup.2/model": "edited"}
    assert (exp / "model").read_text() == "four" and (exp / "notes").exists()
    assert f"Moved to {exp}/backup.2" in caplog.text


@pytest.mark.parametrize("edit", ["", "edited"])
def test_what_a_failed_run_left_is_ours_until_it_is_edited(tmp_path, edit):
    output = Output(tmp_path, "make", Inner(), {}, ["model"])
    with pytest.raises(ZeroDivisionError), output.rebuilding():
        (tmp_path / "model").write_text("")
        raise ZeroDivisionError
    (tmp_path / "model").write_text(edit)
    with output.rebuilding():
        assert backups(tmp_path) == ({"backup.1/model": edit} if edit else {})


def test_single_files_are_backed_up_if_they_are_not_ours_and_would_change(tmp_path, caplog):
    def write(text):
        own = OwnFiles(tmp_path)
        for name in ("a", "b", "sub/c"):
            own.write_lines(tmp_path / name, [name + text])

    write_files(tmp_path, {"a": "theirs", "b": "b1\n"})
    write("1")
    write("2")
    write_files(tmp_path, {"b": "a2\n", "sub/c": "corrected"})
    write("3")
    expected = {"backup.1/a": "theirs", "backup.2/b": "a2\n", "backup.2/sub/c": "corrected"}
    assert backups(tmp_path) == expected
    assert (tmp_path / "sub/c").read_text() == "sub/c3\n"
    assert len(caplog.messages) == 2


def test_the_longest_names_can_be_written_and_stay_apart(tmp_path):
    for stem in ("é" * 123, "é" * 125 + "a", "é" * 125 + "b"):
        OwnFiles(tmp_path).write_lines(tmp_path / fitted_name(stem, ".TextGrid"), [stem])
    assert len(list(tmp_path.glob("é*.TextGrid"))) == 3
    assert (tmp_path / f"{'é' * 123}.TextGrid").exists()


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
