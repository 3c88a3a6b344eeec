"""The Python package, against OpenCV and the offline tool. scripts/build-python installs it."""

import array
import dataclasses
import gc
import hashlib
import json
import multiprocessing
import pickle
import re
import subprocess
import sys
import threading
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import oracle
import pytest
from image_to_tensor import Engine, GpuError, PreprocessingWarning, Recipe
from oracle import assert_same

PATIENCE = 120
SMALL = Recipe(width=64, height=48)
SHAPE = 1, 3, 48, 64
# Later Pythons warn of any fork in a process that has threads, which is what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def engine(backend):
    return Engine(backend=backend)


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason="needs PyTorch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="needs CuPy")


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


@pytest.mark.parametrize("file", ["README.md", "docs/python.md"])
def test_the_manuals_first_example_runs(tmp_path, file):
    page = (Path(__file__).parent.parent / file).read_text()
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    result = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    shape, box = result.stdout.splitlines()
    assert shape == "(1, 3, 416, 416)"
    assert [float(number) for number in box.strip("[]").split()] == pytest.approx([0, 0, 640, 360])


# Recipes


def test_a_file_gives_the_recipe_of_the_named_node(tmp_path):
    file = tmp_path / "robot.yaml"
    section = "/{}/image_to_tensor:\n  ros__parameters: {{width: {}, queue_size: 5}}\n"
    file.write_text(section.format("front", 32) + section.format("rear", 96))
    assert Recipe.load(file, node="/rear/image_to_tensor", height=16) == Recipe(width=96, height=16)
    with pytest.raises(ValueError, match=r"robot\.yaml.*node="):
        Recipe.load(file)
    with pytest.raises(FileNotFoundError):
        Recipe.load(tmp_path / "absent.yaml")


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ({"widht": 3}, ValueError, "^`widht` is not a parameter.*width"),
        ({"width": 0}, ValueError, "^`width` is 0: expected"),
        ({"mean": [0.5, 0.5, 0.5]}, ValueError, "divide_by"),
        ({"backend": "cpu"}, ValueError, "give it to Engine"),
        ({"width": object()}, TypeError, "`width`"),
    ],
)
def test_a_wrong_parameter_is_named(values, error, message):
    with pytest.raises(error, match=message):
        Recipe(**values)


def test_a_recipe_takes_numpys_values_and_pickles():
    recipe = Recipe.preset("torchvision", width=np.int64(32), std=np.full(3, 1e-5), dtype=np.float16, rotate=90)
    assert (recipe.values["width"], recipe.values["std"], recipe.values["dtype"]) == (32, [1e-5] * 3, "float16")
    assert {pickle.loads(pickle.dumps(recipe)), Recipe(**recipe.values)} == {recipe}
    assert recipe != SMALL


def test_a_doubtful_recipe_warns_at_the_callers_line():
    with pytest.warns(PreprocessingWarning, match="`quant_scale` is set, but has no effect") as caught:
        Recipe(quant_scale=0.5)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("options", [{"backend": "gpu"}, {"backend": "cpu", "threads": -1}, {"gpu": 256}])
def test_a_wrong_engine_option_is_named(options):
    with pytest.raises(ValueError, match=list(options)[-1]):
        Engine(**options)


def test_a_missing_gpu_is_an_error_or_a_warning():
    with pytest.raises(GpuError, match="not available"):
        Engine(backend="cuda", gpu=255)
    with pytest.warns(PreprocessingWarning, match="using the CPU, because") as caught:
        assert Engine(gpu=255).backend == "cpu"
    assert [warning.filename for warning in caught] == [__file__]


# Frames


@pytest.mark.parametrize("encoding", oracle.TO_RGB)
def test_each_encoding_in_opencvs_shape_and_as_part_of_wider_rows(engine, encoding):
    channels = oracle.TO_RGB[encoding][0]
    wide = noise(90, 140, channels) if channels > 1 else noise(90, 140)
    part = wide[:, 10:110]
    rgb = oracle.to_rgb(part.tobytes(), 100, 100 * channels, encoding)
    assert_same(engine.convert(SMALL, [part, part.copy()], encoding=encoding), expected(rgb, rgb))


def test_nv24_has_two_rows_for_each_of_chroma(engine):
    part = noise(90, 140)[:, :100]
    message = SimpleNamespace(width=100, height=30, step=100, encoding="nv24", is_bigendian=0, data=part.tobytes())
    assert_same(engine.convert(SMALL, part, encoding="nv24"), engine.convert(SMALL, message))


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


@pytest.mark.parametrize("name", SLICES)
@pytest.mark.parametrize("wrap", [np.asarray, OnlyDLPack])
def test_any_slice_gives_what_its_copy_would(engine, name, wrap):
    view = SLICES[name](noise(81, 123, 3))
    assert_same(engine.convert(SMALL, wrap(view), encoding="rgb8"), expected(view))


