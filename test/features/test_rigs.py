"""Cameras with their own settings, and rectifying, through every way in."""

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor import Engine, Recipe
from image_to_tensor_client import to_numpy
from rcl_interfaces.srv import GetParameters, ListParameters
from sensor_msgs.msg import CameraInfo, CompressedImage

from support import containers, cpp_api, oracle, recordings
from support.lenses import LENSES, camera_info, write_calibration
from support.manual import manuals_file
from support.offline import digest, records, tool
from support.rig import header, image, noise, seconds, values

TOPICS = "/front/image_raw", "/rear/image_raw", "/side/image_raw/compressed", "/fisheye/image_raw"
FISHEYE = camera_info(320, 240, "equidistant")


@pytest.fixture
def rig_file(tmp_path):
    return manuals_file(tmp_path, "rigs")


def rig_frames(stamp):
    """A frame of each camera, and what OpenCV makes of them."""
    front, rear, side = noise(1280, 720, seed=stamp)[:, :, ::-1], noise(300, 200, seed=stamp + 1), noise(200, 260)
    jpeg = recordings.compressed(cv2.GaussianBlur(side, (0, 0), 3), ".jpg", "jpeg", stamp)
    mosaic = np.random.default_rng(stamp).integers(0, 4096, (240, 320, 1), np.uint16)
    frames = [image(front, "bgr8", stamp), image(rear, stamp=stamp), jpeg, image(mosaic, "bayer_rggb16", stamp)]

    demosaiced = cv2.cvtColor(mosaic * 16, cv2.COLOR_BayerBG2RGB) / 16 * 255 / 4095
    balanced = (demosaiced * [1.9, 1.0, 1.6]).clip(0, 255).astype(np.float32)
    fisheye = cv2.resize(oracle.rectify(balanced, FISHEYE), (640, 480))
    pictures = front[:600, :, ::-1], rear[::-1, ::-1], cv2.imdecode(np.asarray(jpeg.data), cv2.IMREAD_COLOR)[:, :, ::-1]
    padded = np.pad(fisheye, ((0, 160), (0, 0), (0, 0)), constant_values=114)
    return frames, np.concatenate([*(oracle.letterbox(it)[0] for it in pictures), oracle.nchw(padded)])


def assert_is_the_rigs(found, expected):
    oracle.assert_same(found[:3], expected[:3])
    assert np.abs(found[3] - expected[3]).max() < 0.01


def rig_bag(folder, stamps, storage="mcap", without=()):
    timed = []
    for stamp in stamps:
        messages = [*zip(TOPICS, rig_frames(stamp)[0], strict=True), ("/fisheye/camera_info", FISHEYE)]
        timed += [(stamp * 10**8 + n, *it) for n, it in enumerate(messages) if (it[0], stamp) not in without]
    return recordings.write_timed(folder / "bag", timed, storage)


def assert_replay_gives(ros, bag, live, expected):
    player = ros.replay(bag)
    ros.wait_for(lambda: player.status is not None, patience=60)
    assert player.status == 0, player.log
    ros.wait_for(lambda: len(live) >= len(expected))
    assert live == expected


def test_four_unlike_cameras_make_one_right_batch_and_change_live(ros, rig_file):
    ros.start("--params-file", rig_file, **{"camera0.input_reliability": "reliable"})
    frames, expected = rig_frames(1)
    cameras = [ros.camera(topic, type(frame)) for topic, frame in zip(TOPICS, frames, strict=True)]
    infos, tensors = ros.camera("/fisheye/camera_info", CameraInfo), ros.collect()

    def send(stamp):
        infos.publish(FISHEYE)
        for camera, frame in zip(cameras, frames, strict=True):
            frame.header = header(stamp)
            camera.publish(frame)

    ros.connect(send, tensors)
    send(2e6)
    assert_is_the_rigs(to_numpy(ros.wait_for(lambda: tensors and tensors.pop())), expected)

    assert "`camera1.rotate` is 45" in ros.change(**{"camera1.rotate": 45}).reason
    assert "only at start" in ros.change(**{"camera1.image_transport": "compressed"}).reason
    assert ros.change(**{"camera1.rotate": 0, "camera1.flip": "vertical"}).successful
    send(2e6 + 1)
    changed = to_numpy(ros.wait_for(lambda: tensors and tensors.pop()))
    oracle.assert_same(changed[1:2], oracle.letterbox(noise(300, 200, seed=2)[::-1])[0])
    oracle.assert_same(changed[::2], expected[::2])
    listed = ros.call("/image_to_tensor/list_parameters", ListParameters, prefixes=["camera1"]).result.names
    assert listed == ["camera1.flip", "camera1.rotate"]
    got = ros.call("/image_to_tensor/get_parameters", GetParameters, names=["camera3.input_bits", "camera2.input_bits"])
    assert [it.integer_value for it in got.values] == [12, 0]

    assert ros.change(**{"camera1.crop": [0, 0, 900, 9]}).successful
    send(2e6 + 2)
    ros.wait_for_log(ros.processes[0], "/rear/image_raw (camera1): `crop` is")


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_convert_cpp_and_python_give_the_rigs_batch(rig_file, tmp_path, backend, storage):
    bag, output = rig_bag(tmp_path, [1, 2], storage), tmp_path / "out"
    options = "--params-file", rig_file, "-p", f"backend:={backend}"
    assert tool("convert", bag, "-o", output, "--previews", *options).returncode == 0
    (frames, expected), batch = rig_frames(2), np.load(output / "000001.npy")
    assert_is_the_rigs(batch, expected)
    assert [it["source_width"] for it in records(output)[1]["letterboxes"]] == [1280, 300, 200, 320]
    assert cv2.imread(str(output / "000000.preview.png")).shape == (4 * 640, 640, 3)

    check = "check", bag, "--expect", output / "frames.jsonl", "--params-file", output / "params.yaml"
    assert tool(*check).returncode == 0
    assert "`camera1.rotate` is 90, but 180" in tool(*check, "-p", "camera1.rotate:=90").stdout
    assert tool("convert", bag, "-o", output, "--overwrite", "--topic", TOPICS[1], *options).returncode == 0
    oracle.assert_same(np.load(output / "000001.npy"), expected[1:2])
    assert not list(output.glob("*.png"))

    engine, recipe = Engine(backend=backend), Recipe.load(rig_file)
    oracle.assert_same(engine.convert(recipe, frames, camera_info=[None, None, None, FISHEYE]), batch)
    oracle.assert_same(engine.convert(recipe.of_camera(1), frames[1]), batch[1:2])
    assert Recipe(**recipe.values) == recipe
    with pytest.raises(ValueError, match="camera3: `rectify` is set, but there is no calibration"):
        engine.convert(recipe, frames)
    with pytest.raises(ValueError, match=r"each of 4 cameras.*of_camera"):
        engine.convert(recipe, frames[0])
    assert cpp_api.convert(tmp_path, [*frames, FISHEYE], backend, params_file=rig_file)[1] == batch.tobytes()


