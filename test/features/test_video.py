"""Video through the offline tool, the replay, both hosts and C++. test_python_video.py has the decoder's own cases."""

import json
import os
import signal
import subprocess

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor import Engine, Recipe
from rclpy.serialization import serialize_message

from support import cmake, containers, lenses, oracle, recordings, videos
from support.offline import digest, records, tool
from support.rig import image, noise, seconds, values
from support.video_messages import KINDS, CompressedVideo, FFMPEGPacket, message_of
from support.videos import BT601, CODECS, LIVE, REORDERED

SMALL = {"width": 48, "height": 32}


def number_at(stamp):
    return round((stamp - 100) * 30)


def hash_of(packet):
    return digest(oracle.letterbox(packet.rgb, 48, 32)[0].tobytes())


def expected(packets):
    return [(it.number, hash_of(it)) for it in videos.shown(packets)]


def arguments(**parameters):
    return [word for name, value in (SMALL | parameters).items() for word in ("-p", f"{name}:={value}")]


def converted(bag, *options, status=0, **parameters):
    output = bag.with_name("out")
    result = tool("convert", bag, "--output", output, "--overwrite", *options, *arguments(**parameters))
    assert result.returncode == status, result.stderr
    lines = records(output) if (output / "frames.jsonl").exists() else []
    numbers = [number_at(it["stamp"]["sec"] + it["stamp"]["nanosec"] / 1e9) for it in lines]
    return list(zip(numbers, (it["hash"] for it in lines), strict=True)), result.stderr


def bag_of(folder, packets, kind=FFMPEGPacket, topic="/camera/image/ffmpeg"):
    return recordings.write_bag(folder / "bag", {topic: [message_of(it, kind) for it in packets]})


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_is_converted_and_checked(tmp_path, codec, kind, backend):
    packets = videos.encode(codec, REORDERED + BT601)
    bag = bag_of(tmp_path, packets, kind)
    assert converted(bag, backend=backend) == (expected(packets), "")
    assert "40 frames match" in tool("check", bag, "--expect", tmp_path / "out/frames.jsonl", *arguments()).stdout
    assert converted(bag, "--every", 7, "--limit", 4)[0] == expected(packets)[::7][:4]


def test_a_late_start_is_no_fault_but_a_loss_is(tmp_path):
    packets = videos.encode("h264")
    found, log = converted(bag_of(tmp_path / "late", packets[4:]))
    assert found == expected(packets[10:]) and "6 packets from before its first key frame" in log

    found, log = converted(bag_of(tmp_path / "lossy", packets[:14] + packets[15:]), status=1)
    assert found == expected(packets[:14] + packets[20:])
    skipped = [json.loads(line) for line in (tmp_path / "lossy/out/skipped.jsonl").read_text().splitlines()]
    assert [it["index"] for it in skipped] == list(range(14, 19)) and "missing" in skipped[0]["reason"]

    assert "none of the packets" in converted(bag_of(tmp_path / "keyless", packets[1:10]), status=1)[1]


def test_a_bag_that_cannot_be_read_says_so_once(tmp_path, monkeypatch):
    deep = bag_of(tmp_path / "deep", videos.encode("hevc", LIVE, 5, pixel_format="yuv420p10le"))
    assert converted(deep, status=2)[1].count("H.265 Main 10") == 1
    assert "libavcodec" in next(line for line in tool("doctor").stdout.splitlines() if line.startswith("ok   video "))
    monkeypatch.setenv("IMAGE_TO_TENSOR_LIBAVCODEC", "/nowhere")
    assert converted(bag_of(tmp_path, videos.encode("h264")), status=2, backend="cpu")[1].count("libavcodec") == 1
    assert "note video           video needs FFmpeg" in tool("doctor").stdout


