PYTHON ?= python3
# PyTorch is for the tests and the benchmark only. It goes in first, so that its version is this one.
TORCH ?= torch==2.13.0
PIP = -m pip install --quiet --disable-pip-version-check

.PHONY: demo test test-integrations bench

demo: .venv/installed
	.venv/bin/groundling check examples/cases.jsonl --max-rate 1

test: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/lint-imports
	.venv-dev/bin/mypy
	.venv-dev/bin/pytest

test-integrations: .venv-integrations/installed
	PATH="$(CURDIR)/.venv-integrations/node_modules/.bin:$$PATH" .venv-integrations/bin/pytest -o addopts=-ra tests/integrations

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.speed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) -e .
	touch $@

.venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/python $(PIP) '$(TORCH)' -e '.[dev]'
	.venv-dev/bin/python $(PIP) --no-deps lettucedetect==0.2.3  # for its HTTP client
	touch $@

.venv-bench/installed: pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python $(PIP) '$(TORCH)' -e '.[bench]'
	touch $@

.venv-integrations/installed: pyproject.toml
	$(PYTHON) -m venv .venv-integrations
	.venv-integrations/bin/python $(PIP) uv  # pip takes very long to reconcile this many frameworks
	.venv-integrations/bin/uv pip install --quiet --python .venv-integrations -e '.[integrations]'
	npm install --silent --prefix .venv-integrations promptfoo
	touch $@
