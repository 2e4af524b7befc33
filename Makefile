# `make demo` and `make test` set up all that they need. PYTHON=... chooses the interpreter.
VENV ?= .venv
BIN = $(VENV)/bin
USING ?= .venv-using

.PHONY: demo test test-using test-slow test-seeds lint lint-pages install gpu peers
.DELETE_ON_ERROR:

demo: install
	$(BIN)/python tools/train.py --config config/demo.py --out runs/demo --resume

test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --ignore tests/using

# The tests that need no MXNet, in an install that has none: Python 3.13 with NumPy 2.
test-using: $(VENV)/.installed $(USING)/.installed
	$(USING)/bin/python -m pytest tests/using --other-python $(abspath $(BIN))/python

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -m slow

# Prints each trained score beside its floor, for a test whose margin is in doubt.
test-seeds: $(VENV)/.dev
	for seed in 1 2 3; do $(BIN)/python -m pytest -q -s -m learns --seed $$seed || exit; done

# The checkers find the package through links, as the folders are `rexdet` only when installed.
lint: $(VENV)/.dev lint-pages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/view && mkdir -p build/view/rexdet
	ln -sr core utils config tools tools/top_level/__init__.py build/view/rexdet
	PYTHONPATH=build/view $(BIN)/lint-imports --no-logo --no-cache
	MYPYPATH=build/view $(BIN)/mypy -p rexdet

# The pages' JavaScript, with its types in JSDoc. It needs Node 18 or later.
lint-pages: node_modules/.package-lock.json
	node_modules/.bin/biome ci --error-on-warnings
	node_modules/.bin/tsc

install: $(VENV)/.installed

# MXNet's CUDA build with NVIDIA's libraries; about 4 GB.
gpu: $(VENV)/.installed
	$(BIN)/python -m pip install --disable-pip-version-check -e '.[gpu]'
	$(BIN)/python tools/doctor.py

# The environment of the trainers that benchmarks/ compares with; several GB.
peers: $(VENV)/.dev
	$(BIN)/python -m venv .venv-peers
	.venv-peers/bin/pip install -r benchmarks/peers/requirements.txt

$(BIN)/pip:
	@PYTHON="$(PYTHON)" sh tools/make_environment.sh "$(VENV)"

$(VENV)/.installed: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/python -m pip install --disable-pip-version-check -e .
	@$(BIN)/python -c 'from rexdet.core.runtime.startup import check_imports; check_imports()'
	@touch $@

$(USING)/.installed: pyproject.toml setup.py
	sh .ci/make_newest_environment.sh "$(USING)"
	$(USING)/bin/python -m pip install --disable-pip-version-check --no-compile -e '.[test]'
	@touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund

$(VENV)/.dev: $(VENV)/.installed
	$(BIN)/python -m pip install --disable-pip-version-check -e '.[dev]'
	@touch $@
