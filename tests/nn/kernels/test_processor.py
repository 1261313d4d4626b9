"""The choice of an instruction set. `make test-wheel` and `make test-arm` check the wheels."""

import ctypes
import platform
from pathlib import Path

import pytest

from sprint_bridge.nn.kernels import library

AVX2 = {"avx2", "fma"}
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
FLAGS = {"portable": set(), "avx2": AVX2, "avx512": AVX512, "avx512vnni": AVX512 | {"avx512_vnni"}}
AT_HWCAP = 16
HWCAP_ASIMDDP = 1 << 20


@pytest.mark.skipif(platform.system() != "Linux", reason="asks Linux")
def test_the_widest_set_that_linux_reports_is_chosen(monkeypatch):
    if platform.machine() == "aarch64":  # Under QEMU, /proc/cpuinfo is the host's.
        has_dot = ctypes.CDLL(None).getauxval(AT_HWCAP) & HWCAP_ASIMDDP
        expected = ["portable", "neon", *(["neondot"] if has_dot else [])]
    else:
        flags = set(Path("/proc/cpuinfo").read_text().split())
        expected = [name for name, needed in FLAGS.items() if needed <= flags]
    monkeypatch.delenv(library.ISA_VARIABLE, raising=False)
    assert list(library.supported_instruction_sets()) == expected
    assert library.instruction_set() == expected[-1]
