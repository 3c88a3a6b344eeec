"""A free-running camera whose stamps count its frames. Arguments: WIDTH HEIGHT RATE [best_effort]"""

import itertools
import sys
import time
from contextlib import suppress

import rclpy
from sensor_msgs.msg import Image

from support.rig import header, image, noise, qos


def main(width, height, rate, reliability="reliable"):
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("camera")
    publisher = node.create_publisher(Image, "image", qos(5, reliable=reliability == "reliable"))
    frame = image(noise(int(width), int(height)), "bgr8")
    period = 1 / float(rate)
    with suppress(KeyboardInterrupt):
        for number in itertools.count(1):
            start = time.monotonic()
            frame.header = header(number * period)
            publisher.publish(frame)
            time.sleep(max(0, start + period - time.monotonic()))
    node.destroy_node()


if __name__ == "__main__":
    main(*sys.argv[1:])
