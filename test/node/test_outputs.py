"""What the nodes publish, against OpenCV and NumPy."""

import array

import cv2
import numpy as np
import pytest
from image_to_tensor_client import camera_matrix, to_numpy
from image_to_tensor_msgs.msg import Letterbox, Tensor, TensorInfo
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Float32MultiArray, Float64MultiArray

from support import oracle, recordings
from support.rig import header, image, noise, pixels_of, preset

PRESETS = {
    "default": lambda tensor: tensor,
    "yolox": lambda tensor: tensor[:, ::-1],
    "yolox_legacy": oracle.imagenet,
}


@pytest.mark.parametrize("name", PRESETS)
def test_a_replayed_bag_gives_opencvs_tensors(ros, tmp_path, name):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": recordings.photograph_frames()})
    node = ros.start(*preset(name))
    tensors, letterboxes = ros.collect(), ros.collect("letterbox", Letterbox)
    camera = ros.connected_camera(tensors, letterboxes)
    for frame in recordings.read_bag(bag):
        tensor = ros.ask(camera, frame, tensors)
        expected, (width, height) = oracle.letterbox(oracle.message_to_rgb(frame))
        oracle.assert_same(to_numpy(tensor), PRESETS[name](expected))

        (letterbox,) = tensor.info.letterboxes
        assert letterbox.header == frame.header
        assert (letterbox.source_width, letterbox.source_height) == (frame.width, frame.height)
        assert (letterbox.content_width, letterbox.content_height) == (width, height)
        assert (letterbox.pad_left, letterbox.pad_top) == (0, 0)
        assert (letterbox.scale_x, letterbox.scale_y) == (width / frame.width, height / frame.height)
        assert list(letterbox.to_source) == [frame.width / width, 0, 0, 0, frame.height / height, 0]
        ros.wait_for(lambda: letterbox in letterboxes)  # noqa: B023
    assert len(tensors) == 6
    assert f"on {ros.backend} (" in node.log
    assert node.stop() == 0, node.log


def test_sizes_and_encodings_may_change_at_any_time(ros):
    ros.start()
    tensors = ros.collect()
    camera = ros.connected_camera(tensors)
    frames = [
        image(noise(640, 480), "bgr8"),
        image(noise(1280, 1281, 1), "mono8"),
        image(noise(3, 3, 1), "bayer_rggb8"),
        image(noise(1280, 720, 2), "yuyv"),
        image(noise(320, 360, 1), "nv12", height=240),
        image(noise(640, 480), "bgr8"),
    ]
    for stamp, frame in enumerate(frames):
        frame.header = header(stamp)
        expected, _ = oracle.letterbox(oracle.message_to_rgb(frame))
        np.testing.assert_array_equal(to_numpy(ros.ask(camera, frame, tensors)), expected)


def test_every_output_follows_its_remapped_base(ros):
    remaps = "-r", "image:=/cam/raw", "-r", "tensor:=/net/input", "-r", "letterbox:=/net/box"
    ros.start(*preset("ultralytics"), *remaps, width=64, height=32, dtype="float16")
    tensors, previews = ros.collect("/net/input"), ros.collect("/net/input/preview", Image)
    arrays, boxes = ros.collect("/net/input/array", Float32MultiArray), ros.collect("/net/box/array", Float64MultiArray)
    camera = ros.connected_camera(tensors, previews, arrays, boxes, topic="/cam/raw")
    frame = image(noise(128, 32))
    tensor, preview = ros.ask(camera, frame, tensors), ros.ask(camera, frame, previews)

    info = tensor.info
    assert (info.dtype_code, info.dtype_bits, list(info.shape)) == (2, 16, [1, 3, 32, 64])
    assert (info.layout, info.color_order, info.divide_by, list(info.std)) == ("nchw", "rgb", 255, [1, 1, 1])
    seen = np.full((32, 64, 3), 114, np.uint8)
    seen[8:24] = cv2.resize(pixels_of(frame), (64, 16))
    oracle.assert_same(to_numpy(tensor), (oracle.nchw(seen) / 255).astype(np.float16))
    assert preview.encoding == "rgb8"
    np.testing.assert_array_equal(pixels_of(preview), seen)

    ros.wait_for(lambda: arrays and np.array_equal(arrays[-1].data, to_numpy(tensor).ravel()))
    dimensions = [(it.label, it.size, it.stride) for it in arrays[-1].layout.dim]
    assert dimensions == [("batch", 1, 6144), ("channel", 3, 6144), ("height", 32, 2048), ("width", 64, 64)]
    ros.wait_for(lambda: boxes and list(boxes[-1].data) == [128, 32, 64, 16, 0, 8, 0.5, 0.5, 2, 0, 0, 0, 2, -16])
    assert [it.size for it in boxes[-1].layout.dim] == [1, 14]


