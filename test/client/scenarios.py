"""Uses of the Python client that need a process of their own. `Scene.play` runs them. Usage: scenarios.py NAME"""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from image_to_tensor_client import BorrowError, ExpiredError, TensorReader
from image_to_tensor_msgs.msg import SharedTensor, TensorInfo

reader = TensorReader()


def next_message():
    """A new tensor's message. Its stamp is the value of every element."""
    print("next", flush=True)
    endpoint, slot, sequence, element = input().split()
    info = TensorInfo(dtype_code=2, dtype_bits=32, shape=[1, 3, 32, 32])
    message = SharedTensor(protocol_version=1, endpoint=endpoint, slot=int(slot), sequence=int(sequence), info=info)
    message.header.stamp.sec = int(element)
    return message


def advance():
    for _ in range(12):
        next_message()


def advance_until_expired(message):
    for _ in range(20):
        advance()
        with suppress(BorrowError):
            try:
                reader.borrow(message).release()
            except ExpiredError:
                return
    raise AssertionError("the loan never ended")


def shows(array, message):
    return bool((array == message.header.stamp.sec).all())


def borrows_right(message, borrower=reader):
    with borrower.borrow(message) as tensor:
        return shows(np.asarray(tensor), message)


def run_to_its_end(child, start):
    os.write(start, b".")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def fork(check):
    """Returns a function that lets the child run `check`, and gives its exit status: 0 if `check` was true."""
    started, start = os.pipe()
    if child := os.fork():
        return lambda: run_to_its_end(child, start)
    try:
        os.close(start)
        os._exit(0 if os.read(started, 1) and check() else 1)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def keep_borrowing(message):
    def borrow_forever():
        while True:
            if not borrows_right(message):
                os._exit(1)

    threading.Thread(target=borrow_forever, daemon=True).start()


def workers_get_their_own_tensors():
    messages = [next_message() for _ in range(4)]
    assert borrows_right(messages[0])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(pool.map(borrows_right, messages * 500, 50))
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert all(pool.starmap(borrows_right, [(message, reader) for message in messages]))


def a_fork_during_another_threads_borrow_gives_a_working_reader():
    theirs, ours = next_message(), next_message()
    keep_borrowing(theirs)
    for _ in range(30):
        assert fork(lambda: borrows_right(ours))() == 0


def a_childs_exit_leaves_the_parents_loan():
    message = next_message()
    with reader.borrow(message) as tensor:
        if os.fork() == 0:
            sys.exit(0)
        assert os.wait()[1] == 0
        advance()
        assert shows(np.asarray(tensor), message)


def an_inherited_array_outlasts_the_parents_loan():
    message = next_message()
    tensor = reader.borrow(message)
    arrays = [np.asarray(tensor)]

    def is_right():
        return shows(arrays[0], message) and shows(np.asarray(tensor), message)

    child = fork(lambda: is_right() and fork(is_right)() == 0)
    tensor.release()
    arrays.clear()
    advance_until_expired(message)
    assert child() == 0


def a_killed_parents_loans_and_places_end_while_its_child_lives():
    message = next_message()
    end_of_scenario, held_by_scenario = os.pipe()

    def take_every_place_and_die():
        _tensors = [TensorReader().borrow(message) for _ in range(8)]
        if os.fork() == 0:
            os.close(held_by_scenario)
            os.read(end_of_scenario, 1)
        os.kill(os.getpid(), signal.SIGKILL)

    assert fork(take_every_place_and_die)() == -signal.SIGKILL
    advance_until_expired(message)


def release_may_race_with_another_threads_exports():
    message = next_message()
    sys.setswitchinterval(1e-6)

    def export_until_released(tensor, has_exported):
        with suppress(BufferError):
            while shows(np.asarray(tensor), message):
                has_exported.set()
                tensor.__dlpack__()
            return False
        return True

    with ThreadPoolExecutor(1) as thread:
        for _ in range(1000):
            with reader.borrow(message) as tensor:
                has_exported = threading.Event()
                was_right = thread.submit(export_until_released, tensor, has_exported)
                has_exported.wait()
            assert was_right.result()
    advance_until_expired(message)


def driver(name, *arguments):
    return getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments)


def shows_on_gpu(tensor, message):
    import torch

    return shows(torch.from_dlpack(tensor), message)


def is_refused(action, advice):
    with pytest.raises(BorrowError, match=advice):
        action()
    return True


def gpu_memory_serves_a_child_only_if_cuda_had_not_started():
    message = next_message()
    assert fork(lambda: shows_on_gpu(reader.borrow(message), message))() == 0
    assert driver("cuInit", 0) == 0
    assert fork(lambda: is_refused(lambda: reader.borrow(message), "forked after CUDA"))() == 0


def gpu_tensors_refuse_a_child_and_stay_the_parents():
    message = next_message()
    tensor = reader.borrow(message)
    assert shows_on_gpu(tensor, message)

    def refuse_and_release():
        is_refused(tensor.__dlpack__, "forked after CUDA")
        is_refused(lambda: reader.borrow(message), "forked after CUDA")
        tensor.release()
        return True

    assert fork(refuse_and_release)() == 0
    advance()
    assert shows_on_gpu(tensor, message)


def gpu_tensors_refuse_another_context_and_numpy():
    message, other = next_message(), ctypes.c_void_p()
    tensor = reader.borrow(message)
    is_refused(lambda: np.asarray(tensor), "shared_memory: host")
    assert driver("cuCtxCreate_v2", ctypes.byref(other), 0, tensor.__dlpack_device__()[1]) == 0
    is_refused(tensor.__dlpack__, "primary context")
    is_refused(lambda: reader.borrow(message), "primary context")
    assert driver("cuCtxDestroy_v2", other) == 0
    assert shows_on_gpu(tensor, message)


def gpu_tensors_refuse_a_capture_which_survives():
    import torch

    message, graph, counter = next_message(), torch.cuda.CUDAGraph(), torch.zeros(1, device="cuda")
    counter.add_(1)
    with torch.cuda.graph(graph):
        counter.add_(1)
        with reader.borrow(message) as tensor:
            is_refused(lambda: torch.from_dlpack(tensor), "graph is being captured")
    graph.replay()
    assert counter.item() == 2
    assert shows_on_gpu(reader.borrow(message), message)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
