import errno
from pathlib import Path

import pytest

from holofermi.errors import InputError, OutputError
from holofermi.io.output import (
    MANIFEST,
    PREFIX,
    remove_result,
    stage_directory,
    stage_file,
    stage_files,
)


def write_directory(path, files, overwrite=False):
    with stage_directory(path, overwrite) as directory:
        for name, text in files.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text(text)


def read_contents(path):
    files = (f for f in path.rglob("*") if f.is_file() and f.name != MANIFEST)
    return {str(f.relative_to(path)): f.read_text() for f in files}


def test_file_is_written_atomically_and_replaced_only_with_overwrite(tmp_path):
    target = tmp_path / "a" / "b.csv"
    with stage_file(target) as file:
        assert file.suffix == ".csv"
        file.write_text("first")
        assert not target.exists()
    with pytest.raises(InputError, match="`overwrite=True`"), stage_file(target):
        pytest.fail("the work must not start")
    with pytest.raises(ZeroDivisionError), stage_file(target, overwrite=True) as file:
        file.write_text(str(1 / 0))
    assert read_contents(tmp_path) == {"a/b.csv": "first"}
    with stage_file(target, overwrite=True) as file:
        file.write_text("second")
    assert read_contents(tmp_path) == {"a/b.csv": "second"}


def test_output_directory_must_be_empty(tmp_path):
    write_directory(tmp_path, {"a": "1"})
    with pytest.raises(InputError, match="not empty"):
        write_directory(tmp_path, {"a": "2"})
    with pytest.raises(InputError, match="is a file"):
        write_directory(tmp_path / "a", {"a": "2"}, overwrite=True)
    with pytest.raises(InputError, match="cannot be written"):
        write_directory(tmp_path / "a" / "b", {"a": "2"})
    assert read_contents(tmp_path) == {"a": "1"}


def test_overwrite_removes_previous_result_and_preserves_user_files(tmp_path):
    out = tmp_path / "out"
    write_directory(out, {"a": "1", "stale": "1", "sub/stale": "1", "edited.csv": "1"})
    (out / "input.csv").write_text("mine")
    (out / "edited.csv").write_text("my edit")
    write_directory(out, {"a": "2", "edited.csv": "2"}, overwrite=True)
    assert read_contents(out) == {
        "a": "2",
        "edited.csv": "2",
        "edited.kept-1.csv": "my edit",
        "input.csv": "mine",
    }
    assert not (out / "sub").exists()


def test_failed_replacement_restores_previous_result(tmp_path, monkeypatch):
    write_directory(tmp_path, {"a": "1", "b": "1"})
    rename = Path.rename

    def rename_or_fail(self, to):
        if self.parent.name == "new" and self.name == "b":
            raise OSError("disk failure")
        return rename(self, to)

    monkeypatch.setattr(Path, "rename", rename_or_fail)
    with pytest.raises(OSError, match="disk failure"):
        write_directory(tmp_path, {"a": "2", "b": "2"}, overwrite=True)
    assert read_contents(tmp_path) == {"a": "1", "b": "1"}


@pytest.fixture
def open_in_excel(monkeypatch):
    """As on Windows, table.csv can be read, but neither moved nor replaced."""

    def wrap_move(move):
        def move_unless_locked(self, to):
            for path in (self, Path(to)):
                if path.name == "table.csv" and path.exists() and PREFIX not in str(path):
                    raise PermissionError(errno.EACCES, "In use by another process", str(path))
            return move(self, to)

        return move_unless_locked

    for name in ("rename", "replace"):
        monkeypatch.setattr(Path, name, wrap_move(getattr(Path, name)))


def test_locked_file_in_directory_preserves_both_results(tmp_path, open_in_excel):
    write_directory(tmp_path, {"a": "1", "table.csv": "1"})
    with pytest.raises(OutputError, match=r"table.csv could not be replaced.*result\.new-1"):
        write_directory(tmp_path, {"a": "2", "table.csv": "2"}, overwrite=True)
    new_files = {"result.new-1/a": "2", "result.new-1/table.csv": "2"}
    assert read_contents(tmp_path) == {"a": "1", "table.csv": "1"} | new_files


@pytest.mark.parametrize("order", [1, -1])
def test_locked_output_file_preserves_both_results(tmp_path, open_in_excel, order):
    paths = [tmp_path / "table.csv", tmp_path / "table.png"][::order]
    for path in paths:
        path.write_text("1")
    with pytest.raises(OutputError, match=r"table\.new-1\.csv"), stage_files(paths, True) as files:
        for file in files:
            file.write_text("2")
    new_files = {"table.new-1.csv": "2", "table.new-1.png": "2"}
    assert read_contents(tmp_path) == {"table.csv": "1", "table.png": "1"} | new_files


def test_input_in_output_directory_is_never_renamed(tmp_path):
    (input_path := tmp_path / "fields.csv").write_text("input")
    with stage_directory(tmp_path, True, [input_path]) as directory:
        (directory / "a").write_text("1")
    with (
        pytest.raises(InputError, match=r"is the input.*result\.new-1"),
        stage_directory(tmp_path, True, [input_path]) as directory,
    ):
        (directory / "fields.csv").write_text("2")
    assert read_contents(tmp_path) == {
        "fields.csv": "input",
        "a": "1",
        "result.new-1/fields.csv": "2",
    }


@pytest.mark.parametrize("name", ["out", "link", "out/../out"])
def test_result_is_removed_by_relative_path(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_directory("out", {"results.csv": "1"})
    Path("link").symlink_to("out")
    remove_result(Path(name))
    assert not list(Path("out").iterdir())