@pytest.mark.parametrize(("rotate", "flip", "binning"), [(0, "none", 1), (90, "horizontal", 1), (270, "none", 2)])
def test_camera_info_projects_a_point_to_where_the_tensor_shows_it(ros, rotate, flip, binning):
    ros.start(*preset("ultralytics"), "-r", "image:=/cam/raw", crop=[40, 20, 200, 160], rotate=rotate, flip=flip)
    k = np.array([[300.0, 0, 160], [0, 310, 120], [0, 0, 1]])
    sensor_k = np.diag([binning, binning, 1]) @ k
    info = CameraInfo(width=320 * binning, height=240 * binning, binning_x=binning, binning_y=binning, d=[0.1, 0.2])
    info.k, info.p = sensor_k.ravel(), np.pad(sensor_k, ((0, 0), (0, 1))).ravel()
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.node.create_publisher(CameraInfo, "/cam/camera_info", latched).publish(info)

    pixels = np.zeros((240, 320, 1), np.uint8)
    pixels[88:91, 189:192] = 255
    point = np.linalg.solve(k, [190, 89, 1])
    tensors, infos = ros.collect(), ros.collect("tensor/camera_info", CameraInfo)
    camera = ros.connected_camera(tensors, infos, topic="/cam/raw", frame=image(pixels, "mono8"))
    tensor, found = (ros.ask(camera, image(pixels, "mono8"), output) for output in (tensors, infos))

    plane = to_numpy(tensor)[0, 0]
    spot = cv2.moments(np.where(plane == np.float32(114) / 255, 0, plane))
    shown = spot["m10"] / spot["m00"], spot["m01"] / spot["m00"]
    np.testing.assert_allclose((found.k.reshape(3, 3) @ point)[:2], shown, atol=0.1)
    np.testing.assert_allclose((found.p.reshape(3, 4) @ [*point, 1])[:2], shown, atol=0.1)
    letterbox = tensor.info.letterboxes[0]
    np.testing.assert_allclose(camera_matrix(info, letterbox, rectified=False).ravel(), found.k, atol=1e-9)
    np.testing.assert_allclose(camera_matrix(np.pad(k, ((0, 0), (0, 1))), letterbox).ravel(), found.p, atol=1e-9)
    assert (found.width, found.height, list(found.d)) == (640, 640, [0.1, 0.2])


def test_compressed_frames_have_true_colours(ros):
    ros.start("-r", "image:=/cam/raw", image_transport="compressed", resize_mode="none", layout="nhwc")
    rgb = recordings.photographs()["coffee"]
    bgr, tensors = rgb[..., ::-1], ros.collect()
    first = recordings.compressed(bgr, ".png", "png")
    camera = ros.connected_camera(tensors, topic="/cam/raw/compressed", kind=CompressedImage, frame=first)

    def decoded(message):
        return to_numpy(ros.ask(camera, message, tensors))[0]

    np.testing.assert_array_equal(decoded(recordings.compressed(bgr, ".png", "png", 1)), rgb)
    for stamp, text in enumerate(["jpeg", "rgb8; jpeg compressed bgr8"], 2):
        message = recordings.compressed(bgr, ".jpg", text, stamp)
        expected = cv2.imdecode(np.frombuffer(message.data, np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
        assert np.abs(decoded(message) - expected).mean() < 0.5
    mosaic = noise(32, 24, 1)
    found = decoded(recordings.compressed(mosaic, ".png", "bayer_rggb8; png compressed", 4))
    np.testing.assert_array_equal(found, cv2.cvtColor(mosaic, cv2.COLOR_BayerBG2RGB))


def test_tensor_to_image_undoes_the_first_node(ros):
    ros.start(*preset("yolox_legacy"), width=64, height=64, placement="center")
    ros.start(executable="tensor_to_image_node", encoding="bgr8", remove_padding=True)
    images = ros.collect("tensor/image", Image)
    frame = image(noise(64, 40))
    found = ros.ask(ros.connected_camera(images), frame, images)
    assert found.encoding == "bgr8"
    np.testing.assert_array_equal(pixels_of(found), pixels_of(frame)[..., ::-1])


def test_tensor_to_image_is_the_way_back_from_super_resolution(ros):
    options = {"encoding": "rgba32f", "width": 50, "height": 31, "interpolation": "nearest_float32"}
    node = ros.start(executable="tensor_to_image_node", **options)
    output = np.random.default_rng(0).uniform(-0.2, 1.2, (1, 3, 21, 30)).astype(np.float32)
    info = TensorInfo(
        dtype_code=2, dtype_bits=32, shape=output.shape, layout="nchw", color_order="rgb", divide_by=255.0
    )
    tensor = Tensor(info=info, data=array.array("B", output.tobytes()))
    images = ros.collect("tensor/image", Image)
    network = ros.connected_camera(images, topic="tensor", kind=Tensor, frame=tensor)

    network.publish(Tensor(info=info))
    ros.wait_for_log(node, "it has 0 bytes")
    tensor.header = header(5)
    found = pixels_of(ros.ask(network, tensor, images), np.float32)
    expected = oracle.nearest_float32((output[0].transpose(1, 2, 0) * 255).clip(0, 255), (50, 31))
    np.testing.assert_array_equal(found, np.dstack([expected, np.full((31, 50), 255)]))


@pytest.mark.parametrize("image_transport", ["raw", "compressed"])
def test_a_topics_own_type_decides_between_raw_and_compressed(ros, image_transport):
    ros.start("-r", "image:=/camera/image_compressed", image_transport=image_transport)
    tensors, pixels = ros.collect(), noise(8, 8)
    frame = recordings.compressed(pixels[..., ::-1], ".png", "png")
    camera = ros.connected_camera(tensors, topic="/camera/image_compressed", kind=CompressedImage, frame=frame)
    np.testing.assert_array_equal(to_numpy(ros.ask(camera, frame, tensors)), oracle.letterbox(pixels)[0])
