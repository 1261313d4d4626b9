"""Declares the native library, which setup.cfg cannot, and cross-compiles it for `make wheels`."""

import os
import sys
from glob import glob

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ZIG_TARGETS = {
    "manylinux2014_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux2014_aarch64": "aarch64-linux-gnu.2.17",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
}
PLATFORM = os.environ.get("SPRINT_BRIDGE_WHEEL_PLATFORM")


class CrossCompile(build_ext):
    """Compiles with Zig's Clang, which has the C library's headers for every target."""

    def get_ext_filename(self, name):
        return name.replace(".", "/") + ".so"

    def build_extension(self, extension):
        path = self.get_ext_fullpath(extension.name)
        self.mkpath(os.path.dirname(path))
        compiler = [sys.executable, "-m", "ziglang", "cc", "-target", ZIG_TARGETS[PLATFORM]]
        flags = [*extension.extra_compile_args, *(f"-I{name}" for name in extension.include_dirs)]
        libraries = [f"-l{name}" for name in extension.libraries]
        self.spawn([*compiler, *flags, "-shared", "-s", *extension.sources, *libraries, "-o", path])


kernels = Extension(
    "sprint_bridge.nn.kernels._native",
    sources=sorted(glob("native/**/*.c", recursive=True)),
    depends=sorted(glob("native/**/*.h", recursive=True) + glob("native/*/*.inc")),
    include_dirs=["native"],
    extra_compile_args=["-std=gnu11", "-O3", "-g0", "-ffp-contract=fast"],
    libraries=["m", "pthread"],
    # Without a compiler an install from source succeeds, and TensorFlow does the work.
    optional=not PLATFORM,
)
if PLATFORM:
    from setuptools.command.bdist_wheel import bdist_wheel  # An old setuptools lacks it.

    class WheelForAnyPython(bdist_wheel):
        """ctypes loads the library, so it does not depend on Python's version."""

        def get_tag(self):
            return "py3", "none", PLATFORM

    setup(
        ext_modules=[kernels],
        cmdclass={"build_ext": CrossCompile, "bdist_wheel": WheelForAnyPython},
        options={"build": {"build_base": f"build/wheels/{PLATFORM}"}},
    )
else:
    setup(ext_modules=[kernels])
