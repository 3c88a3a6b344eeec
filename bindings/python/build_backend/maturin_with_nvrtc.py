"""maturin's build backend, with the NVRTC that pip has installed for the build on the library path."""

import os
import sys
from pathlib import Path

from maturin import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

# NVRTC_LIBRARY would not do, since NVRTC looks for a second library of its own on this path.
candidates = (Path(entry, "nvidia/cuda_nvrtc/lib") for entry in sys.path)
folders = [os.environ.get("LD_LIBRARY_PATH"), *(str(folder) for folder in candidates if folder.is_dir())]
os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
