"""What the tests of the Python package share. scripts/build-python installs the package."""

import gc
import multiprocessing

import numpy as np
import pytest
from image_to_tensor import Recipe

from support import oracle

PATIENCE = 120
SMALL = Recipe(width=64, height=48)
SHAPE = 1, 3, 48, 64
SLICES = {
    "region": lambda it: it[7:70, 11:90],
    "every other row": lambda it: it[::2],
    "every other column": lambda it: it[:, ::2],
    "upside down": lambda it: it[::-1],
    "mirrored": lambda it: it[:, ::-1],
    "channels reversed": lambda it: it[..., ::-1],
    "transposed": lambda it: it.transpose(1, 0, 2),
    "one row": lambda it: it[::-1][5:6],
    "one column": lambda it: it[:, 5:6],
}


def noise(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def expected(*rgbs):
    return np.concatenate([oracle.letterbox(rgb, 64, 48)[0] for rgb in rgbs])


class OnlyDLPack:
    """Hides that an array is NumPy's."""

    def __init__(self, array):
        if not hasattr(array, "__dlpack__"):
            pytest.skip("this NumPy has no DLPack")
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OnlyOldDLPack:
    """Speaks DLPack as libraries did before its version 1.0."""

    def __init__(self, tensor):
        self.tensor, self.__dlpack_device__ = tensor, tensor.__dlpack_device__

    def __dlpack__(self, stream=None):
        return self.tensor.__dlpack__(stream=stream)


def in_forked_child(work):
    gc.collect()  # Or the child might collect the GPU objects of earlier tests.
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    sender.close()
    try:
        assert receiver.poll(PATIENCE), "the child hangs"
        result = receiver.recv()
        child.join(PATIENCE)
        assert child.exitcode == 0
        return result
    finally:
        child.kill()
        child.join()
