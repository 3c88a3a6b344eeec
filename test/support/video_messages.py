"""The three messages that carry video."""

import array

from ffmpeg_image_transport_msgs.msg import FFMPEGPacket
from foxglove_msgs.msg import CompressedVideo
from sensor_msgs.msg import CompressedImage

from support import rig

KINDS = FFMPEGPacket, CompressedVideo, CompressedImage


def message_of(packet, kind=FFMPEGPacket, label=None, seconds=None, frame_id="camera"):
    """As ffmpeg_image_transport, Foxglove or Isaac ROS would send it."""
    header, data = rig.header(packet.seconds if seconds is None else seconds, frame_id), array.array("B", packet.data)
    if kind is FFMPEGPacket:
        return kind(header=header, encoding=label or "libx264", pts=packet.number, flags=int(packet.is_key), data=data)
    if kind is CompressedVideo:
        return kind(timestamp=header.stamp, frame_id=frame_id, format=label or "h264", data=data)
    return kind(header=header, format=label or "h264", data=data)
