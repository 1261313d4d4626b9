"""Declares the native library, which setup.cfg cannot."""

from glob import glob

from setuptools import Extension, setup

kernels = Extension(
    "sprint_bridge.nn.kernels._native",
    sources=sorted(glob("native/**/*.c", recursive=True)),
    depends=sorted(glob("native/**/*.h", recursive=True) + glob("native/*/*.inc")),
    include_dirs=["native"],
    extra_compile_args=["-std=gnu11", "-O3", "-g0", "-ffp-contract=fast"],
    libraries=["m", "pthread"],
    optional=True,  # Without a compiler the install succeeds, and TensorFlow does the work.
)
setup(ext_modules=[kernels])
