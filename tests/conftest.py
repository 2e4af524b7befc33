import compileall
import logging
import os
import shutil
import signal
import sys

import pytest
from hypothesis import settings

# The tests run side by side, and tiny networks gain nothing from more threads.
os.environ["OMP_NUM_THREADS"] = "1"
pytest.register_assert_rewrite("helpers")

from helpers import ROOT, TINY_CONFIG, Result, finish, run, start  # noqa: E402
from rexdet.core.data.shapes import write_shapes  # noqa: E402
from rexdet.tools import cli  # noqa: E402
from rexdet.utils import lr_scheduler  # noqa: E402

# A suite in the background, or under nohup, inherits these as ignored, and would pass that on to
# the commands that tests send them to. A handler is not passed on.
signal.signal(signal.SIGINT, signal.default_int_handler)
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda number, frame: None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seed", default="0", help="of the runs that the tests marked `learns` train")
    parser.addoption("--other-python", help="of another install, whose detections must be the same")


def pytest_sessionstart():
    """Under PYTHONDONTWRITEBYTECODE, each process that a test starts would compile all anew."""
    for folder in ("core", "utils", "config", "tools"):
        compileall.compile_dir(ROOT / folder, quiet=2)


@pytest.fixture(scope="session")
def seed(request):
    return f"seed={request.config.getoption('--seed')}"


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests leave nothing in the user's cache, but share its downloaded weights."""
    from huggingface_hub.constants import HF_HUB_CACHE

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """18 pictures to train on, of mixed sizes: five updates an epoch."""
    sizes = [(64, 64), (96, 48), (50, 70)]
    return write_shapes(tmp_path_factory.mktemp("shapes"), {"train": 18, "val": 4}, sizes)


@pytest.fixture(scope="session")
def tiny_config(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "tiny.py"
    path.write_text(TINY_CONFIG)
    return path


@pytest.fixture(scope="session")
def trained(tmp_path_factory, shapes, tiny_config, seed):
    """A finished run that has learnt its pictures. Tests must not change it."""
    run = tmp_path_factory.mktemp("trained") / "run"
    longer = [seed, "epochs=60", "eval_every=20", "optimizer.lr=0.01"]
    longer += ["model.channels=32", "model.backbone.width=8", "augment.mosaic=0", "augment.scale=0"]
    given = ["--config", tiny_config, "--data", shapes, "--out", run, "--set", *longer]
    finish(start("train", *given)).ok()
    return run


@pytest.fixture(autouse=True)
def own_schedules(monkeypatch):
    """What a test registers is gone after it."""
    monkeypatch.setattr(lr_scheduler, "_registry", lr_scheduler.get_registered_schedulers())


@pytest.fixture
def rexdet(capsys, tmp_path, monkeypatch):
    """Run a command in this process, which saves importing MXNet, and in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    root = logging.getLogger()
    handlers, level = list(root.handlers), root.level

    def run(*arguments):
        capsys.readouterr()
        try:
            status = cli.main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    yield run
    root.handlers[:] = handlers
    root.setLevel(level)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def train(rexdet, shapes, tiny_config):
    """`train("epochs=1", "--resume")` trains the tiny detector into ./run."""

    def run(*words, out="run", data=shapes, config=tiny_config):
        given = []
        for word in map(str, words):
            given += ["--set", word] if "=" in word and not word.startswith("-") else [word]
        return rexdet("train", "--config", config, "--data", data, "--out", out, *given)

    return run


@pytest.fixture
def clone(tmp_path):
    """The working tree's files, as a repository of their own."""
    listed = run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines()
    for name in listed:
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    git = ["git", "-C", tmp_path / "clone", "-c", "user.name=test", "-c", "user.email=test@test"]
    for words in (["init"], ["add", "."], ["commit", "-m", "all"]):
        run(*git, *words)
    return tmp_path / "clone"
