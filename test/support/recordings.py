"""Real photographs, from scikit-image's bundled ones, and bags of them, written and read by `rosbags`."""

import array
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from ament_index_python import get_package_share_directory
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from sensor_msgs.msg import CompressedImage, Image

from support import REPOSITORY, rig

TYPES = get_typestore(Stores.ROS2_JAZZY)
for name in "Region", "Regions":
    definition = Path(get_package_share_directory("image_to_tensor_msgs"), "msg", f"{name}.msg").read_text()
    TYPES.register(get_types_from_msg(definition, f"image_to_tensor_msgs/msg/{name}"))
for file in REPOSITORY.glob("test/support/video_msgs/*/msg/*.msg"):
    TYPES.register(get_types_from_msg(file.read_text(), f"{file.parents[1].name}/msg/{file.stem}"))
FROM_RGB = {
    "rgb8": np.copy,
    "bgr8": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR),
    "rgba8": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA),
    "bgra8": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA),
    "mono8": lambda rgb: cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY),
}


def photographs():
    names = "coffee", "chelsea", "astronaut", "rocket", "hubble_deep_field"
    return {
        "motorcycle": skimage.data.stereo_motorcycle()[0],
        **{name: getattr(skimage.data, name)() for name in names},
    }


def photograph_frames():
    """Each photograph in another encoding, some with padded rows."""
    frames = []
    for n, (name, rgb) in enumerate(photographs().items()):
        encoding = list(FROM_RGB)[n % len(FROM_RGB)]
        rows = np.pad(FROM_RGB[encoding](rgb).reshape(len(rgb), -1), ((0, 0), (0, n % 2 * 7)))
        frames.append(rig.image(rows, encoding, 100 + n / 10, name, width=rgb.shape[1]))
    return frames


def compressed(bgr, extension, format_text, stamp=1.0, settings=()):
    data = cv2.imencode(extension, bgr, settings)[1].tobytes()
    return CompressedImage(header=rig.header(stamp), format=format_text, data=array.array("B", data))


def write_bag(path, topics, storage="mcap", compression=None, times=None):
    """`topics` maps names to rclpy messages, recorded at `times`. `compression` is file, message or storage."""
    timed = [
        (times[n] if times else n * 10_000_000, topic, message)
        for topic, messages in topics.items()
        for n, message in enumerate(messages)
    ]
    return write_timed(path, timed, storage, compression)


def write_timed(path, timed, storage="mcap", compression=None):
    """`timed` has each message's time of recording in nanoseconds, its topic, and the rclpy message."""
    writer, connections = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()]), {}
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    with writer:
        for time, topic, message in timed:
            kind = kind_of(message)
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=TYPES)
            writer.write(connections[topic], time, serialize(message, kind))
    return path


def kind_of(message):
    return f"{type(message).__module__.split('.')[0]}/msg/{type(message).__name__}"


def serialize(message, kind):
    def translated(value):
        if hasattr(value, "get_fields_and_field_types"):
            fields = {name: translated(getattr(value, name)) for name in value.get_fields_and_field_types()}
            return TYPES.types[kind_of(value)](**fields)
        if isinstance(value, list):
            return list(map(translated, value))
        return np.asarray(value) if isinstance(value, array.array) else value

    return TYPES.serialize_cdr(translated(message), kind)


def read_bag(path):
    with Reader(path) as reader:
        for connection, _, data in reader.messages():
            it = TYPES.deserialize_cdr(data, connection.msgtype)
            header = rig.header(0, it.header.frame_id)
            header.stamp.sec, header.stamp.nanosec = it.header.stamp.sec, it.header.stamp.nanosec
            size = {"width": it.width, "height": it.height, "step": it.step}
            yield Image(header=header, encoding=it.encoding, data=array.array("B", it.data.tobytes()), **size)