def test_rows_that_share_their_memory(engine):
    stripes = np.broadcast_to(noise(1, 100, 3), (50, 100, 3))
    assert_same(engine.convert(SMALL, stripes, encoding="rgb8"), expected(stripes))


@pytest.mark.parametrize(
    ("dtype", "gain", "encoding"),
    [("<u2", 257, "rgb16"), (">u2", 257, "rgb16"), ("<f4", 1, "rgb32f"), (">f4", 1, "rgb32f")],
)
def test_deep_samples_in_either_byte_order(engine, dtype, gain, encoding):
    rgb = noise(48, 70, 3)
    # The low bit makes the two bytes of a sample differ.
    samples = ((rgb.astype(np.int64) * gain) ^ (gain > 1)).astype(dtype)
    for columns in slice(3, 67), slice(66, 2, -1):
        found = engine.convert(SMALL, samples[:, columns], encoding=encoding)
        np.testing.assert_allclose(found.numpy(), expected(rgb[:, columns]), atol=0.01)


def test_only_a_grey_array_needs_no_encoding(engine):
    grey, colour = noise(50, 70), noise(50, 70, 3)
    assert_same(engine.convert(SMALL, [grey, grey[..., None]]), expected(*[np.dstack([grey] * 3)] * 2))
    with pytest.raises(ValueError, match="give encoding="):
        engine.convert(SMALL, colour)
    of_bgr = Recipe(width=64, height=48, input_encoding="bgr8")
    assert_same(engine.convert(of_bgr, colour), expected(colour[..., ::-1]))
    assert_same(engine.convert(of_bgr, colour, encoding="rgb8"), expected(colour))


def test_four_axes_are_a_batch(engine):
    frames = noise(5, 40, 60, 3)[::-2, 3:]
    assert_same(engine.convert(SMALL, frames, encoding="rgb8"), expected(*frames))


def test_a_list_mixes_files_messages_and_padding(engine):
    bgr = noise(40, 60, 3)
    png, jpeg = (cv2.imencode(extension, bgr)[1] for extension in (".png", ".jpg"))
    fields = {"width": 50, "height": 40, "step": 180, "encoding": "bgr8", "is_bigendian": False}
    frames = [
        png.tobytes(),
        bytearray(jpeg),
        SimpleNamespace(format="png", data=png.ravel()),
        SimpleNamespace(**fields, data=array.array("B", bgr.tobytes())),
        None,
    ]
    rgb, decoded = bgr[..., ::-1], cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[..., ::-1]
    tensor = engine.convert(SMALL, frames)
    assert_same(tensor, expected(rgb, decoded, rgb, rgb[:, :50], np.full_like(rgb, 114)))
    assert [letterbox.source_width for letterbox in tensor.letterboxes] == [60, 60, 60, 50, 0]


@pytest.mark.parametrize(
    ("frames", "encoding", "error", "message"),
    [
        (noise(3, 40, 60), "rgb8", ValueError, r"\(height, width, 3\)"),
        (noise(40, 60), "rgb8", ValueError, r"\(height, width, 3\)"),
        (noise(40, 60, 6), "rgb16", TypeError, "uint16"),
        (noise(40, 60), "nv12", ValueError, r"height \* 3 / 2"),
        (noise(60, 61), "nv12", ValueError, "width must be even"),
        (noise(0, 60, 3), "rgb8", ValueError, "none of them 0"),
        (noise(60), None, ValueError, "not a frame"),
        (noise(1, 20_000), None, ValueError, "outside the limits"),
        (np.zeros((4, 4, 3)), "rgb8", TypeError, "float64"),
        (noise(4, 4, 3), "rgb", ValueError, "^`encoding` is .*rgb8"),
        ("photo.jpg", None, TypeError, "type str"),
        (b"", None, ValueError, "neither JPEG nor PNG"),
        (b"\xff\xd8\xff", None, ValueError, "cannot be decoded"),
        ([], None, ValueError, "1 to 256"),
        ([None], None, ValueError, "1 to 256"),
        (noise(257, 2, 2, 1), None, ValueError, "1 to 256"),
        (
            SimpleNamespace(width=9, height=9, step=9, encoding="mono8", is_bigendian=0, data=bytes(5)),
            None,
            ValueError,
            "5 bytes",
        ),
    ],
)
def test_a_wrong_frame_is_a_clear_exception(engine, frames, encoding, error, message):
    with pytest.raises(error, match=message):
        engine.convert(SMALL, frames, encoding=encoding)


def test_a_doubtful_frame_warns_once(engine):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(3):
            engine.convert(SMALL, np.full((8, 8), 0.5, np.float32))
    assert [(warning.category, warning.filename) for warning in caught] == [(PreprocessingWarning, __file__)]
    assert "0..1" in str(caught[0].message)


