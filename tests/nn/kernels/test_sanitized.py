"""Runs the C code's tests under AddressSanitizer, with AVX-512 emulated so that all of it runs."""

import shutil
from pathlib import Path

import pytest

from sprint_bridge.nn.kernels.library import supported_instruction_sets
from tests.support import ROOT, python, run

HERE = Path(__file__).parent


@pytest.mark.skipif(
    not (shutil.which("gcc") and "avx2" in supported_instruction_sets())
    or not Path("/usr/include/simde/x86/avx512/dpbusd.h").exists(),
    reason="needs gcc, AVX2 and SIMDe's headers",
)
def test_all_instruction_sets_are_right_and_touch_only_their_own_memory():
    library = Path("checked.so").absolute()
    flags = "-O1 -fsanitize=address -fwrapv -mavx2 -mfma -Wno-psabi -shared -fPIC".split()
    flags += ["-DUNROLLED=", "-D_GNU_SOURCE"]  # The included header comes before any `#define`.
    sources = sorted((ROOT / "native").rglob("*.c"))
    flags += ["-I", ROOT / "native"]
    run("gcc", *flags, "-include", HERE / "emulated_intrinsics.h", *sources, "-lm", "-o", library)
    tests = [str(path) for path in HERE.glob("test_*kernels.py")]
    searching = ["search/test_beam_search.py", "search/test_confidence.py", "language/test_arpa.py"]
    tests += [str(HERE.parent / name) for name in [*searching, "search/test_tolerant_alignment.py"]]
    code = f"""
import pytest, sprint_bridge.nn.kernels.library as library
library.library_path = lambda: {str(library)!r}
arguments = ["-qx", "-pno:cacheprovider", *{tests!r}]
raise SystemExit(pytest.main(arguments))
"""
    runtime = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    result = python(
        code, env={"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0"}, status=None
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    assert "skipped" not in result.stdout