def test_a_packet_may_hold_a_jpeg(tmp_path):
    file = recordings.compressed(noise(60, 40), ".jpg", "jpeg", 100)
    packet = FFMPEGPacket(header=file.header, encoding="mjpeg", data=file.data)
    bags = [recordings.write_bag(tmp_path / f"{n}/bag", {"/camera": [it]}) for n, it in enumerate([file, packet])]
    assert converted(bags[0]) == converted(bags[1])


def rig_bag(folder):
    """A rectified video with B-frames beside a raw camera. Returns the bag, the settings and the tensors' hashes."""
    packets, info = (
        videos.encode("hevc", REORDERED + ":colormatrix=bt709", 20),
        lenses.camera_info(*videos.SIZE, stamp=100),
    )
    frames = [image(noise(40, 30, seed=it.number), stamp=it.seconds, frame_id="rear") for it in videos.shown(packets)]
    topics = {
        "/front/image/ffmpeg": list(map(message_of, packets)),
        "/rear/image": frames,
        "/front/camera_info": [info],
    }
    bag = recordings.write_bag(folder / "bag", topics, times=[n * 33_333_333 for n in range(20)])
    settings = {"camera0.image_transport": "ffmpeg", "camera0.rectify": True, "color_order": "gray"}

    engine, recipe = Engine(backend="cpu"), Recipe(color_order="gray", **SMALL)
    hashes = []
    for packet, frame in zip(videos.shown(packets), frames, strict=True):
        planes = image(packet.planes, "i420", height=videos.HEIGHT)
        front = engine.convert(
            Recipe(yuv_matrix="bt709", rectify=True, color_order="gray", **SMALL), planes, camera_info=info
        )
        hashes.append(digest(front.numpy().tobytes() + engine.convert(recipe, frame).numpy().tobytes()))
    return bag, {"image_topics": "[/front/image, /rear/image]", **settings}, list(enumerate(hashes))


def collect(ros):
    return ros.collect(keep=lambda tensor: (number_at(seconds(tensor)), digest(tensor.data)))


def test_a_rig_is_converted_and_replayed(ros, tmp_path):
    bag, settings, hashes = rig_bag(tmp_path)
    assert converted(bag, backend=ros.backend, **settings)[0] == hashes
    ros.start(**SMALL, **settings)
    live = collect(ros)
    player = ros.replay(bag)
    ros.wait_for(lambda: player.status is not None and (player.status or len(live) == 20))
    assert player.status == 0, player.log
    assert live == hashes


def connected_camera(ros, tensors, topic="image", kind=FFMPEGPacket):
    camera, (key_frame,) = ros.camera(topic, kind), videos.encode("h264", LIVE + BT601, 1)
    stamps = iter(range(1000, 10_000))
    ros.wait_for(lambda: tensors, lambda: camera.publish(message_of(key_frame, kind, seconds=next(stamps))), 0.2)
    camera.publish(message_of(key_frame, kind, seconds=99))
    ros.wait_for(lambda: tensors[-1][0] == -30)
    tensors.clear()
    return camera


def send(ros, camera, packets, kind=FFMPEGPacket, pause=0.005):
    for packet in packets:
        camera.publish(message_of(packet, kind))
        ros.spin(pause)


@pytest.mark.parametrize("host", containers.HOSTS)
def test_the_node_and_the_component_follow_each_kind_of_message(ros, host):
    settings = {"image_transport": "ffmpeg", "queue_size": 50, **SMALL}
    container = containers.start_node(ros, host, **settings)
    tensors = collect(ros)
    for kind, codec, form in zip(KINDS, ["hevc", "h264", "hevc"], [REORDERED, LIVE, LIVE], strict=True):
        camera = connected_camera(ros, tensors, "image/ffmpeg" if kind is FFMPEGPacket else "image", kind)
        packets = videos.encode(codec, form + BT601, 20)
        # The key frame of another stream releases the last pictures of this one.
        send(ros, camera, [*packets, videos.encode(codec, LIVE + BT601, 1)[0]], kind)
        ros.wait_for(lambda: len(tensors) == 21)
        assert tensors[:20] == expected(packets)
        ros.node.destroy_publisher(camera)
        tensors.clear()
    if host != "executable":
        container.unload()
        assert container.finish() == 0


