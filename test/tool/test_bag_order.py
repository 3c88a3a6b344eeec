"""Messages come in time order, whatever their order in the files. A split bag is read whole, or is a loss."""

import os
import random
import shutil

import pytest
import yaml
from mcap.writer import CompressionType, IndexType, Writer

from support import recordings
from support.bags import FORMS, FRAMES, SMALL, convert, serialized, storage_file, write_mcap
from support.offline import records, tool
from support.rig import image, noise


def write_parts(bag, parts, storage="mcap", compression=None, times=None, listed=None):
    """`parts` maps file names to frames. There is metadata if some names are `listed`, with two frames in each."""
    bag.mkdir()
    for n, (name, frames) in enumerate(parts.items()):
        whole = recordings.write_bag(bag / "part", {"/camera": frames}, storage, compression, times and times[n])
        storage_file(whole).rename(bag / name)
        shutil.rmtree(whole)
    if listed:
        topic = {"name": "/camera", "type": "sensor_msgs/msg/Image"}
        information = {
            "relative_file_paths": listed,
            "topics_with_message_count": [{"topic_metadata": topic, "message_count": 2 * len(listed)}],
        }
        (bag / "metadata.yaml").write_text(yaml.safe_dump({"rosbag2_bagfile_information": information}))
    return bag


def in_pairs(names):
    return {name: FRAMES[2 * n : 2 * n + 2] for n, name in enumerate(names)}


def in_time_order(frames, times):
    return [frames[n] for n in sorted(range(len(frames)), key=times.__getitem__)]


OLD_NAMES = [f"bag_{n}.mcap" for n in range(12)]
# The dates are local times, and these go back as at the end of summer time.
LYRICAL_NAMES = [f"{n}_run_2_2026_06_01-10_{59 - n}_00.mcap" for n in range(12)]


@pytest.mark.parametrize("names", [OLD_NAMES, LYRICAL_NAMES])
def test_a_split_bag_is_read_in_order(tmp_path, names):
    bag = write_parts(tmp_path / "bag", in_pairs(names))
    convert(tmp_path, bag, frames=FRAMES[:24])
    (bag / names[11]).write_bytes(b"")
    count, log = convert(tmp_path, bag, status=1)
    assert count == 22
    assert f"{names[11]} cannot be read" in log


@pytest.mark.parametrize("names", [OLD_NAMES[:3], LYRICAL_NAMES[:3]])
@pytest.mark.parametrize(
    ("lost", "listed"), [(0, []), (1, []), (0, [0, 1, 2]), (1, [0, 1, 2]), (2, [0, 1, 2]), (1, [0, 2]), (2, [1, 2])]
)
def test_a_missing_part_is_a_loss(tmp_path, names, lost, listed):
    parts = in_pairs(names)
    del parts[names[lost]]
    bag = write_parts(tmp_path / "bag", parts, listed=[names[n] for n in listed])
    count, log = convert(tmp_path, bag, frames=[frame for part in parts.values() for frame in part], status=1)
    assert count == 4
    assert "missing" in log or f"{names[lost]} cannot be read" in log


@pytest.mark.parametrize(
    ("names", "listed"),
    [
        (LYRICAL_NAMES[5:7], LYRICAL_NAMES[5:7]),
        (OLD_NAMES[:2], [f"{name}.zstd" for name in OLD_NAMES[:2]]),
        (OLD_NAMES[:2], OLD_NAMES[:1]),
        (["run_2.mcap"], None),
        (["rosbag2_2026_06_01-10_00_15.mcap"], None),
        (["drive_20260601.mcap"], None),
    ],
)
def test_a_whole_bag_is_not_taken_for_one_that_lacks_parts(tmp_path, names, listed):
    convert(tmp_path, write_parts(tmp_path / "run_2", in_pairs(names), listed=listed), frames=FRAMES[: 2 * len(names)])


@pytest.mark.parametrize(
    "names", [["bag_1.mcap", "bag_01.mcap"], [LYRICAL_NAMES[0], "0_run_2_2027_01_01-00_00_00.mcap"]]
)
def test_two_files_with_one_number_are_refused(tmp_path, names):
    result = tool("convert", write_parts(tmp_path / "bag", in_pairs(names)), "--output", tmp_path / "out")
    assert result.returncode == 2
    assert "not parts of one recording" in result.stderr


# There are ties among these.
SHUFFLED_TIMES = random.Random(0).choices(range(1, 25), k=len(FRAMES))


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_messages_come_in_time_order(tmp_path, storage, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, compression, SHUFFLED_TIMES)
    convert(tmp_path, bag, frames=in_time_order(FRAMES, SHUFFLED_TIMES))


@pytest.mark.parametrize(
    "options",
    [
        *({"compression": compression} for compression in CompressionType),
        {"use_chunking": False},
        {"index_types": IndexType.NONE, "use_statistics": False, "repeat_channels": False, "repeat_schemas": False},
    ],
)
def test_any_layout_of_mcap_comes_in_time_order_even_if_it_is_cut_short(tmp_path, options):
    bag = write_mcap(tmp_path / "bag.mcap", times=SHUFFLED_TIMES, **options)
    convert(tmp_path, bag, frames=in_time_order(FRAMES, SHUFFLED_TIMES))
    os.truncate(bag, bag.stat().st_size * 2 // 3)
    assert tool("convert", bag, "--output", tmp_path / "cut", "--hashes-only", *SMALL).returncode == 1
    found = [line["stamp"]["sec"] for line in records(tmp_path / "cut")]
    assert len(found) >= 24
    assert found == in_time_order(range(len(found)), SHUFFLED_TIMES)


@pytest.mark.parametrize(("storage", "extension"), [("mcap", "mcap"), ("sqlite3", "db3")])
@pytest.mark.parametrize("compression", [None, "file"])
def test_parts_that_overlap_are_merged_unless_the_clock_restarted(tmp_path, storage, extension, compression):
    parts = in_pairs(f"bag_{n}.{extension}" for n in range(5))
    bag = write_parts(tmp_path / "bag", parts, storage, compression, [[17, 11], [12, 14], [14, 18], [1, 3], [2, 4]])
    convert(tmp_path, bag, frames=[FRAMES[n] for n in (1, 2, 3, 4, 0, 5, 6, 8, 7, 9)])


def test_frames_far_out_of_order_wait_in_tmpdir(tmp_path, monkeypatch):
    frames, times = [image(noise(1920, 1080, seed=n), stamp=n) for n in range(6)], [5, 3, 4, 2, 1, 0]
    with (tmp_path / "bag.mcap").open("wb") as file:
        writer = Writer(file, chunk_size=1 << 30, compression=CompressionType.NONE)
        writer.start("ros2")
        channel = writer.register_channel("/camera", "cdr", writer.register_schema("sensor_msgs/msg/Image", "", b""))
        for frame, log_time in zip(frames, times, strict=True):
            writer.add_message(channel, log_time, serialized(frame), 0)
        writer.finish()
    convert(tmp_path, tmp_path / "bag.mcap", frames=in_time_order(frames, times))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    result = tool("convert", tmp_path / "bag.mcap", "--output", tmp_path / "out", *SMALL)
    assert result.returncode == 2
    assert "set TMPDIR" in result.stderr
