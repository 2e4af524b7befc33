"""Unpacked archives do not pile up, and none that is needed goes."""

import json
import subprocess
import sys
import zipfile

import pytest

from exports import coco
from rexdet import convert
from rexdet.core.data.archives import cache as archive_cache
from rexdet.core.data.archives.unpacking import unpack


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


def zipped(path, text):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("note.txt", text)
    return path


def as_if_this_process_ended():
    while archive_cache._in_use:
        archive_cache._in_use.popitem()[1].close()


def use(path, text):
    unpack(zipped(path, text))
    as_if_this_process_ended()


def cached():
    return sorted(note.read_text() for note in archive_cache.archives_folder().glob("*/note.txt"))


def test_the_copy_of_a_changed_or_deleted_archive_goes(tmp_path):
    for name, text in [("gone", "gone"), ("a", "a1"), ("b", "b"), ("a", "a2")]:
        use(tmp_path / f"{name}.zip", text)
    assert cached() == ["a2", "b", "gone"]
    (tmp_path / "gone.zip").unlink()
    (left := archive_cache.archives_folder() / ".partial-of-a-killed-process").mkdir()
    use(tmp_path / "a.zip", "a3")
    assert cached() == ["a3", "b"]
    assert not left.exists()


def test_of_many_archives_those_that_were_used_last_stay(tmp_path):
    for name in "abcdaef":
        use(tmp_path / f"{name}.zip", name)
    assert cached() == ["a", "d", "e", "f"]


def test_a_copy_stays_while_a_process_uses_it(tmp_path):
    code = "import pathlib; from rexdet.core.data.archives.unpacking import unpack\n"
    code += "print(unpack(pathlib.Path('a.zip')), flush=True); input()"
    zipped(tmp_path / "a.zip", "theirs")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        for text in ("ours", "ours too"):
            unpack(zipped(tmp_path / "a.zip", text))
        assert cached() == ["ours", "ours too", "theirs"]
        other.kill()
    as_if_this_process_ended()
    use(tmp_path / "a.zip", "new")
    assert cached() == ["new"]


def test_a_copy_stays_while_a_converted_file_points_into_it(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for file in coco(tmp_path / "set").parent.iterdir():
            archive.write(file, file.name)
    out = convert(tmp_path / "a.zip", tmp_path / "all.json")
    as_if_this_process_ended()
    picture = tmp_path / json.loads(out.read_text())["images"][0]["file_name"]
    use(tmp_path / "a.zip", "second")
    assert picture.is_file()
    out.unlink()
    use(tmp_path / "a.zip", "third")
    assert not picture.exists()
