"""The Python package's tensors, and memory of the caller's."""

import gc
import pickle
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from image_to_tensor import Engine, Recipe

from support.oracle import assert_same
from support.python_helpers import SHAPE, SMALL, OnlyDLPack, OnlyOldDLPack, expected, noise


def test_a_later_call_never_changes_an_earlier_result(engine):
    frames = noise(40, 30, 50, 3)
    tensors = {}
    for n, frame in enumerate(frames):
        tensors[n] = engine.convert(SMALL, frame, encoding="rgb8")
        if n % 3:
            del tensors[n]
    for n, tensor in tensors.items():
        assert_same(tensor, expected(frames[n]))


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int8"])
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, OnlyOldDLPack], ids=["versioned", "old"])
def test_dlpack_shares_the_result_and_keeps_it_alive(dtype, wrap):
    if not hasattr(np, "from_dlpack"):
        pytest.skip("this NumPy has no DLPack")
    rgb, zero = noise(30, 50, 3), -128 if dtype == "int8" else 0
    recipe = Recipe(width=64, height=48, dtype=dtype, quant_zero_point=zero)
    tensor = Engine(backend="cpu").convert(recipe, rgb, encoding="rgb8")
    shared = np.from_dlpack(wrap(tensor))
    assert np.shares_memory(shared, np.asarray(tensor))
    assert not np.shares_memory(shared, np.array(tensor))
    del tensor
    gc.collect()
    assert_same(shared, (expected(rgb) + zero).astype(dtype))


def test_capsules_let_go_of_their_memory_whether_or_not_they_are_taken(engine):
    if not hasattr(np, "from_dlpack"):
        pytest.skip("this NumPy has no DLPack")
    frame, out = noise(30, 50), np.empty(SHAPE, np.float32)
    watched = weakref.ref(frame), weakref.ref(out)
    tensor = engine.convert(SMALL, OnlyOldDLPack(frame), out=out)
    holders = [tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0)), np.from_dlpack(tensor)]
    del frame, out, tensor
    assert [it() is None for it in watched] == [True, False]
    holders.clear()
    assert watched[1]() is None


def test_a_pickled_tensor_comes_back_on_the_host(engine):
    tensor = engine.convert(SMALL, noise(30, 50))
    copy = pickle.loads(pickle.dumps(tensor))
    assert (copy.device, copy.letterboxes) == ("cpu", tensor.letterboxes)
    assert_same(copy, tensor)


@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_out_is_written_and_nothing_beside_it(engine, wrap):
    rgb, batch = noise(30, 50, 3), np.full((3, *SHAPE[1:]), -1, np.float32)
    tensor = engine.convert(SMALL, rgb, encoding="rgb8", out=wrap(batch[1:2]))
    assert_same(batch[1:2], expected(rgb))
    assert (batch[::2] == -1).all()
    assert np.shares_memory(tensor.numpy(), batch)


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.empty(SHAPE[1:], np.float32), ValueError, "shape"),
        (np.empty(SHAPE, np.float64), TypeError, "float64"),
        (np.empty(SHAPE, ">f4"), TypeError, ">f4"),
        (np.empty(SHAPE, np.float32, order="F"), ValueError, "contiguous"),
        (np.frombuffer(bytes(36864), np.float32).reshape(SHAPE), ValueError, "read-only"),
        (np.frombuffer(bytearray(36865), np.float32, offset=1).reshape(SHAPE), ValueError, "aligned"),
        (bytearray(36864), TypeError, "bytearray"),
    ],
    ids=["shape", "type", "byte order", "order", "read-only", "alignment", "no array"],
)
def test_a_wrong_out_is_refused(engine, out, error, message):
    with pytest.raises(error, match=message):
        engine.convert(SMALL, noise(30, 50), out=out)


def test_out_may_not_overlap_a_frame(engine):
    out = np.full(SHAPE, 100, np.float32)
    with pytest.raises(ValueError, match="overlaps"):
        engine.convert(SMALL, out[0, 2], out=out)


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_geometry_leads_back_to_a_marked_region(engine, layout):
    frame = np.zeros((120, 200), np.uint8)
    frame[20:60, 40:160] = 255
    steps = {"rotate": 90, "flip": "horizontal", "placement": "center", "pad_value": 0}
    tensor = engine.convert(Recipe(width=80, height=100, layout=layout, color_order="gray", **steps), frame)
    letterbox, seen = tensor.letterboxes[0], tensor.numpy().squeeze() > 127
    rows, columns = np.nonzero(seen)
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert_same(letterbox.boxes_to_source([box]), [[40.0, 20.0, 160.0, 60.0]])
    assert_same(letterbox.points_to_source([40, 50]), [100.0, 60.0])
    for mask in seen, seen[::2, ::2]:
        assert_same(letterbox.mask_to_source(mask), frame > 0)
    assert letterbox.boxes_to_source([]).shape == (0, 4)
    with pytest.raises(ValueError, match=r"\(\.\.\., 4\)"):
        letterbox.boxes_to_source(np.zeros((2, 3)))


def test_a_dlpack_copy_says_that_it_is_one():
    tensor = Engine(backend="cpu").convert(SMALL, noise(9, 8))

    def as_out(copy):
        """The engine refuses a copy as `out`, since what it wrote there would reach nobody."""
        out = SimpleNamespace(
            __dlpack_device__=tensor.__dlpack_device__,
            __dlpack__=lambda **options: tensor.__dlpack__(**options, copy=copy),
        )
        Engine(backend="cpu").convert(SMALL, noise(9, 8), out=out)

    as_out(copy=None)
    with pytest.raises(ValueError, match="read-only"):
        as_out(copy=True)
