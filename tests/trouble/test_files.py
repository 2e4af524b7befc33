"""Files and folders that cannot be read or written, or that have odd names."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import exports
from helpers import ROOT, Result, run

CHECKPOINT = ROOT / "tests/format_2/run/last.safetensors"
PICTURE = ROOT / "tests/format_1/data/val/val_0000.png"


def as_a_user(command, *arguments):
    """Root reads every folder, unless it gives up that right."""
    rights = "-dac_override,-dac_read_search"
    before = [] if os.geteuid() else ["setpriv", f"--bounding-set={rights}", f"--inh-caps={rights}"]
    if before and (not shutil.which("setpriv") or run(*before, "true", check=False).returncode):
        pytest.skip("root cannot give up its rights here")
    done = run(*before, sys.executable, ROOT / f"tools/{command}.py", *arguments, check=False)
    return Result(done.returncode, done.stdout, done.stderr)


def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in map(Path, ("set/open", "set/closed", "set/listed")):
        exports.pictures(folder, ["a.jpg"])
        exports.write(folder / "a.xml", exports.voc_text("a.jpg", [("Dog", [1, 1, 90, 90])]))
    Path("set/unmounted").symlink_to("nowhere")
    Path("set/closed").chmod(0o000)
    Path("set/listed").chmod(0o444)
    said = as_a_user("check", "--data", "set").ok().out
    for name in ("closed", "listed", "unmounted"):
        assert f"set/{name}: it cannot be read" in said
    result = as_a_user("predict", "--checkpoint", CHECKPOINT, "set")
    result.refused("set/closed cannot be read: Permission denied", "1 done, but not")
