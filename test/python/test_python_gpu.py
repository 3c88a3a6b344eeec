"""The Python package with PyTorch's and CuPy's memory and streams."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from image_to_tensor import Engine, GpuError, PreprocessingWarning

from support import oracle
from support.oracle import assert_same
from support.python_helpers import SHAPE, SLICES, SMALL, expected, in_forked_child, noise

# Later Pythons warn of any fork in a process that has threads, which is what these tests are about.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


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
    for first in (
        batch.permute(0, 3, 1, 2).contiguous(),
        torch.from_numpy(rgbs).permute(0, 3, 1, 2).contiguous().pin_memory(),
    ):
        assert_same(engine.convert(SMALL, first[:, :, 5:, 7:], encoding="rgb8"), expected(*rgbs[:, 5:, 7:]))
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
        engine.convert(SMALL, batch[0, 0].fill_(99), out=batch[:1])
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


@pytest.mark.gpu
@pytest.mark.parametrize("step", [1, 2], ids=["read in place", "repacked"])
def test_a_pinned_frame_is_read_after_its_stream_has_written_it(torch, step):
    rgb = noise(90, 120, 3)
    engine, source, _ = warmed_up(torch, rgb)
    pinned, out, stream = (
        torch.zeros(90, 120, 3, dtype=torch.uint8).pin_memory(),
        torch.empty(SHAPE).cuda(),
        torch.cuda.Stream(),
    )
    engine.convert(SMALL, pinned[:, ::step], encoding="rgb8", out=out)
    with torch.cuda.stream(stream):
        keep_stream_busy(torch)
        pinned.copy_(source, non_blocking=True)
        engine.convert(SMALL, pinned[:, ::step], encoding="rgb8", out=out, stream=stream)
        assert step == 2 or not stream.query()
        assert_same(out.cpu().numpy(), expected(np.ascontiguousarray(rgb[:, ::step])))


@pytest.mark.gpu
def test_later_calls_on_a_busy_stream_do_not_wait_either(torch):
    frames, stream = [noise(720, 1280, 3, seed=seed) for seed in range(4)], torch.cuda.Stream()
    engine, outs = warmed_up(torch, frames[0])[0], torch.empty(4, *SHAPE, device="cuda")
    engine.convert(SMALL, frames[0], encoding="rgb8", out=outs[0])
    with torch.cuda.stream(stream):
        keep_stream_busy(torch)
        for frame, out in zip(frames, outs, strict=True):
            engine.convert(SMALL, frame, encoding="rgb8", out=out, stream=stream)
        assert not stream.query()
        assert_same(outs[:, 0].cpu().numpy(), expected(*frames))


@pytest.mark.gpu
def test_a_capture_survives_an_engines_whole_life_on_another_thread(torch):
    rgb, counter, graph = noise(90, 120, 3), torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()

    def convert():
        engine = Engine(backend="cuda")
        return [engine.convert(SMALL, rgb, encoding="rgb8").numpy() for _ in range(20)][-1]

    with ThreadPoolExecutor(1) as other, torch.cuda.graph(graph):
        counter.add_(1)
        found = other.submit(convert).result()
        counter.add_(1)
    graph.replay()
    assert counter.item() == 2
    assert_same(found, expected(rgb))


@pytest.mark.gpu
def test_an_engine_on_the_second_gpu_needs_no_current_device(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    rgb = noise(90, 120, 3)
    found = Engine(backend="cuda", gpu=1).convert(SMALL, torch.from_numpy(rgb).to("cuda:1"), encoding="rgb8")
    assert (found.device, torch.cuda.current_device()) == ("cuda:1", 0)
    assert_same(found, expected(rgb))
