"""Real photographs, from scikit-image's bundled ones, and bags of them, written and read by `rosbags`."""

import array

import cv2
import numpy as np
import rig
import skimage.data
from rosbags.rosbag2 import CompressionFormat, CompressionMode, Reader, StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from sensor_msgs.msg import CompressedImage, Image

TYPES = get_typestore(Stores.ROS2_JAZZY)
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
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage.upper()])
    if compression:
        writer.set_compression(CompressionMode[compression.upper()], CompressionFormat.ZSTD)
    with writer:
        for topic, messages in topics.items():
            connection = None
            for n, message in enumerate(messages):
                kind = f"sensor_msgs/msg/{type(message).__name__}"
                connection = connection or writer.add_connection(topic, kind, typestore=TYPES)
                writer.write(connection, times[n] if times else n * 10_000_000, serialize(message, kind))
    return path


def serialize(message, kind):
    stamp = TYPES.types["builtin_interfaces/msg/Time"](message.header.stamp.sec, message.header.stamp.nanosec)
    fields = {name: getattr(message, name) for name in message.get_fields_and_field_types()}
    fields["header"] = TYPES.types["std_msgs/msg/Header"](stamp, message.header.frame_id)
    fields["data"] = np.frombuffer(message.data, np.uint8)
    return TYPES.serialize_cdr(TYPES.types[kind](**fields), kind)


def read_bag(path):
    with Reader(path) as reader:
        for connection, _, data in reader.messages():
            it = TYPES.deserialize_cdr(data, connection.msgtype)
            header = rig.header(0, it.header.frame_id)
            header.stamp.sec, header.stamp.nanosec = it.header.stamp.sec, it.header.stamp.nanosec
            size = {"width": it.width, "height": it.height, "step": it.step}
            yield Image(header=header, encoding=it.encoding, data=array.array("B", it.data.tobytes()), **size)
