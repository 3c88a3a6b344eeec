"""Depth, RGB-D and thermal cameras through every way in, against OpenCV and NumPy."""

import pickle

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor import Engine, PreprocessingWarning, Recipe
from image_to_tensor_client import to_numpy
from image_to_tensor_msgs.msg import Region, Regions
from sensor_msgs.msg import Image

from support import containers, cpp_api, recordings
from support.depths import compressed_depth, motorcycle
from support.lenses import camera_info
from support.manual import manuals_file
from support.offline import tool
from support.rig import header, image, pixels_of

RGB, MILLIMETRES = motorcycle()
METRES = MILLIMETRES.astype(np.float32) * np.float32(0.001)
COLOR, DEPTH = "/camera/camera/color/image_raw", "/camera/camera/aligned_depth_to_color/image_raw"
OPTICAL = "camera_color_optical_frame"
RIG = {"image_topics": ["color", "depth"], "stack": "channels", "camera1.input_encoding": "depth16"}


def letterbox(pixels, width, height, interpolation=cv2.INTER_NEAREST, padding=0):
    scale = min(width / pixels.shape[1], height / pixels.shape[0])
    resized = cv2.resize(
        pixels, (int(pixels.shape[1] * scale), int(pixels.shape[0] * scale)), None, 0, 0, interpolation
    )
    bottom, right = height - resized.shape[0], width - resized.shape[1]
    return cv2.copyMakeBorder(resized, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=[padding] * 3)


def rgb_d():
    """What the manual's first file must give."""
    colors = letterbox(RGB, 640, 480, cv2.INTER_LINEAR, 114).astype(np.float32) / 255
    pixels = np.dstack([colors, letterbox(METRES, 640, 480)])
    mean, std = np.float32([[0.485, 0.456, 0.406, 2.8], [0.229, 0.224, 0.225, 1.4]])
    return ((pixels - mean) / std).transpose(2, 0, 1)[None]


def realsense_bag(path, form):
    """Colour, aligned depth in this form, and the sensor's own depth, which has the same size."""
    stamps = [1.0, 1.033, 1.067]
    topics = {COLOR: [image(RGB, "rgb8", stamp, OPTICAL) for stamp in stamps]}
    if form == "raw":
        topics[DEPTH] = [image(MILLIMETRES, "16UC1", stamp, OPTICAL) for stamp in stamps]
    else:
        topics[f"{DEPTH}/compressedDepth"] = [compressed_depth(MILLIMETRES, form, it, OPTICAL)[0] for it in stamps]
    own = [image(MILLIMETRES, "16UC1", stamp, "camera_depth_optical_frame") for stamp in stamps]
    return recordings.write_bag(path, topics | {"/camera/camera/depth/image_rect_raw": own}), rgb_d()


def test_the_tensor_is_in_metres_and_has_only_depths_that_were_seen(engine, tmp_path):
    recipe, expected = Recipe.load(manuals_file(tmp_path, "depth", 1)), letterbox(METRES, 320, 240)[None, None]
    np.testing.assert_array_equal(engine.convert(recipe, MILLIMETRES).numpy(), expected)
    cv2.imwrite(tmp_path / "depth.png", MILLIMETRES)
    np.testing.assert_array_equal(engine.convert(recipe, tmp_path / "depth.png").numpy(), expected)
    small = Recipe(width=320, height=240)
    for hole in np.nan, np.inf, -np.inf, -1:
        floats = np.where(METRES == 0, np.float32(hole), METRES)
        np.testing.assert_array_equal(engine.convert(small, floats, encoding="depth32f").numpy(), expected)
    quarters = Recipe(width=320, height=240, depth_scale=0.00025)
    np.testing.assert_allclose(engine.convert(quarters, MILLIMETRES * 4, encoding="depth16").numpy(), expected, 1e-6)


@pytest.mark.parametrize("codec", ["png", "rvl", ""])
@pytest.mark.parametrize("depths", [MILLIMETRES, METRES], ids=["16UC1", "32FC1"])
def test_compressed_depth_needs_no_setting_and_is_refused_when_cut(engine, depths, codec):
    message, metres = compressed_depth(depths[100:220, 200:390], codec)
    found = engine.convert(Recipe(width=64, height=64), message).numpy()
    np.testing.assert_array_equal(found, letterbox(metres, 64, 64)[None, None])
    for length in 0, 11, 19, len(message.data) // 2:
        cut = type(message)(format=message.format, data=message.data[:length])
        with pytest.raises(ValueError, match="cannot be decoded"):
            engine.convert(Recipe(), cut)


