"""Start-up, late imports, and installing."""

import ast
import os
import re
import shutil
import sys
import zipfile
from email import message_from_bytes
from importlib.util import resolve_name

import pytest
from joblib import cpu_count
from packaging.requirements import Requirement

from helpers import ROOT, rows, run

FOLDERS = ["core", "utils", "config", "tools"]
# The only imports of our own code inside a function. All but the last lead to MXNet.
DOORS = {
    ("config.settings.models", "config.settings.networks"),
    ("core.inference.engines", "core.backend.engine"),
    ("core.storage.migrations", "core.backend.symbols"),
    ("tools.workflows.converting", "core.importing.detectors"),
    ("tools.workflows.diagnosis", "core.backend.devices"),
    ("tools.workflows.labelling.auditing", "tools.workflows.labelling.cross_validating"),
    ("tools.workflows.rates", "tools.workflows.training.range_test"),
    ("tools.workflows.training", "tools.workflows.training.leading"),
    ("tools.workflows.training", "tools.workflows.training.stages"),
    ("tools.workflows.training.recipes", "tools.workflows.training.budget"),
    ("core.structures.instances", "core.media.drawing"),  # for `Instances.draw`
}


def late_imports(path):
    """Yield each module of ours that one of the file's functions imports."""
    package = ".".join(["rexdet", *path.relative_to(ROOT).parent.parts])
    nodes = ast.walk(ast.parse(path.read_bytes()))
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        for node in ast.walk(function):
            if isinstance(node, ast.Import):
                yield from (one.name for one in node.names if one.name.startswith("rexdet"))
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                if module.startswith("rexdet"):
                    module = module.removeprefix("rexdet.")
                    for one in node.names:
                        is_module = ROOT.joinpath(*module.split("."), f"{one.name}.py").exists()
                        yield f"{module}.{one.name}" if is_module else module


def test_our_own_code_is_imported_late_only_at_the_named_doors():
    found = {
        (".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"), module)
        for folder in FOLDERS
        for path in (ROOT / folder).rglob("*.py")
        for module in late_imports(path)
    }
    assert found == DOORS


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


def needed_on(requirements, system, machine, python):
    """Return the requirements that hold there. pip would evaluate markers for this machine."""
    there = {
        "sys_platform": system,
        "os_name": "nt" if system == "win32" else "posix",
        "platform_system": {"win32": "Windows"}.get(system, system.title()),
        "platform_machine": machine,
        "python_version": python,
        "python_full_version": f"{python}.0",
        "extra": "",
    }
    parsed = map(Requirement, requirements)
    held = [one for one in parsed if not one.marker or one.marker.evaluate(there)]
    return {str(one).partition(";")[0] for one in held}


def own_requirements():
    listed = re.search(r"(?ms)^dependencies = (\[.*?^\])", (ROOT / "pyproject.toml").read_text())
    return ast.literal_eval(listed[1])


@pytest.mark.parametrize(
    ("place", "trains"),
    [
        (("linux", "x86_64", "3.10"), True),
        (("linux", "x86_64", "3.12"), True),
        (("linux", "x86_64", "3.13"), False),
        (("linux", "aarch64", "3.12"), False),
        (("darwin", "x86_64", "3.12"), False),
        (("win32", "AMD64", "3.12"), False),
    ],
)
def test_mxnet_is_installed_only_where_it_runs(place, trains):
    names = {Requirement(one).name for one in needed_on(own_requirements(), *place)}
    assert {name in names for name in ("mxnet", "gluoncv", "opencv-python")} == {trains}
    assert ("opencv-python-headless" in names) != trains


@pytest.mark.slow
@pytest.mark.parametrize("python", ["3.11", "3.13"])
@pytest.mark.parametrize(
    ("system", "machine", "tags"),
    [
        ("win32", "AMD64", ["win_amd64"]),
        ("darwin", "arm64", ["macosx_14_0_arm64"]),
        ("linux", "aarch64", [f"manylinux{n}_aarch64" for n in ("_2_28", "_2_27", "_2_17", 2014)]),
    ],
)
def test_there_are_wheels_of_all_that_is_needed(system, machine, tags, python, tmp_path):
    line = [sys.executable, "-m", "pip", "download", "--only-binary", ":all:", "-d", tmp_path]
    line += ["--python-version", python, *(f"--platform={tag}" for tag in tags)]
    needed, fetched = needed_on(own_requirements(), system, machine, python), set()
    while needed != fetched:  # a wheel may need more there than it does here
        done = run(*line, *needed, check=False)
        assert done.returncode == 0, done.stderr
        fetched = set(needed)
        for wheel in tmp_path.glob("*.whl"):
            with zipfile.ZipFile(wheel) as files:
                [name] = [n for n in files.namelist() if re.fullmatch(r"[^/]+/METADATA", n)]
                stated = message_from_bytes(files.read(name)).get_all("Requires-Dist", [])
            needed |= needed_on(stated, system, machine, python)
    shutil.rmtree(tmp_path)


@pytest.mark.slow
def test_the_install_without_mxnet_takes_under_700_mb_and_predicts(clone, tmp_path):
    run("sh", ROOT / ".ci/make_newest_environment.sh", env := tmp_path / "env")
    run(env / "bin/python", "-m", "pip", "install", clone)
    shutil.rmtree(clone)
    assert int(run("du", "-sb", env).stdout.split()[0]) < 700e6
    stored = ROOT / "tests/format_3"
    line = ["predict", "--checkpoint", stored / "run", stored / "data/train"]
    assert "triangle" in run(env / "bin/rexdet", *line, cwd=tmp_path).stdout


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
