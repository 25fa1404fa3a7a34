"""What every format does with the file that it writes, and what it leaves out of it."""

import io
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, needs_machine_code, to_static

import vitrify
from vitrify import files


def checked_root(x):
    assert x[0] >= 0, "negative"  # a remark
    return np.sqrt(x) if x[1] > 0 else x  # a remark


@pytest.fixture(scope="module")
def program():
    return to_static(checked_root).program(np.ones(2))


@pytest.mark.parametrize("method", ["save", "to_onnx"])
@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_writing_again_keeps_links_and_modes(program, method, link, tmp_path):
    target, current = tmp_path / "first", tmp_path / "current"
    target.touch()
    target.chmod(0o640)
    link(current, target)
    getattr(program, method)(current)
    assert current.samefile(target) and target.stat().st_size
    assert target.stat().st_mode & 0o777 == 0o640
    assert sorted(tmp_path.iterdir()) == [current, target]


def test_files_beside_the_draft_follow_it(tmp_path):
    (target := tmp_path / "model").touch(0o600)
    with files.writing(target) as draft:
        draft.write_text("new")
        draft.with_name("model.data").write_text("weights")
    assert [
        (file.read_text(), file.stat().st_mode & 0o777) for file in sorted(tmp_path.iterdir())
    ] == [
        ("new", 0o600),
        ("weights", 0o600),
    ]


def test_a_failure_leaves_the_old_file(tmp_path, monkeypatch):
    (target := tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.writing(target) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]

    def copy_to_a_full_disk(source, destination, copy=shutil.copyfile):
        copy(source, destination)
        if source == draft:
            raise OSError("the disk is full")
        return destination

    (tmp_path / "second name").hardlink_to(target)
    monkeypatch.setattr(shutil, "copyfile", copy_to_a_full_disk)
    with pytest.raises(OSError, match="full"), files.writing(target) as draft:
        draft.write_text("half")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old", "old"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("method", ["save", "to_onnx"])
def test_a_pipe_is_not_replaced(program, method, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        getattr(program, method)(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def assert_names_only_the_line(content):
    folders = Path(__file__).parent, Path(vitrify.__file__).parent
    assert b"test_files.py" in content
    for private in ("remark", "x[0] >= 0", *map(str, folders)):
        assert private.encode() not in content


def test_files_have_no_source_text_and_no_folders(program):
    assert_names_only_the_line(program.to_onnx().SerializeToString())
    assert_names_only_the_line(sent := pickle.dumps(program))
    assert_same(pickle.loads(sent)(np.array([4.0, 9.0])), np.array([2.0, 3.0]))


def test_nor_has_an_exported_program():
    torch = pytest.importorskip("torch")

    def checked_double(x):
        assert x[0] >= 0  # a remark
        return x * 2 if x[1] > 0 else x  # a remark

    program = to_static(checked_double).program(vitrify.InputSpec([None], torch.float32))
    torch.export.save(program.to_torch(), saved := io.BytesIO())
    assert_names_only_the_line(saved.getvalue())
    assert b'File \\"' not in saved.getvalue()


@needs_machine_code
def test_a_header_keeps_its_own_link_and_mode(tmp_path):
    (tmp_path / "include").mkdir()
    for name in ("include/kept.h", "v1.o", "v1.h"):
        (tmp_path / name).write_text("old")
    (tmp_path / "include/kept.h").chmod(0o600)
    (tmp_path / "now.h").symlink_to("include/kept.h")
    (tmp_path / "now.o").symlink_to("v1.o")
    vitrify.to_static(lambda x: x + 1).program(1.0).to_c(tmp_path / "now.o")
    assert "int now(" in (tmp_path / "include/kept.h").read_text()
    assert (tmp_path / "include/kept.h").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "v1.h").read_text() == "old"
    assert (tmp_path / "v1.o").read_bytes() != b"old"