def test_rectifying_takes_the_nearest_depth(engine):
    info = camera_info(740, 480)
    matrices = info.k.reshape(3, 3), np.array(info.d), info.r.reshape(3, 3), info.p.reshape(3, 4)
    expected = cv2.remap(METRES, *cv2.initUndistortRectifyMap(*matrices, (740, 480), cv2.CV_32FC1), cv2.INTER_NEAREST)
    recipe = Recipe(input_encoding="depth16", rectify=True, resize_mode="none")
    found = engine.convert(recipe, MILLIMETRES, camera_info=info).numpy()[0, 0]
    # OpenCV's map has float32 positions, so one that is next to a tie may round the other way.
    assert np.isin(found, METRES).all() and (found != expected).mean() < 1e-4


@pytest.mark.filterwarnings("ignore:.*blends depths")
def test_a_filter_that_the_user_names_is_used_and_survives_saving(engine, tmp_path):
    sizes = {"input_encoding": "depth16", "width": 320, "height": 240}
    blending = Recipe(**sizes, interpolation="linear")
    with pytest.warns(PreprocessingWarning, match="blends depths"):
        engine.convert(blending, MILLIMETRES)
    assert np.isin(engine.convert(Recipe.preset("yolox_ros_cuda", **sizes), MILLIMETRES).numpy(), METRES).all()
    for recipe, interpolation in (blending, cv2.INTER_LINEAR), (Recipe(**sizes), cv2.INTER_NEAREST):
        recipe.save(tmp_path / "saved.yaml")
        for same in recipe, Recipe.load(tmp_path / "saved.yaml"), Recipe(**recipe.values):
            found = engine.convert(same, MILLIMETRES).numpy()[0, 0]
            np.testing.assert_allclose(found, letterbox(METRES, 320, 240, interpolation), atol=1e-3)


