"""A frame gets its own camera's calibration for its own time, or no tensor."""

import itertools

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor_client import to_numpy
from image_to_tensor_msgs.msg import Region, Regions
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo

from support import oracle, recordings
from support.lenses import camera_info, write_calibration
from support.offline import tool
from support.rig import header, image, noise, seconds

RGB = noise(64, 48)
RECTIFYING = {"rectify": True, "width": 64, "height": 48}
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def lens(number, stamp, frame_id="camera"):
    """Each number has its own distortion, and its own baseline in P."""
    info = camera_info(64, 48, stamp=stamp, frame_id=frame_id, d=[-0.3 + 0.00313 * number, 0.0, 0.0, 0.0, 0.0])
    info.p[3] = -number
    return info


def assert_by_lenses(found, *numbers):
    oracle.assert_same(found, np.concatenate([oracle.nchw(oracle.rectify(RGB, lens(it, 0))) for it in numbers]))


def test_on_a_shared_topic_the_frame_id_decides(ros):
    node = ros.start("-r", "image:=/stereo/left", **RECTIFYING)
    tensors, models = ros.collect(), ros.collect("tensor/camera_info", CameraInfo)
    camera, infos = ros.camera("/stereo/left"), ros.camera("/stereo/camera_info", CameraInfo)
    stamps = itertools.count(1)

    def send(frame_id):
        stamp = next(stamps)
        infos.publish(lens(0, stamp, "left"))
        infos.publish(lens(90, stamp, "right"))
        camera.publish(image(RGB, stamp=stamp, frame_id=frame_id))

    ros.wait_for(lambda: len(tensors) >= 10 and len(models) >= 10, lambda: send("left"))
    ros.wait_for_log(node, '"middle"', meanwhile=lambda: send("middle"))
    assert node.totals()["dropped_no_calibration"] > 0
    assert {it.header.frame_id for it in tensors} == {"left"} and {it.p[3] for it in models} == {0}
    for tensor in tensors:
        assert_by_lenses(to_numpy(tensor), 0)


def test_in_a_bag_too(tmp_path):
    def convert(name, frame_id, lenses):
        timed = []
        for stamp in range(1, 4):
            messages = [("/stereo/camera_info", lens(number, stamp, it)) for it, number in lenses.items()]
            messages.append(("/stereo/left", image(RGB, stamp=stamp, frame_id=frame_id)))
            timed += [(stamp * 10**9 + n, *it) for n, it in enumerate(messages)]
        rules = [word for it in RECTIFYING.items() for word in ("-p", "{}:={}".format(*it))]
        result = tool("convert", recordings.write_timed(tmp_path / name, timed), "-o", tmp_path / name / "out", *rules)
        return result.returncode, [np.load(it) for it in sorted((tmp_path / name).glob("out/*.npy"))]

    for name, lenses in ("own", {"left": 0, "right": 90}), ("lone", {"other": 0}):
        status, tensors = convert(name, "left", lenses)
        assert status == 0
        assert_by_lenses(np.concatenate(tensors), 0, 0, 0)
    status, tensors = convert("neither", "middle", {"left": 0, "right": 90})
    assert status != 0 and not tensors


def test_a_lone_calibration_with_another_id_serves(ros):
    ros.start(**RECTIFYING)
    tensors, infos = ros.collect(), ros.node.create_publisher(CameraInfo, "camera_info", LATCHED)
    infos.publish(lens(5, 0, "camera_optical"))
    camera = ros.connected_camera(tensors, frame=image(RGB))
    assert_by_lenses(to_numpy(ros.ask(camera, image(RGB, stamp=2e6), tensors)), 5)


def test_sixteen_cameras_share_a_topic_whether_they_latch_or_change(ros):
    names = [f"c{number}" for number in range(16)]
    infos = [ros.node.create_publisher(CameraInfo, "/rig/camera_info", LATCHED) for _ in names]
    for number, name in enumerate(names):
        infos[number].publish(lens(number, 1, name))
    ros.start(image_topics=f"[{','.join(f'/rig/{it}' for it in names)}]", **RECTIFYING)
    tensors, cameras = ros.collect(), [ros.camera(f"/rig/{name}") for name in names]

    def send(stamp):
        for camera, name in zip(cameras, names, strict=True):
            camera.publish(image(RGB, stamp=stamp, frame_id=name))

    def ask(stamp):
        send(stamp)
        return to_numpy(ros.wait_for(lambda: next((it for it in tensors if seconds(it) == stamp), None)))

    ros.connect(send, tensors)
    assert_by_lenses(ask(2e6), *range(16))
    # One camera's many calibrations displace no other's.
    burst = ros.node.create_publisher(CameraInfo, "/rig/camera_info", QoSProfile(depth=200))
    ros.wait_for(lambda: burst.get_subscription_count())
    ros.spin(0.5)
    for number in range(150):
        burst.publish(lens(number, 2e6 + 1 + number, "c0"))
    ros.spin(0.3)
    assert_by_lenses(ask(2e6 + 150), 149, *range(1, 16))
    for number, name in enumerate(names):
        burst.publish(lens(100 + number, 3e6, name))
    ros.spin(0.1)
    assert_by_lenses(ask(3e6), *range(100, 116))


def test_a_kept_frame_keeps_its_calibration(ros):
    ros.start(use_regions=True, queue_size=200, **RECTIFYING)
    tensors, camera = ros.collect(), ros.camera()
    infos, lists = ros.camera("camera_info", CameraInfo), ros.camera("regions", Regions)

    def send(stamp, number=0):
        infos.publish(lens(number, stamp))
        camera.publish(image(RGB, stamp=stamp))

    def ask_for(stamp):
        lists.publish(Regions(header=header(stamp), boxes=[Region(x2=64.0, y2=48.0)]))

    ros.connect(lambda stamp: (send(stamp), ask_for(stamp)), tensors)
    for number in range(100):
        send(2e6 + number, number)
        ros.spin(0.002)
    for number in 99, 9:
        ask_for(2e6 + number)
        assert_by_lenses(to_numpy(ros.wait_for(lambda: tensors and tensors.pop())), number)


def test_a_frame_waits_for_its_own_late_calibration(ros):
    ros.start(**RECTIFYING)
    tensors, camera, infos = ros.collect(), ros.camera(), ros.camera("camera_info", CameraInfo)

    def send(stamp):
        camera.publish(image(RGB, stamp=stamp))
        ros.spin(0.08)
        infos.publish(lens(stamp % 100, stamp))
        ros.spin(0.02)

    stamps = itertools.count(1)
    # Discovery may lose any of the first messages. The library's own tests cover such starts.
    ros.wait_for(lambda: len(tensors) >= 5, lambda: send(next(stamps)), period=0)
    tensors.clear()
    ros.wait_for(lambda: len(tensors) >= 15, lambda: send(next(stamps)), period=0)
    for tensor in tensors:
        assert_by_lenses(to_numpy(tensor), seconds(tensor) % 100)


def test_a_file_that_nothing_uses_shows_in_the_diagnostics(ros, tmp_path):
    ros.start(camera_info_url=write_calibration(tmp_path / "lens.yaml", lens(0, 0)))
    tensors, reports = ros.collect(), ros.collect("/diagnostics", DiagnosticArray)
    ros.connected_camera(tensors, frame=image(RGB))
    ros.wait_for_warning(reports, "`camera_info_url`")
