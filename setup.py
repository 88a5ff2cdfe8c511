"""Builds the compiled kernels. All other metadata is in pyproject.toml."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# No -march=native and no -ffast-math: the instruction set is chosen at run time, and sums keep their order.
FLAGS = ["-O3", "-std=gnu11", "-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fno-wrapv"]
FLAGS += ["-Wall", "-g0"]
FLAGS += os.environ.get("EVALKIT_CFLAGS", "").split()  # last, so that they win


def extension(binding: Path) -> Extension:
    """csrc/NAME.pyx and the C files in csrc/NAME/ become the module evalkit._NAME."""
    folder = binding.with_suffix("")
    return Extension(
        f"evalkit._{binding.stem}",
        sources=[path.as_posix() for path in [binding, *sorted(folder.glob("*.c"))]],
        depends=[path.as_posix() for path in sorted(folder.glob("*.h"))],
        include_dirs=["csrc"],
        extra_compile_args=FLAGS,
    )


EXTENSIONS = [extension(path) for path in sorted(Path("csrc").glob("*.pyx"))]
setup(
    options={"build_ext": {"parallel": True}},
    ext_modules=cythonize(EXTENSIONS, build_dir="build", include_path=["csrc"]),
)
