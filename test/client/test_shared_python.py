"""The Python client with threads, forks, other CUDA contexts and captures."""

import sys
from pathlib import Path

import numpy as np
import pytest
from image_to_tensor_client import TensorReader

from support.shared_scene import Scene, assert_holds, expected

SCENARIOS = Path(__file__).with_name("scenarios.py")
READ_AT_EXIT = """
import atexit, threading, numpy

def borrow_and_sum():
    with reader.borrow(message) as another:
        return int(numpy.asarray(another).sum())

def borrow_forever():
    while True:
        borrow_and_sum()

# This is registered first, so it runs after anything that the reader or the tensor registers.
atexit.register(lambda: print({int(numpy.asarray(tensor).sum()), *(borrow_and_sum() for _ in range(10))}))
reader = TensorReader()
tensor = reader.borrow(message)
array, capsule = numpy.asarray(tensor), tensor.__dlpack__()
threading.Thread(target=borrow_forever, daemon=True).start()
"""


@pytest.mark.parametrize(
    "scenario",
    [
        "workers_get_their_own_tensors",
        "a_fork_during_another_threads_borrow_gives_a_working_reader",
        "a_childs_exit_leaves_the_parents_loan",
        "an_inherited_array_outlasts_the_parents_loan",
        "a_killed_parents_loans_and_places_end_while_its_child_lives",
        "release_may_race_with_another_threads_exports",
    ],
)
def test_in_host_memory(ros, scenario):
    Scene(ros, shared_memory="host").play(sys.executable, SCENARIOS, scenario)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "scenario",
    [
        "gpu_memory_serves_a_child_only_if_cuda_had_not_started",
        "gpu_tensors_refuse_a_child_and_stay_the_parents",
        "gpu_tensors_refuse_another_context_and_numpy",
        "gpu_tensors_refuse_a_capture_which_survives",
    ],
)
def test_in_gpu_memory(ros, scenario):
    pytest.importorskip("torch", reason="reading GPU memory needs PyTorch: scripts/env pip install torch")
    Scene(ros).play(sys.executable, SCENARIOS, scenario)


def test_readers_and_tensors_work_while_the_interpreter_exits(ros):
    scene = Scene(ros, shared_memory="host")
    message = scene.next()
    child = scene.in_child(message, READ_AT_EXIT)
    assert (child.stdout.strip(), child.returncode) == (str({int(expected(message).sum())}), 0), child.stderr


def test_asarray_gives_a_view_that_keeps_the_loan_without_numpys_dlpack(ros, monkeypatch):
    monkeypatch.delattr(np, "from_dlpack", raising=False)
    scene = Scene(ros, shared_memory="host")
    message = scene.next()
    with TensorReader().borrow(message) as tensor:
        array = np.asarray(tensor)
        assert np.shares_memory(array, np.asarray(tensor))
        assert not np.shares_memory(array, np.array(tensor))
        assert np.asarray(tensor, np.float64).dtype == np.float64
    scene.advance()
    assert_holds(array, expected(message))
    with pytest.raises(BufferError, match="released"):
        np.asarray(tensor)