def test_a_bags_messages_give_the_hashes_of_the_offline_tool(engine, backend, tmp_path):
    rosbag2 = pytest.importorskip("rosbags.rosbag2")
    recordings = pytest.importorskip("recordings")
    of_rclpy = recordings.photograph_frames()
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": of_rclpy})
    settings = "--preset", "ultralytics", "-p", f"backend:={backend}", "--hashes-only"
    subprocess.run(["image_to_tensor", "convert", bag, "--output", tmp_path / "out", *settings], check=True)
    records = [json.loads(line) for line in (tmp_path / "out/frames.jsonl").read_text().splitlines()]
    with rosbag2.Reader(bag) as reader:
        of_rosbags = [recordings.TYPES.deserialize_cdr(data, it.msgtype) for it, _, data in reader.messages()]

    recipe = Recipe.load(tmp_path / "out/params.yaml")
    assert recipe == Recipe.preset("ultralytics")
    for message, record in zip(of_rclpy + of_rosbags, records * 2, strict=True):
        tensor = engine.convert(recipe, message)
        assert "sha256:" + hashlib.sha256(tensor.numpy()).hexdigest() == record["hash"]
        letterbox = json.loads(json.dumps(dataclasses.asdict(tensor.letterboxes[0])))
        assert letterbox == {**record["letterbox"], "tensor_width": 640, "tensor_height": 640}


# Results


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
        letterbox.boxes_to_source(np.zeros((2, 6)))


# Threads and processes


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


# The GPU


def keep_stream_busy(torch):
    """Whatever is queued next on the current stream runs long after the calls that follow have returned."""
    torch.cuda._sleep(400_000_000)


def warmed_up(torch, rgb):
    """Loading a kernel, allocating or freeing may wait for the whole GPU, which would hide a missing wait of ours."""
    gc.collect()
    engine, source = Engine(backend="cuda"), torch.from_numpy(rgb).cuda()
    for _ in range(20):
        torch.from_dlpack(engine.convert(SMALL, source, encoding="rgb8")).clone()
    frame = torch.zeros_like(source)
    torch.cuda.synchronize()
    return engine, source, frame


@pytest.mark.gpu
def test_gpu_results_are_shared_with_torch_and_cupy_and_outlive_their_engine(torch, cupy):
    rgb = noise(81, 123, 3)
    tensor = Engine(backend="cuda").convert(SMALL, rgb, encoding="rgb8")
    assert tensor.device == "cuda:0"
    of_torch, of_cupy = torch.from_dlpack(tensor), cupy.from_dlpack(tensor)
    assert of_torch.is_cuda and of_torch.data_ptr() == of_cupy.data.ptr
    assert_same(np.asarray(tensor), expected(rgb))
    letterbox = tensor.letterboxes[0]
    del tensor
    gc.collect()
    assert_same(of_torch.cpu().numpy(), expected(rgb))
    assert_same(of_cupy.get(), expected(rgb))
    box = [1.0, 2.0, 30.0, 40.0]
    for on_gpu in torch.tensor(box, device="cuda", requires_grad=True), cupy.asarray(box):
        assert_same(letterbox.boxes_to_source(on_gpu), letterbox.boxes_to_source(box))


@pytest.mark.gpu
@pytest.mark.parametrize("name", SLICES)
def test_gpu_frames_of_cupys_in_any_slice(engine, cupy, name):
    rgb = noise(81, 123, 3)
    assert_same(engine.convert(SMALL, SLICES[name](cupy.asarray(rgb)), encoding="rgb8"), expected(SLICES[name](rgb)))


@pytest.mark.gpu
def test_gpu_frames_of_torchs(engine, torch):
    rgbs, nv12 = noise(3, 81, 123, 3), noise(90, 140)
    batch = torch.from_numpy(rgbs).cuda()
    assert_same(engine.convert(SMALL, batch[:, 5:, 7:], encoding="rgb8"), expected(*rgbs[:, 5:, 7:]))
    planar = batch[0].permute(2, 0, 1).contiguous()
    mixed = [planar.permute(1, 2, 0), torch.from_numpy(rgbs[1]).pin_memory(), batch[2]]
    assert_same(engine.convert(SMALL, mixed, encoding="rgb8"), expected(*rgbs))
    found = engine.convert(SMALL, torch.from_numpy(nv12).cuda()[:, 10:110], encoding="nv12")
    assert_same(found, expected(oracle.to_rgb(nv12[:, 10:110].tobytes(), 100, 100, "nv12")))
    found = engine.convert(SMALL, batch[0].float(), encoding="rgb32f")
    assert_same(found, Engine(backend="cpu").convert(SMALL, rgbs[0].astype(np.float32), encoding="rgb32f"))