@pytest.mark.parametrize("host", containers.HOSTS)
def test_a_replayed_rig_gives_what_convert_does(ros, rig_file, tmp_path, host):
    bag = rig_bag(tmp_path, range(1, 7), without=[(TOPICS[1], 4)])
    assert tool("convert", bag, "-o", tmp_path / "out", "--hashes-only", "--params-file", rig_file).returncode == 0
    expected = [(it["stamp"]["sec"], it["hash"]) for it in records(tmp_path / "out")]
    assert [stamp for stamp, _ in expected] == [1, 2, 3, 5, 6]
    containers.start_node(ros, host, "--params-file", rig_file)
    live = ros.collect(keep=lambda tensor: (seconds(tensor), digest(tensor.data)))
    assert_replay_gives(ros, bag, live, expected)


def test_a_backlog_of_compressed_batches_is_decoded_in_order_and_a_bad_frame_costs_its_own_entry(ros):
    names = "a", "b", "c"
    ros.start(
        "-p", f"image_topics:=[{', '.join(names)}]", image_transport="compressed", on_missing="pad", queue_size=50
    )
    cameras, tensors = [ros.camera(f"{name}/compressed", CompressedImage) for name in names], ros.collect()
    pictures = [noise(640, 360, seed=n) for n in range(5)]
    files = [recordings.compressed(rgb[..., ::-1], ".png", "png", 0) for rgb in pictures] + [CompressedImage()]

    def send(stamp, numbers=(0, 0, 0)):
        for camera, number in zip(cameras, numbers, strict=True):
            files[number].header = header(stamp)
            camera.publish(files[number])

    ros.connect(send, tensors)
    assert ros.change(camera_timeout=30.0).successful
    rounds = [[(n + camera * 2) % 6 for camera in range(3)] for n in range(5)]
    for n, numbers in enumerate(rounds):
        send(2e6 + n, numbers)
    ros.wait_for(lambda: len(tensors) == len(rounds))
    entries = [oracle.letterbox(rgb)[0] for rgb in pictures] + [np.full((1, 3, 640, 640), 114, np.float32)]
    for tensor, numbers in zip(tensors, rounds, strict=True):
        oracle.assert_same(to_numpy(tensor), np.concatenate([entries[number] for number in numbers]))


def test_a_replay_pads_where_convert_does(ros, tmp_path):
    # The second camera starts late, and is then away for over a second.
    turns = [(n, topic) for n in range(32) for topic in ("/a", "/b") if topic == "/a" or 8 <= n < 14 or n >= 27]
    timed = [(n * 10**8, topic, image(noise(8, 8, seed=n), stamp=1 + n / 10)) for n, topic in turns]
    bag, rules = recordings.write_timed(tmp_path / "bag", timed), ("image_topics:=[a, b]", "on_missing:=pad")
    options = [word for rule in (*rules, "width:=8", "height:=8") for word in ("-p", rule)]
    assert tool("convert", bag, "-o", tmp_path / "out", "--hashes-only", *options).returncode == 0
    expected = [it["hash"] for it in records(tmp_path / "out")]
    assert len(expected) == 32
    ros.start(*options)
    live = ros.collect(keep=lambda tensor: digest(tensor.data))
    assert_replay_gives(ros, bag, live, expected)


