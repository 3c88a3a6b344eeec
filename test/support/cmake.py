"""Builds the tests' C++ programs against the installed packages, as a detector's package would be built."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support import REPOSITORY

_BUILDS = tempfile.TemporaryDirectory()


@functools.cache
def built(project="support/cpp"):
    """The build folder of a CMake project in test/."""
    source, folder = REPOSITORY / "test" / project, Path(_BUILDS.name, project)
    subprocess.run(["cmake", "-S", source, "-B", folder, f"-DPython3_EXECUTABLE={sys.executable}"], check=True)
    subprocess.run(["cmake", "--build", folder, "--parallel", str(len(os.sched_getaffinity(0)))], check=True)
    return folder


def program(name, project="support/cpp"):
    """The GPU checks bring the programs ready made, on the PATH."""
    return shutil.which(name) or built(project) / name