def test_what_would_not_be_metres_is_refused(engine):
    message, _ = compressed_depth(MILLIMETRES)
    for call, cause in [
        (
            lambda: engine.convert(Recipe(), image(MILLIMETRES, "16UC1")),
            "For a depth camera set `input_encoding: depth16`",
        ),
        (lambda: engine.convert(Recipe(), image(METRES, "32FC1")), "For a depth camera set `input_encoding: depth32f`"),
        (lambda: engine.convert(Recipe(input_encoding="depth32f"), image(MILLIMETRES, "16UC1")), "4 bytes a pixel"),
        (
            lambda: engine.convert(Recipe(input_encoding="depth16"), cv2.imencode(".jpg", RGB)[1].tobytes()),
            "no distances",
        ),
        (lambda: Recipe(input_encoding="depth16", divide_by=1000), "5 m would become 0.0050"),
        (lambda: Recipe(input_encoding="depth16", dtype="uint8"), "use a float type"),
        (lambda: Recipe(**RIG | {"camera1.mean": 2800}), "stands for 2800 m"),
        (lambda: Recipe(**RIG, mean=[1, 2, 3, 4]), "`camera1.mean`"),
        (lambda: Recipe(depth_scale=1000), "such as 0.001"),
        (lambda: engine.convert(Recipe.preset("ultralytics"), message), "5 m would become 0.0196"),
        (lambda: engine.convert(Recipe.preset("torchvision"), message), "a value for each colour"),
        (lambda: engine.convert(Recipe(), [image(RGB), message]), "set `stack: channels`"),
        (lambda: Recipe(**RIG | {"stack": "batch"}), "set `stack: channels`"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()


def test_what_is_probably_not_meant_is_warned_of(engine):
    for call, cause in [
        (lambda: Recipe(**RIG, divide_by=255, dtype="uint8", quant_scale=1 / 255), "depths only up to 1.00 m"),
        (lambda: Recipe(**RIG | {"camera0.rectify": True}), "only some of the stacked cameras"),
        (lambda: engine.convert(Recipe(), MILLIMETRES.astype(np.float32), encoding="depth32f"), "are millimetres"),
    ]:
        with pytest.warns(PreprocessingWarning, match=cause):
            call()


def test_a_topic_of_compressed_depth_is_known_to_be_depth_from_the_start():
    named = Recipe(image_topics=["depth/compressedDepth"], mean=0.5, std=0.3)
    assert named == Recipe(input_encoding="depth16", mean=0.5, std=0.3)


@pytest.mark.parametrize(
    ("settings", "channels"),
    [
        ("image_transport: compressedDepth", 1),
        ("image_topics: [depth/compressedDepth]", 1),
        ("image_topics: [a, b], stack: channels, image_transport: compressedDepth, camera0.image_transport: raw", 4),
    ],
)
def test_a_camera_that_is_depth_by_its_transport_stays_so_when_it_is_saved(engine, tmp_path, settings, channels):
    (tmp_path / "given.yaml").write_text(f"/**: {{ros__parameters: {{{settings}}}}}")
    recipe = Recipe.load(tmp_path / "given.yaml")
    recipe.save(tmp_path / "saved.yaml")
    frames = [image(RGB), image(MILLIMETRES, "16UC1")][channels == 1 :]
    expected = engine.convert(recipe, frames).numpy()
    assert expected.shape[1] == channels
    for copy in Recipe.load(tmp_path / "saved.yaml"), pickle.loads(pickle.dumps(recipe)):
        np.testing.assert_array_equal(engine.convert(copy, frames).numpy(), expected)


def test_one_array_of_boxes_is_for_all_the_cameras(engine):
    recipe = Recipe(**RIG, width=32, height=32)
    found = engine.convert(recipe, [RGB, MILLIMETRES], encoding="rgb8", boxes=[[0, 0, 32, 32], [64, 64, 96, 96]])
    np.testing.assert_array_equal(found.numpy()[1], np.dstack([RGB, METRES])[64:96, 64:96].transpose(2, 0, 1))
    for boxes in np.tile([0, 0, 8, 8], (256, 1)), np.array([]), (), []:
        assert engine.convert(recipe, [RGB, MILLIMETRES], encoding="rgb8", boxes=boxes).shape == (len(boxes), 4, 32, 32)


def test_a_stack_of_unlike_views_is_refused(engine):
    color, depth = image(RGB, frame_id=OPTICAL), image(MILLIMETRES, "16UC1", frame_id=OPTICAL)
    other_lens = camera_info(740, 480, p=[300.0, 0.0, 370.0, 0.0, 0.0, 300.0, 240.0, 0.0, 0.0, 0.0, 1.0, 0.0])
    for settings, frames, infos, cause in [
        ({}, [color, image(MILLIMETRES[::2, ::2], "16UC1", frame_id=OPTICAL)], None, "370x240 and camera0 740x480"),
        ({}, [color, image(MILLIMETRES, "16UC1", frame_id="depth")], None, 'its frame_id is "depth"'),
        ({"rectify": True}, [color, depth], [camera_info(740, 480), other_lens], "its focal lengths"),
        ({"camera1.flip": "horizontal"}, [color, depth], None, "another `crop`"),
        ({"camera0.tile_size": [300, 300]}, [color, depth], None, "another `crop`"),
        ({}, [color, None], None, "camera1 has no usable frame"),
        ({}, [color], None, "2 cameras"),
    ]:
        with pytest.raises(ValueError, match=cause):
            engine.convert(Recipe(**RIG | settings), frames, camera_info=infos)


def test_a_stereo_pair_needs_no_rig_and_no_common_frame_id(engine):
    frames = [image(RGB, frame_id="left"), image(RGB[::-1], frame_id="right")]
    apart = engine.convert(Recipe(width=64, height=48), frames).numpy()
    found = engine.convert(Recipe(width=64, height=48, stack="channels"), frames).numpy()
    np.testing.assert_array_equal(found, apart.reshape(1, 6, 48, 64))


def test_python_and_cpp_give_the_manuals_rgb_d_tensor(engine, backend, tmp_path):
    file, expected = manuals_file(tmp_path, "depth", 0), rgb_d()
    recipe = Recipe.load(file)
    np.testing.assert_array_equal(
        engine.convert(recipe, [RGB[..., ::-1], MILLIMETRES], encoding="bgr8").numpy(), expected
    )
    np.testing.assert_array_equal(engine.convert(recipe.of_camera(1), MILLIMETRES).numpy(), expected[:, 3:])
    np.testing.assert_array_equal(engine.convert(recipe.of_camera(0), image(RGB)).numpy(), expected[:, :3])
    recipe.save(tmp_path / "saved.yaml")
    assert Recipe.load(tmp_path / "saved.yaml") == recipe
    for depth in image(MILLIMETRES, "16UC1"), compressed_depth(MILLIMETRES)[0]:
        memory = "stream" if backend == "cuda" else "host"
        assert cpp_api.convert(tmp_path, [image(RGB), depth], backend, memory, file)[1] == expected.tobytes()
    for unaligned in image(MILLIMETRES, "16UC1", frame_id="depth"), compressed_depth(MILLIMETRES, "png", 1, "depth")[0]:
        assert 'its frame_id is "depth"' in cpp_api.convert(tmp_path, [image(RGB), unaligned], params_file=file)[0]


@pytest.mark.parametrize("form", ["raw", "png", "rvl"])
def test_a_realsense_bag_is_converted_and_checked(tmp_path, backend, form):
    bag, expected = realsense_bag(tmp_path / "bag", form)
    settings, output = (
        ("--params-file", manuals_file(tmp_path, "depth", 0), "-p", f"backend:={backend}"),
        tmp_path / "out",
    )
    for _ in range(2):
        result = tool("convert", bag, "--output", output, "--previews", "--overwrite", *settings, check=True)
    assert "and then depth, with the value -2 for a hole" in result.stdout
    for number in range(3):
        np.testing.assert_array_equal(np.load(output / f"{number:06}.npy"), expected)
    preview = cv2.imread(output / "000000.preview.png", cv2.IMREAD_COLOR_RGB)
    np.testing.assert_array_equal(preview[:480], letterbox(RGB, 640, 480, cv2.INTER_LINEAR, 114))
    np.testing.assert_array_equal(preview[480:].any(-1), letterbox(METRES, 640, 480) > 0)
    tool("check", bag, "--expect", output / "frames.jsonl", "--params-file", output / "params.yaml", check=True)

    assert "without --topic" in tool("convert", bag, "--output", output, *settings, "--topic", COLOR).stderr
    unaligned = "-p", f"image_topics:=[{COLOR}, /camera/camera/depth/image_rect_raw]"
    refused = tool("convert", bag, "--output", tmp_path / "refused", *settings, *unaligned)
    assert refused.returncode == 1 and "aligned_depth_to_color" in refused.stderr


@pytest.mark.parametrize(("host", "form"), [("executable", "raw"), *((host, "rvl") for host in containers.KINDS)])
def test_one_node_makes_rgb_d_tensors_of_a_replayed_realsense_bag(ros, tmp_path, host, form):
    bag, expected = realsense_bag(tmp_path / "bag", form)
    arguments = ["--params-file", manuals_file(tmp_path, "depth", 0)]
    containers.start_node(ros, host, *arguments)
    tensors = ros.collect()
    player = ros.replay(bag)
    ros.wait_for(lambda: player.status is not None)
    assert player.status == 0, player.log
    ros.wait_for(lambda: len(tensors) == 3)
    for tensor in tensors:
        np.testing.assert_array_equal(to_numpy(tensor), expected)
    info = tensors[0].info
    assert (info.color_order, info.divide_by, len(info.letterboxes)) == ("rgb+depth", 1, 1)
    np.testing.assert_allclose([info.mean, info.std], [[123.675, 116.28, 103.53, 2.8], [58.395, 57.12, 57.375, 1.4]])


def test_the_node_cuts_boxes_from_both_cameras_and_reports_unaligned_depth(ros):
    ros.start(**RIG, use_regions=True, resize_mode="stretch", width=32, height=32, layout="nhwc")
    tensors, previews = ros.collect(), ros.collect("tensor/preview", Image)
    diagnostics, message = ros.collect("/diagnostics", DiagnosticArray), compressed_depth(MILLIMETRES[:99, :99])[0]
    cameras, lists = (ros.camera("color"), ros.camera("depth", type(message))), ros.camera("regions", Regions)
    boxes = [Region(x1=10.0, y1=20.0, x2=70.0, y2=90.0), Region(x1=0.0, y1=0.0, x2=50.0, y2=40.0)]

    def send(stamp, depths_id="camera"):
        message.header = header(stamp, depths_id)
        cameras[0].publish(image(RGB[:99, :99], stamp=stamp))
        cameras[1].publish(message)
        lists.publish(Regions(header=header(stamp), boxes=boxes))

    ros.connect(send, tensors, previews)
    send(2e6)
    ros.wait_for(lambda: tensors and previews)
    for entry, part in zip(to_numpy(tensors[-1]), (np.s_[20:90, 10:70], np.s_[:40, :50]), strict=True):
        np.testing.assert_array_equal(entry[..., :3], cv2.resize(RGB[part], (32, 32)))
        np.testing.assert_array_equal(entry[..., 3], cv2.resize(METRES[part], (32, 32), None, 0, 0, cv2.INTER_NEAREST))
    assert pixels_of(previews[-1]).shape == (4 * 32, 32, 3)
    stamps = iter(range(3_000_000, 4_000_000))
    ros.wait_for_warning(diagnostics, "depth is not aligned to camera0", meanwhile=lambda: send(next(stamps), "depth"))
    ros.wait_for_log(ros.processes[0], "depth is not aligned to camera0", meanwhile=lambda: send(next(stamps), "depth"))

    message.data = message.data[:30]
    for _ in range(40):
        send(next(stamps))
        ros.spin(0.02)
    totals = ros.processes[0].totals()
    assert totals["dropped_malformed"] > 20
    assert totals["regions_dropped"] + totals["tensors"] <= totals["regions_received"]


def test_the_node_names_the_transport_for_depth_and_then_reads_it(ros):
    message, metres = compressed_depth(MILLIMETRES)
    camera = ros.camera("image/compressedDepth", type(message))
    ros.wait_for_log(ros.start(), "set `image_transport: compressedDepth`")
    ros.start("-r", "__node:=second", "-r", "tensor:=depths", image_transport="compressedDepth", width=64, height=64)
    tensors = ros.collect("depths")
    ros.wait_for(lambda: tensors, lambda: camera.publish(message))
    np.testing.assert_array_equal(to_numpy(tensors[0]), letterbox(metres, 64, 64)[None, None])
    assert tensors[0].info.color_order == "depth"


@pytest.mark.parametrize(
    ("dtype", "drifts"), [(np.uint16, (29000, 40000)), (np.float32, (-20.5, 300)), (np.uint8, (0, 99))]
)
def test_percentiles_follow_a_scene_that_drifts(engine, tmp_path, dtype, drifts):
    recipe, scene = Recipe.load(manuals_file(tmp_path, "depth", 2)), RGB[..., 1] * 0.6
    frames = [(scene + drift).astype(dtype) for drift in drifts]
    for frame, found in zip(frames, engine.convert(recipe, frames).numpy(), strict=True):
        stated = {"input_percentiles": [], "input_range": np.percentile(frame, [1, 99], method="lower")}
        np.testing.assert_array_equal(found, Engine("cpu").convert(Recipe(**recipe.values | stated), frame).numpy()[0])
        assert (found.min(), found.max()) == pytest.approx((0, 1))


def test_percentiles_that_cannot_work_are_named(engine):
    recipe = Recipe(input_percentiles=[1, 99])
    with pytest.warns(PreprocessingWarning, match="30000 at both"):
        engine.convert(recipe, np.full((8, 8), 30000, np.uint16))
    with pytest.raises(ValueError, match="needs grey or RGB samples"):
        engine.convert(recipe, RGB[..., 0], encoding="bayer_rggb8")
    for settings in {"input_percentiles": [99, 1]}, {"input_percentiles": [1, 99], "input_range": [0, 9]}:
        with pytest.raises(ValueError, match="`input_percentiles`"):
            Recipe(**settings)


def test_bench_gives_each_camera_its_own_encoding(tmp_path):
    result = tool("bench", "--size", "64x48", "--params-file", manuals_file(tmp_path, "depth", 0), check=True)
    assert "[1, 4, 480, 640]" in result.stdout
