"""Start-up, the direction of imports, and installing."""

import ast
import os
import re
import shutil
import sys
from importlib.util import resolve_name

import pytest
from joblib import cpu_count

from helpers import ROOT, rows, run

FOLDERS = ["core", "utils", "config", "tools"]


def imports(path):
    package = ".".join(["rexdet", *path.relative_to(ROOT).parent.parts])
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)  # each may be a module


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("core", r"rexdet\.(utils|config|tools)\b"),
        ("utils", r"rexdet\.(config|tools)\b"),
        ("config", r"rexdet\.tools"),
        ("core/data", r"mxnet|gluoncv|rexdet\.core\.models"),
        ("core/models", r"rexdet\.core\.(detection_module|storage|files)"),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    found = [(path, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    assert found
    assert [pair for pair in found if re.match(forbidden, pair[1])] == []


def test_no_folder_of_the_source_holds_more_than_it_shows_at_a_glance():
    for top in ("core", "utils", "config/settings", "tools/workflows"):
        for package in (ROOT / top).rglob("__init__.py"):
            assert len(list(package.parent.glob("[!_]*.py"))) <= 12, package.parent


def test_one_import_mends_mxnet_and_gluoncv_beside_pytorch_2_and_takes_all_cores(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.5.0'")
    code = """import rexdet.utils.lr_scheduler, os, mxnet, gluoncv, torch
print(os.environ["OMP_NUM_THREADS"], mxnet.nd.ones(3).sum().asscalar())"""
    env = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    assert run(sys.executable, "-c", code, cwd=tmp_path, env=env).stdout == f"{cpu_count()} 3.0\n"


def test_until_mxnet_is_imported_the_import_adds_only_a_hook():
    code = """import os, sys
variables, hooks = dict(os.environ), len(sys.meta_path)
import rexdet
from rexdet.core.runtime.availability import has_mxnet
print(has_mxnet(), os.environ == variables, len(sys.meta_path) - hooks, "numpy" in sys.modules)
import numpy
print("float" in vars(numpy))"""
    assert run(sys.executable, "-c", code, env={}).stdout == "True True 1 False\nFalse\n"


def test_a_missing_system_library_ends_with_the_command_that_mends_it(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object')")
    line = [sys.executable, ROOT / "tools/train.py", "--config", "demo"]
    result = run(*line, env={**os.environ, "PYTHONPATH": str(tmp_path)}, check=False)
    assert result.returncode == 2
    assert re.fullmatch(r"error: .*libGL.*\n.*apt-get install .*libgl1.*\n.*\n", result.stderr)


def test_a_wrong_python_ends_with_the_command_that_mends_it(tmp_path):
    (python := tmp_path / "python").write_text(
        '#!/bin/sh\n[ $1 = --version ] && echo "Python 3.9.0"'
    )
    python.chmod(0o755)
    result = run("make", "install", f"PYTHON={python}", f"VENV={tmp_path}/v", cwd=ROOT, check=False)
    assert "found Python 3.9.0" in result.stderr
    assert "uv python install 3.12" in result.stderr
    assert not (tmp_path / "v").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "version"), [("wheel", None), ("git", None), ("wheel", "3.12"), ("git", "3.10")]
)
def test_installed_outside_the_checkout_it_trains(clone, tmp_path, source, version):
    """On the ends of the range of Pythons, where they are on the PATH, and on this one."""
    python = shutil.which(f"python{version}") if version else sys.executable
    if not python or run(python, "--version", check=False).returncode:
        pytest.skip(f"Python {version} is not on the PATH")
    run(python, "-m", "venv", tmp_path / "env")
    pip, target = tmp_path / "env/bin/pip", f"git+file://{clone}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "-w", tmp_path, clone)
        [target] = tmp_path.glob("*.whl")
    run(pip, "install", target)
    shutil.rmtree(clone)
    run(tmp_path / "env/bin/rexdet", "train", "--config", "demo", "--set", "epochs=1", cwd=tmp_path)
    assert rows(tmp_path / "runs/demo")[-1]["AP50"] > 0
    [packages] = tmp_path.glob("env/lib/*/site-packages")
    assert not [name for name in FOLDERS if (packages / name).exists()]


@pytest.mark.slow
def test_make_demo_in_a_fresh_clone(clone):
    env = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
    said = run("make", "demo", f"PYTHON={sys.executable}", cwd=clone, env=env).stdout
    assert rows(clone / "runs/demo")[-1]["AP50"] >= 0.8
    assert f"Drawn predictions are in {clone}/runs/demo/predictions" in said


@pytest.mark.slow
@pytest.mark.parametrize(
    "config", ["rexdet_dino", "rexdet_fast", "rexdet_r18", "rexdet_r18_spectral"]
)
def test_the_shipped_detectors_train_from_their_pretrained_weights(train, tmp_path, config):
    train("epochs=8", "image_size=96", config=config).ok()
    losses = [row["loss_box"] for row in rows(tmp_path / "run") if "loss" in row]
    assert sum(losses[-5:]) < 0.7 * sum(losses[:5])