def test_a_slow_camera_that_starts_late_in_a_bag_has_not_stalled(tmp_path):
    frames = [(n * 10**8, topic, image(noise(8, 8), stamp=1 + n / 10)) for n in range(55) for topic in ("/a", "/b")]
    timed = [it for it in frames if it[1] == "/a" or (it[0] % 10**9 == 0 and it[0] > 10**9)]
    convert = "convert", recordings.write_timed(tmp_path / "bag", timed), "-o", tmp_path / "out"
    result = tool(*convert, "--hashes-only", "-p", "image_topics:=[a, b]")
    assert (result.returncode, len(records(tmp_path / "out"))) == (0, 4), result.stderr
    assert "needs `use_regions" in tool(*convert, "--topic", "/a", "--regions", "/boxes").stderr
    assert "only with `rectify`" in tool(*convert, "--topic", "/a", "--camera-info", "/lens").stderr


@pytest.mark.parametrize(("on_missing", "status", "tensors"), [("drop", 1, 10), ("pad", 0, 30)])
def test_a_camera_that_dies_in_a_bag_is_padded_or_reported(tmp_path, on_missing, status, tensors):
    frames = [(n * 10**8, topic, image(noise(8, 8), stamp=1 + n / 10)) for n in range(30) for topic in ("/a", "/b")]
    bag = recordings.write_timed(tmp_path / "bag", [it for it in frames if it[1] == "/a" or it[0] < 10**9])
    options = "-p", "image_topics:=[a, b]", "-p", f"on_missing:={on_missing}"
    result = tool("convert", bag, "-o", tmp_path / "out", "--hashes-only", *options)
    assert (result.returncode, len(records(tmp_path / "out"))) == (status, tensors), result.stderr
    assert ("the camera /b has stalled" in result.stderr) == (on_missing == "drop")


def test_the_node_rectifies_by_each_frames_own_calibration_or_says_why_not(ros, tmp_path):
    node, rgb = ros.start(rectify=True, resize_mode="none"), noise(160, 120)
    tensors, models = ros.collect(), ros.collect("tensor/camera_info", CameraInfo)
    diagnostics = ros.collect("/diagnostics", DiagnosticArray)
    camera, infos = ros.camera(), ros.camera("camera_info", CameraInfo)
    ros.wait_for_log(node, "there is no calibration", meanwhile=lambda: camera.publish(image(rgb)))
    for unusable, cause in (CameraInfo(width=160, height=120), "not calibrated"), (camera_info(8, 8), "describes 8x8"):
        ros.wait_for_log(node, cause, meanwhile=lambda it=unusable: (infos.publish(it), camera.publish(image(rgb))))
    ros.wait_for(lambda: int(values(diagnostics).get("dropped_no_calibration", 0)) >= 3)
    assert not tensors

    def send(stamp, model="plumb_bob"):
        # As image_transport does, it sends the frame first.
        camera.publish(image(rgb, stamp=stamp))
        infos.publish(camera_info(160, 120, model, stamp))

    ros.connect(send, tensors, models)
    for n, model in enumerate([*LENSES, *LENSES]):
        send(2e6 + n, model)
        found = to_numpy(ros.wait_for(lambda: tensors and tensors.pop()))
        oracle.assert_same(found, oracle.nchw(oracle.rectify(rgb, camera_info(160, 120, model))))
    seen, projection = models[0], camera_info(160, 120).p
    assert not np.any(seen.d) and np.array_equal(seen.r, np.eye(3).ravel())
    assert np.allclose(seen.p, projection) and np.allclose(seen.k, projection.reshape(3, 4)[:, :3].ravel())

    for model in "rational_polynomial", "plumb_bob":
        file = write_calibration(tmp_path / "lens.yaml", camera_info(160, 120, model))
        assert ros.change(camera_info_url=f"file://{file}").successful
        found = to_numpy(ros.ask(camera, image(rgb, stamp=3e6 + len(model)), tensors))
        oracle.assert_same(found, oracle.nchw(oracle.rectify(rgb, camera_info(160, 120, model))))


def test_a_bags_calibration_may_change_and_must_be_there(tmp_path):
    rgb, models = noise(160, 120), ["plumb_bob", "plumb_bob", "equidistant"]
    frames = [(n * 10**8, "/camera/image", image(rgb, stamp=n + 1)) for n in range(3)]
    infos = [(n * 10**8 + 1000, "/lens", camera_info(160, 120, model, n + 1)) for n, model in enumerate(models)]
    bag = recordings.write_timed(tmp_path / "bag", sorted(frames + infos[1:], key=lambda it: it[0]))
    convert = "convert", bag, "-o", tmp_path / "out", "-p", "rectify:=true", "-p", "resize_mode:=none"
    refused = tool(*convert)
    assert refused.returncode == 2 and "nothing on /camera/camera_info" in refused.stderr
    assert tool(*convert, "--camera-info", "/lens").returncode == 0
    for n, (_, _, info) in enumerate(infos):
        oracle.assert_same(np.load(tmp_path / f"out/00000{n}.npy"), oracle.nchw(oracle.rectify(rgb, info)))
