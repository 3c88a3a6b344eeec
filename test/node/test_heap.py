"""The executable keeps the memory of one frame for the next. Page faults are counted, so nothing here is timed."""

import array
import mmap
import statistics

import cv2
import numpy as np
from image_to_tensor_msgs.msg import SharedTensor
from sensor_msgs.msg import CompressedImage

from support.rig import header, image, seconds


def usual_page_faults(ros, node, cameras, frame):
    """For one batch, once the node has settled. The median leaves out the middleware's growing pools."""
    shared = ros.collect("tensor/shared", SharedTensor)

    def send(stamp):
        frame.header = header(stamp)
        for camera in cameras:
            camera.publish(frame)

    def faults_of(stamp):
        before = node.page_faults()
        send(stamp)
        ros.wait_for(lambda: shared and seconds(shared[-1]) == stamp)
        return node.page_faults() - before

    ros.connect(send, shared)
    return statistics.median([faults_of(2e6 + number) for number in range(12)][5:])


def test_the_frames_of_a_rig_are_not_faulted_in_each_time(ros):
    topics, pixels = [f"/camera{number}/image/compressed" for number in range(4)], np.zeros((1080, 1920, 3), np.uint8)
    node = ros.start(image_topics=topics, width=64, height=64)
    frame = CompressedImage(format="jpeg", data=array.array("B", cv2.imencode(".jpg", pixels)[1].tobytes()))
    cameras = [ros.camera(topic, CompressedImage) for topic in topics]
    assert usual_page_faults(ros, node, cameras, frame) < pixels.nbytes / mmap.PAGESIZE / 10


def test_nor_is_a_frame_of_more_than_32_mib(ros):
    node, pixels = ros.start(width=64, height=64), np.zeros((3000, 4096, 3), np.uint8)
    camera = ros.connected_camera(ros.collect("tensor/shared", SharedTensor))
    assert usual_page_faults(ros, node, [camera], image(pixels)) < pixels.nbytes / mmap.PAGESIZE / 10
