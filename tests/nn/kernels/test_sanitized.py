"""Runs the C code's tests under AddressSanitizer and UndefinedBehaviorSanitizer.

AVX-512 and NEON are emulated, so that all of the code runs.
"""

import shutil
from pathlib import Path

import pytest

from sprint_bridge.nn.kernels.library import supported_instruction_sets
from tests.support import ROOT, python, run

HERE = Path(__file__).parent
EMULATIONS = {"512": "emulated_intrinsics.h", "neon": "emulated_neon.h"}
TESTS = [
    "nn/kernels/test_kernels.py",
    "nn/kernels/test_conformer_kernels.py",
    "speech/language/test_arpa.py",
    "speech/search/test_beam_search.py",
    "speech/search/test_confidence.py",
    "speech/search/test_terms.py",
    "speech/search/test_tolerant_alignment.py",
]


def build_sanitized(library):
    flags = "-fsanitize=address,undefined -fno-sanitize-recover=all -fPIC".split()
    flags += "-mavx2 -mfma -Wno-psabi -DSB_EMULATED".split()
    flags += "-Og -DUNROLLED= -DINLINE=static".split()  # Checks in inlined code compile slowly.
    for source in (ROOT / "native").rglob("*.c"):
        headers = [name for part, name in EMULATIONS.items() if part in source.name]
        emulation = [f"-include{HERE / name}" for name in headers]
        run("gcc", *flags, "-I", ROOT / "native", *emulation, "-c", source)
    run("gcc", *flags, "-shared", *Path().glob("*.o"), "-lm", "-o", library)


@pytest.mark.skipif(
    not (shutil.which("gcc") and "avx2" in supported_instruction_sets())
    or not Path("/usr/include/simde/x86/avx512/dpbusd.h").exists(),
    reason="needs gcc, AVX2 and SIMDe's headers",
)
def test_all_instruction_sets_are_right_without_memory_errors_or_undefined_behaviour():
    library = Path("sanitized.so").absolute()
    build_sanitized(library)
    # Capturing the process's own stderr would lose a sanitizer's last words.
    arguments = ["-qx", "--capture=sys", "-pno:cacheprovider"]
    arguments += ["-k", "not a_passage"]  # They only make the aligner's same calls more often.
    arguments += [str(ROOT / "tests" / name) for name in TESTS]
    code = f"""
import pytest, sprint_bridge.nn.kernels.library as library
library.library_path = lambda: {str(library)!r}
assert library.supported_instruction_sets() == library.INSTRUCTION_SETS
raise SystemExit(pytest.main({arguments!r}))
"""
    runtime = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    options = "detect_leaks=0:malloc_context_size=0"
    result = python(code, env={"LD_PRELOAD": runtime, "ASAN_OPTIONS": options}, status=None)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[:3000]
    assert "skipped" not in result.stdout
