"""Tiles, regions from a topic, and `batch_size`."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from image_to_tensor import Engine, Recipe
from image_to_tensor_client import TensorReader, batch_boxes_to_source, to_numpy
from image_to_tensor_msgs.msg import Letterbox, Region, Regions, SharedTensor
from sensor_msgs.msg import Image
from std_msgs.msg import Float32MultiArray, Float64MultiArray

from support import containers, cpp_api, oracle, recordings
from support.manual import manuals_file
from support.offline import records, tool
from support.rig import header, image, noise, values

BOXES = [[10.2, 20.7, 90.5, 60.0], [-50, -50, 30, 40], [250, 150, 900, 900], [400, 0, 500, 50]]
# The pixels that the first three touch. The last lies outside the frame.
SLICES = np.s_[20:60, 10:91], np.s_[:40, :30], np.s_[150:, 250:]
SMALL = {"width": 32, "height": 32}


def regions(stamp, boxes):
    corners = [dict(zip(("x1", "y1", "x2", "y2"), map(float, box), strict=True)) for box in boxes]
    return Regions(header=header(stamp), boxes=[Region(**it) for it in corners])


def entries(rgb):
    crops = [oracle.letterbox(rgb[part], 32, 32)[0] for part in SLICES]
    return np.concatenate([*crops, np.full_like(crops[0], 114)])


@pytest.mark.parametrize("host", containers.HOSTS)
def test_boxes_are_cut_from_their_own_frame_and_every_list_is_answered_or_reported(ros, host):
    settings = {"use_regions": True, "shared_memory": "host", **SMALL}
    containers.start_node(ros, host, *(word for it in settings.items() for word in ("-p", "{}:={}".format(*it))))
    tensors, shared, reader = ros.collect(), ros.collect("tensor/shared", SharedTensor), TensorReader()
    arrays, rows = ros.collect("tensor/array", Float32MultiArray), ros.collect("letterbox/array", Float64MultiArray)
    previews, diagnostics = ros.collect("tensor/preview", Image), ros.collect("/diagnostics", DiagnosticArray)
    camera, lists, frames = ros.camera(), ros.camera("regions", Regions), [noise(300, 200, seed=n) for n in range(4)]

    def send(stamp):
        camera.publish(image(frames[0], stamp=stamp))
        lists.publish(regions(stamp, BOXES[:1]))

    def ask(stamp, boxes):
        lists.publish(regions(2e6 + stamp, boxes))
        if stamp == 3:
            camera.publish(image(frames[3], stamp=2e6 + 3))
        ros.wait_for(lambda: tensors and shared and arrays and rows)
        with reader.borrow(shared.pop()) as tensor:
            oracle.assert_same(tensor, to_numpy(tensors[0]))
        assert (len(arrays.pop().data), len(rows.pop().data)) == (len(boxes) * 3 * 32 * 32, len(boxes) * 14)
        return tensors.pop()

    ros.connect(send, tensors, shared, arrays, rows, previews)
    ros.wait_for(lambda: not ros.spin(0.1) and not (tensors or shared), lambda: (tensors.clear(), shared.clear()))
    arrays.clear(), rows.clear()
    for n in range(3):
        camera.publish(image(frames[n], stamp=2e6 + n))
    # An older frame, the same one again, no boxes, and a list that comes before its frame.
    for stamp, count in (1, 4), (1, 2), (0, 0), (3, 3):
        tensor = ask(stamp, BOXES[:count])
        oracle.assert_same(to_numpy(tensor), entries(frames[stamp])[:count])
        assert tensor.header == header(2e6 + stamp)
    found = batch_boxes_to_source([[0, 0, 32, 15], [0, 0, 24, 32], [0, 0, 32, 32]], tensor.info.letterboxes)
    assert np.allclose(found, [[10, 20, 91, 60], [0, 0, 30, 40], [250, 150, 300, 200]])

    missed = int(values(ros.wait_for(lambda: diagnostics))["regions_without_frame"])
    lists.publish(regions(5, BOXES))
    ros.wait_for(lambda: any("for the stamp 5.0" in it.status[0].message for it in diagnostics))
    assert int(values(diagnostics)["regions_without_frame"]) > missed and not tensors


def test_tiles_are_split_to_the_batch_size_and_none_is_lost(ros, tmp_path, backend):
    file, rgb = manuals_file(tmp_path, "regions", 0), noise(1500, 1000)
    ros.start("--params-file", file, batch_size=1, dtype="uint8", shared_memory="host")
    tensors, shared = ros.collect(), ros.collect("tensor/shared", SharedTensor)
    letterboxes = ros.collect("letterbox", Letterbox)
    camera = ros.connected_camera(tensors, shared, letterboxes)
    camera.publish(image(rgb, stamp=2e6))
    is_ours = lambda messages: [it for it in messages if it.header == header(2e6)]  # noqa: E731
    ros.wait_for(lambda: all(len(is_ours(it)) == 7 for it in (tensors, shared, letterboxes)))

    corners = [(x, y) for y in (0, 360) for x in (0, 512, 860)]
    expected = [oracle.nchw(rgb[y : y + 640, x : x + 640]) for x, y in corners] + [oracle.letterbox(rgb)[0]]
    expected, reader = np.concatenate(expected).astype(np.uint8), TensorReader()
    oracle.assert_same(np.concatenate([to_numpy(it) for it in is_ours(tensors)]), expected)
    oracle.assert_same(np.concatenate([np.array(reader.borrow(it)) for it in is_ours(shared)]), expected)
    assert np.array_equal(batch_boxes_to_source([[0, 0, 1, 1]] * 6, is_ours(letterboxes), range(6))[:, :2], corners)

    engine, recipe = Engine(backend=backend), Recipe.load(file, batch_size=4, dtype="uint8")
    first, second = engine.convert_batches(recipe, rgb, encoding="rgb8")
    oracle.assert_same(np.concatenate([first, second]), np.concatenate([expected, np.full_like(expected[:1], 114)]))
    assert [it.frame for it in second.letterboxes] == [0, 0, 0, None]
    assert np.array_equal(first.boxes_to_source(np.zeros((4, 5, 4)))[:, 0, :2], corners[:4])
    with pytest.raises(ValueError, match="convert_batches"):
        engine.convert(recipe, rgb, encoding="rgb8")
    with pytest.raises(ValueError, match="do not fit 4 entries"):
        first.boxes_to_source([[0, 0, 1, 1]], [4])


def test_a_frames_tensors_all_arrive_though_they_exceed_the_queues_memory(ros):
    ros.start(tile_size=[256, 256], tile_overlap=0.0, width=256, height=256, batch_size=1, queue_memory=2)
    stamps = ros.collect(keep=lambda tensor: tensor.header.stamp.sec)
    camera = ros.connected_camera(stamps)
    camera.publish(image(noise(1280, 1024), stamp=2e6))
    ros.wait_for(lambda: stamps.count(2e6) == 20)


def test_a_bags_regions_python_and_cpp_give_the_same_entries(tmp_path, backend):
    frames = [noise(300, 200, seed=n) for n in range(3)]
    timed = [(n * 10**8, "/camera", image(rgb, stamp=n + 1)) for n, rgb in enumerate(frames)]
    timed += [(3 * 10**8 + n, "/regions", it) for n, it in enumerate([regions(2, BOXES), regions(3, [])])]
    file, engine = tmp_path / "regions.yaml", Engine(backend=backend)
    file.write_text(f"/**: {{ros__parameters: {{use_regions: true, width: 32, height: 32, backend: {backend}}}}}")
    convert = "convert", "--params-file", file, "--previews", "-o"
    assert tool(*convert, tmp_path / "out", recordings.write_timed(tmp_path / "bag", timed)).returncode == 0
    assert [it["shape"][0] for it in records(tmp_path / "out")] == [4, 0]
    assert np.load(tmp_path / "out/000001.npy").shape == (0, 3, 32, 32)
    late = recordings.write_timed(tmp_path / "late", [*timed, (10**9, "/regions", regions(9, BOXES))])
    lossy = tool(*convert, tmp_path / "out", "--overwrite", late)
    assert lossy.returncode == 1 and "1 lists of regions found no frame" in lossy.stderr

    expected = entries(frames[1])
    oracle.assert_same(np.load(tmp_path / "out/000000.npy"), expected)
    oracle.assert_same(engine.convert(Recipe.load(file), frames[1], encoding="rgb8", boxes=BOXES), expected)
    assert engine.convert(Recipe.load(file), frames[1], encoding="rgb8", boxes=[]).numpy().shape == (0, 3, 32, 32)
    messages = [image(frames[1]), regions(1, BOXES)]
    assert cpp_api.convert(tmp_path, messages, backend, params_file=file)[1] == expected.tobytes()
    file.write_text("/**: {ros__parameters: {batch_size: 2, width: 32, height: 32}}")
    assert "use `convert_part`" in cpp_api.convert(tmp_path, messages, backend, params_file=file)[0]
    assert cpp_api.convert(tmp_path, messages, backend, "parts", file)[1] == expected.tobytes()


def test_the_manuals_second_stage_is_torchvisions_on_each_box(tmp_path):
    rgb, engine = noise(300, 200), Engine(backend="cpu")
    found = engine.convert(Recipe.load(manuals_file(tmp_path, "regions", 1)), rgb, encoding="rgb8", boxes=BOXES[:3])
    oracle.assert_same(found, engine.convert(Recipe.preset("torchvision"), [rgb[it] for it in SLICES], encoding="rgb8"))