@pytest.mark.gpu
def test_gpu_memory_as_out(engine, torch, cupy):
    rgb, batch = noise(30, 50, 3), torch.full((3, *SHAPE[1:]), -1.0, device="cuda")
    tensor = engine.convert(SMALL, rgb, encoding="rgb8", out=batch[1:2])
    assert torch.from_dlpack(tensor).data_ptr() == batch[1].data_ptr()
    found = batch.cpu().numpy()
    assert_same(found[1:2], expected(rgb))
    assert (found[::2] == -1).all()

    out, stream = cupy.empty(SHAPE, np.float32), cupy.cuda.Stream(non_blocking=True)
    engine.convert(SMALL, rgb, encoding="rgb8", out=out, stream=stream)
    stream.synchronize()
    assert_same(out.get(), expected(rgb))

    with pytest.raises(ValueError, match="overlaps"):
        engine.convert(SMALL, batch[0, 0], out=batch[:1])
    with pytest.raises(GpuError, match="runs on the CPU"):
        Engine(backend="cpu").convert(SMALL, rgb, encoding="rgb8", out=out)


@pytest.mark.gpu
@pytest.mark.parametrize("is_default_stream", [True, False])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_gpu_work_waits_for_the_stream_that_makes_the_frame(torch, is_default_stream, is_transposed):
    rgb = noise(81, 123, 3)
    engine, source, frame = warmed_up(torch, rgb)
    with torch.cuda.stream(torch.cuda.default_stream() if is_default_stream else torch.cuda.Stream()):
        keep_stream_busy(torch)
        frame.copy_(source)
        tensor = engine.convert(SMALL, frame.transpose(0, 1) if is_transposed else frame, encoding="rgb8")
    assert_same(tensor, expected(rgb.transpose(1, 0, 2) if is_transposed else rgb))


@pytest.mark.gpu
def test_gpu_work_on_a_stream_returns_at_once_and_holds_up_its_consumer(torch):
    rgb = noise(81, 123, 3)
    engine, source, frame = warmed_up(torch, rgb)
    out, copy = torch.zeros(SHAPE, device="cuda"), torch.zeros(SHAPE, device="cuda")
    producer, consumer = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        keep_stream_busy(torch)
        frame.copy_(source)
    tensor = engine.convert(SMALL, frame, encoding="rgb8", out=out, stream=producer)
    assert not producer.query()
    with torch.cuda.stream(consumer):
        copy.copy_(torch.from_dlpack(tensor))
    consumer.synchronize()
    assert_same(copy.cpu().numpy(), expected(rgb))


@pytest.mark.gpu
def test_gpu_frames_are_kept_until_the_queued_work_has_read_them(torch):
    rgb = noise(81, 123, 3)
    engine, source, _ = warmed_up(torch, rgb)
    frame, stream = source.clone(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        keep_stream_busy(torch)
    tensor = engine.convert(SMALL, frame, encoding="rgb8", stream=stream)
    del frame
    # PyTorch would give these the frame's memory, were it free.
    others = [torch.zeros_like(source) for _ in range(8)]
    assert_same(tensor, expected(rgb))
    assert not any(other.cpu().any() for other in others)


@pytest.mark.gpu
def test_gpu_memory_is_not_reused_while_a_consumer_has_yet_to_read_it(torch):
    rgb = noise(81, 123, 3)
    engine, source, black = warmed_up(torch, rgb)
    copy = torch.zeros(SHAPE, device="cuda")
    torch.cuda.synchronize()
    tensor = engine.convert(SMALL, source, encoding="rgb8")
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_stream_busy(torch)
        copy.copy_(torch.from_dlpack(tensor))
    del tensor
    addresses = {torch.from_dlpack(engine.convert(SMALL, black, encoding="rgb8")).data_ptr() for _ in range(60)}
    torch.cuda.synchronize()
    assert_same(copy.cpu().numpy(), expected(rgb))
    assert len(addresses) < 20


@pytest.mark.gpu
def test_gpu_engines_fall_back_or_refuse_after_a_fork():
    rgb, automatic, insisting = noise(30, 50, 3), Engine(), Engine(backend="cuda")
    inherited = automatic.convert(SMALL, rgb, encoding="rgb8")
    assert inherited.device == "cuda:0"

    def in_child():
        with pytest.raises(GpuError, match="spawn"):
            insisting.convert(SMALL, rgb, encoding="rgb8")
        with pytest.raises(GpuError, match="fork"):
            inherited.numpy()
        with pytest.warns(PreprocessingWarning, match="using the CPU.*fork"):
            return automatic.convert(SMALL, rgb, encoding="rgb8")

    assert_same(in_forked_child(in_child), expected(rgb))
    assert_same(insisting.convert(SMALL, rgb, encoding="rgb8"), inherited)
