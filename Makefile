PYTHON ?= python3
VENV ?= .venv
SOURCES := setup.cfg setup.py pyproject.toml $(wildcard requirements-*.txt native/*.* native/*/*)
PLATFORMS ?= manylinux2014_x86_64 manylinux2014_aarch64 macosx_11_0_arm64
TOOLS := build/tools
ARM := build/arm
WHEEL_PYTEST := -m pytest -q -c /dev/null --rootdir . --import-mode=importlib --ignore-glob '*sanitized*'
WHEEL_TESTS ?= tests/nn/kernels tests/speech/search tests/speech/language/test_arpa.py

.PHONY: demo test wheels test-wheel test-arm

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

# Unpacks a wheel beside a copy of the tests, which then import it instead of the checkout.
unpacked-%: wheel-%
	$(PYTHON) -m zipfile --extract dist/*-$*.whl build/wheels/$*/unpacked
	$(PYTHON) -m compileall -q build/wheels/$*/unpacked  # It would be slow under QEMU.
	cp -R tests build/wheels/$*/unpacked

test-wheel: unpacked-manylinux2014_x86_64 $(VENV)/installed-dev
	cd build/wheels/manylinux2014_x86_64/unpacked && $(abspath $(VENV))/bin/python $(WHEEL_PYTEST) $(WHEEL_TESTS)

# Needs Debian or Ubuntu with qemu-user. The second processor has no dot-product instructions.
test-arm: unpacked-manylinux2014_aarch64 $(ARM)/installed
	cd build/wheels/manylinux2014_aarch64/unpacked \
	&& QEMU_CPU=neoverse-n1 $(abspath $(ARM))/python $(WHEEL_PYTEST) $(WHEEL_TESTS) -k 'not portable' \
	&& QEMU_CPU=cortex-a53 $(abspath $(ARM))/python $(WHEEL_PYTEST) tests/nn/kernels -k 'widest or huge'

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
