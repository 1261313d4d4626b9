import pytest

from sprint_bridge.nn.kernels import library


@pytest.fixture(params=library.INSTRUCTION_SETS)
def isa(request, monkeypatch):
    if request.param not in library.supported_instruction_sets():
        pytest.skip(f"this CPU lacks {request.param}; test_sanitized.py emulates it")
    monkeypatch.setenv(library.ISA_VARIABLE, request.param)
