"""Version 1 of the protocol, spoken over a plain socket as docs/shared-tensors.md gives it."""

import mmap
import os
import signal
import socket
import struct
import tempfile
import uuid
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import pytest
from image_to_tensor_client import BorrowError, TensorReader, UnreachableError
from image_to_tensor_msgs.msg import SharedTensor, TensorInfo

from support.rig import PATIENCE
from support.shared_scene import Scene, assert_holds, expected, view

REQUEST, REPLY = struct.Struct("<IIQ"), struct.Struct("<IIQQQ16s")
BORROW, RELEASE = 1, 2
DONE, EXPIRED, TOO_MANY_LOANS, TOO_MANY_READERS = range(4)
Reply = namedtuple("Reply", "version status allocation tensor_bytes mapping_bytes gpu")


class PlainReader(socket.socket):
    def __init__(self, endpoint):
        super().__init__(socket.AF_UNIX)
        self.settimeout(PATIENCE)
        self.connect("\0" + endpoint)
        self.greeting, _ = self.receive()

    def receive(self):
        data, descriptors, *_ = socket.recv_fds(self, REPLY.size, 2)
        reply, memory = Reply(*REPLY.unpack(data)), None
        assert reply.version == 1
        if descriptors:
            (descriptor,) = descriptors
            memory = mmap.mmap(descriptor, reply.mapping_bytes, mmap.MAP_PRIVATE, mmap.PROT_READ)
            os.close(descriptor)
        return reply, memory

    def borrow(self, message):
        self.sendall(REQUEST.pack(BORROW, message.slot, message.sequence))
        return self.receive()

    def release(self, message):
        self.sendall(REQUEST.pack(RELEASE, message.slot, 0))


def test_a_plain_socket_borrows_and_releases(ros):
    scene = Scene(ros, shared_memory="host")
    message = scene.next()
    assert message.protocol_version == 1 and message.endpoint.startswith("image_to_tensor/")
    with PlainReader(message.endpoint) as reader:
        assert reader.greeting.status == DONE
        reply, memory = reader.borrow(message)
        assert (reply.status, reply.gpu) == (DONE, bytes(16))
        assert [reader.borrow(message)[0].status for _ in range(3)] == [DONE, DONE, TOO_MANY_LOANS]
        reader.release(message)
        reader.release(message)
        scene.advance()
        assert memory[: reply.tensor_bytes] == expected(message).tobytes()

        reader.release(message)
        mappings = {}
        for later in (scene.next() for _ in range(12)):
            reply, memory = reader.borrow(later)
            kept = mappings.setdefault((later.slot, reply.allocation), memory)
            assert kept[: reply.tensor_bytes] == expected(later).tobytes()
            reader.release(later)
        reply, memory = reader.borrow(message)
        assert (reply.status, memory) == (EXPIRED, None)


def test_the_node_turns_away_a_ninth_reader_and_an_unknown_request(ros):
    endpoint = Scene(ros).next().endpoint
    readers = [PlainReader(endpoint) for _ in range(9)]
    assert [reader.greeting.status for reader in readers] == [DONE] * 8 + [TOO_MANY_READERS]
    readers[0].sendall(REQUEST.pack(3, 0, 0))
    assert readers[0].recv(REPLY.size) == b""
    for reader in readers:
        reader.close()


def test_a_late_reply_costs_neither_a_loan_nor_a_place(ros):
    scene, reader = Scene(ros, shared_memory="host"), TensorReader()
    first, late, following = (scene.next() for _ in range(3))
    held = reader.borrow(first)
    other_places = [TensorReader().borrow(first) for _ in range(7)]
    scene.node.popen.send_signal(signal.SIGSTOP)
    os.waitpid(scene.node.popen.pid, os.WUNTRACED)
    with pytest.raises(UnreachableError, match="does not answer"):
        reader.borrow(late)
    scene.node.popen.send_signal(signal.SIGCONT)
    for tensor in [reader.borrow(following) for _ in range(2)]:
        assert_holds(view(tensor), expected(following))
    scene.advance()
    for tensor in held, *other_places:
        assert_holds(view(tensor), expected(first))


def lend_once(listener, file_bytes, mapping_bytes):
    """Lends 8192 bytes in a file of the given size, or in none, and returns the request that follows."""
    connection, _ = listener.accept()
    with connection, tempfile.TemporaryFile() as file:
        file.truncate(file_bytes or 0)
        connection.sendall(REPLY.pack(1, DONE, 0, 0, 0, b""))
        connection.recv(REQUEST.size)
        descriptors = [] if file_bytes is None else [file.fileno()]
        socket.send_fds(connection, [REPLY.pack(1, DONE, 1, 8192, mapping_bytes, b"")], descriptors)
        return REQUEST.unpack(connection.recv(REQUEST.size))


@pytest.mark.parametrize(
    ("file_bytes", "mapping_bytes", "advice"),
    [(4096, 8192, "does not fit"), (0, 8192, "does not fit"), (8192, 4096, "does not fit"), (None, 8192, "open files")],
)
def test_a_tensor_that_does_not_fit_its_memory_is_refused_and_given_back(file_bytes, mapping_bytes, advice):
    info = TensorInfo(dtype_code=1, dtype_bits=8, shape=[1, 1, 1, 8192])
    message = SharedTensor(protocol_version=1, endpoint=f"image_to_tensor/test-{uuid.uuid4()}", slot=5, info=info)
    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(PATIENCE)
        listener.bind("\0" + message.endpoint)
        listener.listen()
        next_request = threads.submit(lend_once, listener, file_bytes, mapping_bytes)
        with pytest.raises(BorrowError, match=advice):
            TensorReader().borrow(message)
        assert next_request.result()[:2] == (RELEASE, 5)
