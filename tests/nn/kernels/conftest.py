import pytest

from sprint_bridge.nn.kernels import library


@pytest.fixture(params=library.supported_instruction_sets())
def isa(request, monkeypatch):
    """Each instruction set of this CPU. test_sanitized.py emulates the others."""
    monkeypatch.setenv(library.ISA_VARIABLE, request.param)
