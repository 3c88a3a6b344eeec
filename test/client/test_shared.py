"""What `tensor/shared` guarantees its readers, in host memory or, with --backend cuda, in GPU memory."""

import copy
import itertools
import os
import signal
from pathlib import Path

import pytest
from image_to_tensor_client import BorrowError, ExpiredError, TensorReader, UnreachableError, to_numpy

from support import stress_reader
from support.rig import image
from support.shared_scene import Scene, assert_holds, expected, view


@pytest.fixture(autouse=True)
def needs_torch_on_a_gpu(backend):
    if backend == "cuda":
        pytest.importorskip("torch", reason="reading GPU memory needs PyTorch: scripts/env pip install torch")


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8"])
def test_a_shared_tensor_is_the_published_one(ros, dtype):
    scene, tensors = Scene(ros, dtype=dtype, layout="nhwc"), ros.collect()
    ros.wait_for(lambda: tensors, scene.next)
    message = scene.next()
    ros.wait_for(lambda: tensors[-1].header == message.header)
    assert (message.info, message.device) == (tensors[-1].info, ros.backend)
    with TensorReader().borrow(message) as tensor:
        assert str(view(tensor).dtype).endswith(dtype)
        assert_holds(view(tensor), to_numpy(tensors[-1]))
    with pytest.raises(BufferError, match="released"):
        tensor.__dlpack__()


def test_a_slot_is_kept_while_any_array_uses_it_and_expires_after(ros):
    scene, reader = Scene(ros), TensorReader()
    message = scene.next()
    with reader.borrow(message) as tensor:
        array = view(tensor)
        tensor.__dlpack__()
    scene.advance()
    assert_holds(array, expected(message))
    del array
    reader.borrow(scene.next()).release()
    scene.advance()
    with pytest.raises(ExpiredError, match="expired"):
        reader.borrow(message)


def test_loans_and_readers_are_capped_and_cost_the_node_nothing(ros):
    scene, readers = Scene(ros), [TensorReader() for _ in range(8)]
    loans = [(message := scene.next(), reader.borrow(message)) for reader in readers for _ in range(3)]
    latest = scene.advance()
    with pytest.raises(BorrowError, match="release one"):
        readers[0].borrow(latest)
    with pytest.raises(BorrowError, match="as many readers"):
        TensorReader().borrow(latest)
    assert max(it.slot for it in scene.messages) < 8 * 3 + 4
    for message, tensor in loans:
        assert_holds(view(tensor), expected(message))


def test_a_reader_that_writes_harms_nobody(ros):
    scene = Scene(ros)
    message = scene.next()
    write = {
        "cpu": "import ctypes, numpy; it = numpy.asarray(tensor); ctypes.memset(it.ctypes.data, 0, it.nbytes)",
        "cuda": "import torch; torch.from_dlpack(tensor).zero_(); torch.cuda.synchronize()",
    }
    child = scene.in_child(message, f"tensor = TensorReader().borrow(message); print('writing'); {write[ros.backend]}")
    assert "writing" in child.stdout, child.stderr
    for each in message, scene.next():
        with TensorReader().borrow(each) as tensor:
            assert_holds(view(tensor), expected(each))


def test_readers_outlive_a_new_shape_and_a_killed_node(ros):
    scene, reader = Scene(ros), TensorReader()
    first = scene.advance()
    held = reader.borrow(first)
    assert ros.change(width=64).successful
    for message in (scene.next() for _ in range(8)):
        with reader.borrow(message) as tensor:
            assert_holds(view(tensor), expected(message, 64))

    scene.node.stop(signal.SIGKILL)
    with pytest.raises(UnreachableError, match="subscribe to `tensor`"):
        reader.borrow(message)
    assert not [path for path in Path("/dev/shm").iterdir() if "tensor" in path.name]
    assert_holds(view(held), expected(first))
    held.release()
    message = Scene(ros).next()
    with reader.borrow(message) as tensor:
        assert_holds(view(tensor), expected(message))
    assert first.endpoint not in Path("/proc/net/unix").read_text()


def test_a_message_that_does_not_fit_is_refused(ros):
    message = Scene(ros).next()
    newer, larger, elsewhere = (copy.deepcopy(message) for _ in range(3))
    newer.protocol_version, larger.info.shape[0], elsewhere.endpoint = 2, 2, "something_else"
    for wrong, advice in (newer, "version 2"), (larger, "does not describe"), (elsewhere, "names no endpoint"):
        with pytest.raises(BorrowError, match=advice):
            TensorReader().borrow(wrong)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user and to leave the network")
def test_other_users_and_other_networks_are_told_to_use_tensor(ros):
    scene = Scene(ros)
    message, borrow, as_nobody = scene.next(), "TensorReader().borrow(message)", "import os; os.setuid(65534); "
    for child in scene.in_child(message, borrow, "unshare", "-n"), scene.in_child(message, as_nobody + borrow):
        assert "UnreachableError" in child.stderr
        assert "subscribe to `tensor`" in child.stderr
    # The node checks for itself too, and does not even greet.
    connect = "it = socket.socket(socket.AF_UNIX); it.connect('\\0' + message.endpoint); print(it.recv(48))"
    assert scene.in_child(message, f"import socket; {as_nobody}{connect}").stdout == "b''\n"


def test_ten_thousand_tensors_are_right_while_a_slow_reader_keeps_dying(ros):
    node, camera, numbers = ros.start(resize_mode="none"), ros.camera(depth=5), itertools.count(1)
    fast, slow = ros.spawn_program("stress_reader", 0), []

    def send_and_kill():
        for number in itertools.islice(numbers, 10):
            camera.publish(image(stress_reader.pixels(number), "mono8", number))
            ros.spin(0.0003)
        if not slow or "checked 20." in slow[-1].log:
            for reader in slow[-1:]:
                reader.stop(signal.SIGKILL)
            slow.append(ros.spawn_program("stress_reader", 0.05))
        assert fast.status is None and slow[-1].status is None, fast.log + slow[-1].log

    ros.wait_for(lambda: "checked 10000." in fast.log and len(slow) > 3, send_and_kill, period=0, patience=240)
    assert not [reader.log for reader in [fast, *slow] if "WRONG" in reader.log]
    assert node.totals()["dropped_malformed"] == 0