def test_the_node_reports_a_loss_and_drops_only_pictures_for_its_rate(ros):
    node, tensors = ros.start(queue_size=50, **SMALL), collect(ros)
    diagnostics, packets = ros.collect("/diagnostics", DiagnosticArray), videos.encode("h264")
    camera = connected_camera(ros, tensors, kind=CompressedVideo)
    send(ros, camera, packets[:14] + packets[15:], CompressedVideo)
    ros.wait_for(lambda: len(tensors) == 34)
    assert tensors == expected(packets[:14] + packets[20:])
    ros.wait_for_warning(diagnostics, "frames of a video were skipped until its next key frame")
    assert "a packet before it is missing" in node.log
    assert f"160x144 {'nv12' if ros.backend == 'cuda' else 'i420'}" in node.log

    tensors.clear()
    assert ros.change(max_rate=15.0).successful
    send(ros, camera, packets, CompressedVideo, pause=0.02)
    ros.wait_for(lambda: int(values(diagnostics)["dropped_rate_limit"]) > 0 and len(tensors) > 4)
    assert set(tensors) < set(expected(packets))
    totals = node.totals()
    assert totals["dropped_no_key_frame"] == 5
    assert totals["received"] == sum(count for name, count in totals.items() if name.startswith(("conv", "dropped")))


def test_a_decoder_that_falls_behind_skips_to_a_key_frame(ros):
    node, tensors = ros.start(**SMALL), collect(ros)
    camera, diagnostics = connected_camera(ros, tensors), ros.collect("/diagnostics", DiagnosticArray)
    packets = videos.encode("h264", LIVE + ":qp=51:subme=0:me=dia", 10, (3840, 2160))
    messages, at_start = [message_of(it) for it in packets], node.memory_mb()
    ros.wait_for(
        lambda: int(values(diagnostics).get("dropped_no_key_frame", 0)),
        lambda: list(map(camera.publish, messages)),
        0.002,
    )
    assert tensors and set(tensors) <= set(expected(packets))
    assert node.memory_mb() < at_start + 300
    assert node.stop(signal.SIGINT) == 0


def test_a_missing_message_package_is_named_with_its_command(ros):
    prefixes = [
        it for it in os.environ["AMENT_PREFIX_PATH"].split(":") if not os.path.isdir(f"{it}/share/foxglove_msgs")
    ]
    node = ros.start(image_transport="foxglove", environment={"AMENT_PREFIX_PATH": ":".join(prefixes)})
    ros.camera("image/foxglove", CompressedVideo)
    ros.wait_for(lambda: node.status is not None)
    assert node.status != 0 and "sudo apt install ros-$ROS_DISTRO-foxglove-msgs" in node.log


@pytest.mark.parametrize("kind", KINDS)
def test_cpp(tmp_path, kind, backend):
    packets = videos.encode("hevc", REORDERED + BT601)
    files = [tmp_path / f"{place}.{kind.__name__}" for place in range(1, 40)]
    for file, packet in zip(files, packets[1:], strict=True):
        file.write_bytes(serialize_message(message_of(packet, kind, frame_id=f"frame {packet.number}")))
    output = subprocess.check_output([cmake.program("decode_video"), backend, tmp_path / "tensors", *files], text=True)
    *lines, skipped = output.splitlines()
    shown = videos.shown(packets)[10:]
    assert lines == [f"{round(it.seconds * 1e9)} frame {it.number} {backend}" for it in shown]
    assert skipped == "9 skipped: it comes before the stream's first key frame"
    assert list(map(digest, np.fromfile(tmp_path / "tensors", np.float32).reshape(30, -1))) == list(map(hash_of, shown))
