PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs papers

demo: .venv/installed
	$(BIN)/cqctl demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m docs.config_reference

papers: .venv/installed-dev
	$(BIN)/pip install --quiet -c constraints.txt -c benchmarks/requirements.txt quantecon
	$(BIN)/python -m benchmarks.papers

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed
