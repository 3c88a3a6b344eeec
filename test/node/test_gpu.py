"""What only a real GPU can show. The other tests run on one too, with --backend cuda."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
from image_to_tensor_client import TensorReader, to_numpy
from image_to_tensor_msgs.msg import SharedTensor

from support import oracle
from support.rig import image, noise, preset

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("name", ["yolox", "torchvision", "yolox_ros_cuda", "jetson_imagenet", "paddle_normalize"])
def test_the_node_gives_the_cpus_bits(ros, name):
    nodes = [
        ros.start(*preset(name), "-r", f"tensor:={it}", "-r", f"__node:={it}", backend=it) for it in ("cuda", "cpu")
    ]
    on_gpu, on_cpu = ros.collect("cuda"), ros.collect("cpu")
    camera = ros.connected_camera(on_gpu, on_cpu)
    frames = [
        image(noise(1936, 1216), "bgr8", 1),
        image(noise(640, 480, 2), "bayer_grbg16", 2),
        image(noise(333, 777, 4).astype(np.float32), "rgba32f", 3),
    ]
    for frame in frames:
        assert ros.ask(camera, frame, on_gpu) == ros.ask(camera, frame, on_cpu)
    assert [node.stop() for node in nodes] == [0, 0], nodes[0].log


# The kernels that take longest to compile: the two passes of a wide filter, and a large tensor from a deep mosaic.
@pytest.mark.parametrize(
    ("name", "channels", "encoding"),
    [("yolox", 3, "bgr8"), ("detr", 1, "bayer_rggb8"), ("paddle_normalize", 2, "bayer_rggb16")],
)
def test_the_first_tensor_comes_within_two_seconds_of_a_cold_start(ros, tmp_path, name, channels, encoding):
    """A start-up bound, with an empty PTX cache."""
    tensors, camera, frame = ros.collect(), ros.camera(), image(noise(1024, 512, channels), encoding)
    start = time.monotonic()
    ros.spawn_node(*preset(name), environment={"CUDA_CACHE_PATH": str(tmp_path)})
    ros.wait_for(lambda: tensors, lambda: camera.publish(frame), period=0.03)
    print(f"{name}: first tensor after {time.monotonic() - start:.2f} s")
    assert time.monotonic() - start < 2


def test_the_gpu_can_write_to_shared_host_memory(ros):
    ros.start(shared_memory="host")
    shared, tensors = ros.collect("tensor/shared", SharedTensor), ros.collect()
    camera = ros.connected_camera(shared, tensors)
    for stamp in range(10):
        frame = image(noise(640, 480, seed=stamp), stamp=stamp)
        with TensorReader().borrow(ros.ask(camera, frame, shared)) as tensor:
            np.testing.assert_array_equal(np.asarray(tensor), to_numpy(ros.ask(camera, frame, tensors)))


def test_cupy_takes_a_shared_tensor(ros):
    cupy = pytest.importorskip("cupy")
    ros.start(resize_mode="none", layout="nhwc")
    shared, pixels = ros.collect("tensor/shared", SharedTensor), noise(64, 48)
    with TensorReader().borrow(ros.ask(ros.connected_camera(shared), image(pixels), shared)) as tensor:
        np.testing.assert_array_equal(cupy.from_dlpack(tensor).get()[0], pixels)


@contextmanager
def full_gpu(free_megabytes):
    torch = pytest.importorskip("torch")
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - (free_megabytes << 20), dtype=torch.uint8, device="cuda")
    try:
        yield
    finally:
        del ballast
        torch.cuda.empty_cache()


def test_a_lack_of_gpu_memory_passes(ros):
    node, shared = ros.start(), ros.collect("tensor/shared", SharedTensor)
    camera, frame = ros.connected_camera(shared), image(noise(8, 8))
    with full_gpu(300):
        assert ros.change(width=8000, height=8000).successful
        ros.wait_for_log(node, "the GPU is busy: out of memory", meanwhile=lambda: camera.publish(frame))
    ros.wait_for(lambda: shared and shared[-1].info.shape[3] == 8000, lambda: camera.publish(frame), period=0.2)
    assert ros.change(width=8, height=8).successful
    with TensorReader().borrow(ros.ask(camera, image(noise(8, 8), stamp=2), shared)) as tensor:
        found = pytest.importorskip("torch").from_dlpack(tensor).cpu()
    np.testing.assert_array_equal(found, oracle.letterbox(noise(8, 8), 8, 8)[0])
    assert node.totals()["dropped_output_failed"] > 0


@pytest.mark.parametrize("choice", ["auto", "cuda"])
def test_a_node_waits_for_a_full_gpu(ros, choice):
    with full_gpu(30):
        node, stopped = ros.spawn_node(backend=choice), ros.spawn_node(backend=choice)
        ros.wait_for(lambda: all("waiting, because the GPU is busy" in it.log for it in (node, stopped)))
        ros.spin(2)
        assert stopped.stop() == 0
    shared = ros.collect("tensor/shared", SharedTensor)
    assert ros.ask(ros.connected_camera(shared), image(noise(8, 8)), shared).device == "cuda"
