import importlib
import shlex

import pytest

# A failed assertion in there should show its values too. This must come before the package is imported.
pytest.register_assert_rewrite("support")

from support.rig import Rig  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--backend", default="cpu", choices=("cpu", "cuda"), help="what the nodes run on")
    parser.addoption("--bag-gigabytes", type=float, default=0.3, help="the size of the large bags")
    parser.addoption("--node-prefix", default="", help="a command to run the nodes under")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and item.config.getoption("backend") != "cuda":
        pytest.skip("needs a GPU; scripts/gpu-checks runs it")


@pytest.fixture
def backend(request):
    return request.config.getoption("backend")


@pytest.fixture
def ros(request, backend):
    with Rig(backend, shlex.split(request.config.getoption("node_prefix"))) as rig:
        yield rig


@pytest.fixture
def engine(backend):
    return importlib.import_module("image_to_tensor").Engine(backend=backend)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy")
