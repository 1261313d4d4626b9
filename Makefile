PYTHON ?= python3
VENV ?= .venv
SOURCES := setup.cfg setup.py pyproject.toml $(wildcard requirements-*.txt native/*.* native/*/*)
PLATFORMS ?= manylinux2014_x86_64 manylinux2014_aarch64 macosx_11_0_arm64
TOOLS := build/tools
ARM := build/arm
ARM_TESTS ?= tests/nn/kernels tests/speech/search tests/speech/language/test_arpa.py

.PHONY: demo test wheels test-arm

demo: $(VENV)/installed
	$(VENV)/bin/sprint-bridge demo

test: $(VENV)/installed-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python -m compileall -q sprint_bridge  # once, for all the tests' processes
	$(VENV)/bin/pytest -q -n 2

wheels: $(PLATFORMS:%=wheel-%)

# auditwheel only reports the oldest manylinux that a wheel meets, so grep does the judging.
wheel-%: $(TOOLS)/installed
	rm -rf build/wheels/$* dist/*-$*.whl
	SPRINT_BRIDGE_WHEEL_PLATFORM=$* $(TOOLS)/bin/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir dist .
	$(if $(findstring linux,$*),$(TOOLS)/bin/auditwheel show dist/*-$*.whl | tr '\n' ' ' | grep -oE 'consistent with the following platform tag: +"manylinux_2_17_\w+"')

# Needs Debian or Ubuntu with qemu-user. Python's -P keeps the checkout from hiding the wheel.
test-arm: wheel-manylinux2014_aarch64 $(ARM)/installed
	rm -rf $(ARM)/wheel
	$(PYTHON) -m zipfile --extract dist/*-manylinux2014_aarch64.whl $(ARM)/wheel
	$(PYTHON) -m compileall -q $(ARM)/wheel  # slow under QEMU
	ln -s $(CURDIR)/tests $(ARM)/wheel/tests
	QEMU_CPU=neoverse-n1 $(CURDIR)/$(ARM)/python -P -m pytest -q -o pythonpath= $(ARM_TESTS)

$(ARM)/installed: requirements-small.txt tools/arm_python.sh | $(TOOLS)/installed
	PYTHON=$(TOOLS)/bin/python tools/arm_python.sh $(ARM) -r requirements-small.txt hypothesis pytest pytest-xdist soundfile
	touch $@

$(TOOLS)/installed:
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet --no-compile 'auditwheel>=6.8' 'setuptools>=75' 'ziglang~=0.17.1'
	touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(SOURCES) | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@ $(VENV)/installed
