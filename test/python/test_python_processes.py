"""The Python package with threads, forks and spawned workers."""

import multiprocessing
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from image_to_tensor import Engine, Recipe

from support import oracle
from support.oracle import assert_same
from support.python_helpers import PATIENCE, SMALL, expected, in_forked_child, noise

# Later Pythons warn of any fork in a process that has threads, which is what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def test_threads_share_an_engine(backend):
    engine = Engine(backend=backend, threads=2)
    frames = [noise(40 + n % 5, 60, 3, seed=n) for n in range(60)]
    with ThreadPoolExecutor(4) as pool:
        tensors = list(pool.map(lambda frame: engine.convert(SMALL, frame, encoding="rgb8"), frames))
    assert_same(np.concatenate([tensor.numpy() for tensor in tensors]), expected(*frames))


def test_another_thread_runs_during_a_conversion():
    engine, frame, out = Engine(backend="cpu"), noise(480, 640), np.empty((1, 3, 640, 640), np.float32)
    recipe, may_run, ran = Recipe(), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(may_run.wait()))
    interval = sys.getswitchinterval()
    # Python now never takes the GIL from this thread, so the other can run only if a conversion gives it up.
    sys.setswitchinterval(1000)
    try:
        other.start()
        may_run.set()
        for _ in range(1000):
            if not ran:
                engine.convert(recipe, frame, out=out)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_an_engine_that_is_busy_during_a_fork_works_in_the_child():
    engine, rgb, is_over = Engine(backend="cpu", threads=3), noise(600, 800, 3), threading.Event()

    def convert():
        return engine.convert(Recipe(), rgb, encoding="rgb8").numpy()

    def keep_busy():
        while not is_over.is_set():
            convert()

    busy = threading.Thread(target=keep_busy)
    busy.start()
    try:
        results = [in_forked_child(convert) for _ in range(3)]
    finally:
        is_over.set()
        busy.join()
    for found in results:
        assert_same(found, oracle.letterbox(rgb)[0])


def test_a_child_can_drop_what_it_inherited(backend):
    engine = Engine(backend=backend, threads=3)
    inherited, watched = [engine, engine.convert(SMALL, noise(300, 400), stream=0)], weakref.ref(engine)
    del engine

    def drop():
        inherited.clear()
        return watched() is None

    assert in_forked_child(drop)
    assert_same(inherited[1], inherited[0].convert(SMALL, noise(300, 400)))


def test_a_spawned_process_takes_an_engine_and_a_recipe(engine):
    grey = noise(30, 50)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        tensor = pool.apply_async(engine.convert, (SMALL, grey)).get(PATIENCE)
    assert_same(tensor, expected(np.dstack([grey] * 3)))


@pytest.mark.filterwarnings("ignore::image_to_tensor.PreprocessingWarning")
@pytest.mark.parametrize("choice", ["cpu", "auto"])
def test_a_data_loaders_forked_workers_use_the_parents_engine(torch, choice):
    engine, frames = Engine(backend=choice, threads=2), noise(8, 30, 50, 3)
    engine.convert(SMALL, frames, encoding="rgb8")

    class Pictures(torch.utils.data.Dataset):
        def __len__(self):
            return len(frames)

        def __getitem__(self, index):
            return torch.from_dlpack(engine.convert(SMALL, frames[index], encoding="rgb8"))[0]

    workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": PATIENCE}
    batches = list(torch.utils.data.DataLoader(Pictures(), batch_size=2, **workers))
    assert_same(torch.cat(batches).numpy(), expected(*frames))
