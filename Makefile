PYTHON ?= python3
VENV ?= .venv
SOURCES := setup.cfg setup.py pyproject.toml $(wildcard native/*.* native/*/*)

.PHONY: demo test

demo: $(VENV)/installed
	$(VENV)/bin/sprint-bridge demo

test: $(VENV)/installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m compileall -q sprint_bridge  # once, for all the tests' processes
	$(VENV)/bin/pytest -q -n 2

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(SOURCES) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed
