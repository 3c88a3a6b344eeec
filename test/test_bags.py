"""The offline tool on bags that `rosbags`, `mcap` and `sqlite3` wrote: whole, split, out of order and damaged."""

import json
import os
import random
import re
import resource
import shutil
import signal
import sqlite3
import struct
import subprocess
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import oracle
import pytest
import recordings
import yaml
from mcap.writer import CompressionType, IndexType, Writer
from rig import image, noise
from test_tool import checked_tool, digest, tool

SMALL = "-p", "width:=48", "-p", "height:=32"
FRAMES = [image(noise(120, 90, seed=n), stamp=n, frame_id='a "camera"') for n in range(40)]


def expected(frame):
    return oracle.letterbox(oracle.message_to_rgb(frame), 48, 32)[0]


def records(folder):
    return [json.loads(line) for line in (folder / "frames.jsonl").read_text().splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def convert(folder, *arguments, frames=FRAMES, status=0):
    """Converts, and asserts that the results are right for as many of `frames` as came out."""
    before, output = contents(folder), folder / "out"
    result = (checked_tool if status else tool)("convert", *arguments, "--output", output, *SMALL)
    assert result.returncode == status, result.stderr
    lines = records(output)
    assert status or len(lines) == len(frames)
    for line in lines:
        frame = frames[line["index"]]
        oracle.assert_same(np.load(output / f"{line['index']:06}.npy"), expected(frame))
        assert line["hash"] == digest(expected(frame).tobytes())
        assert (line["stamp"]["sec"], line["frame_id"]) == (frame.header.stamp.sec, frame.header.frame_id)
    shutil.rmtree(output)
    assert contents(folder) == before
    return len(lines), result.stderr


def storage_file(bag):
    (file,) = [path for path in bag.iterdir() if path.name != "metadata.yaml"]
    return file


FORMS = [("mcap", it) for it in (None, "storage", "file", "message")] + [
    ("sqlite3", it) for it in (None, "file", "message")
]


@pytest.mark.parametrize(("storage", "compression"), FORMS)
def test_every_form_of_bag_gives_the_same_tensors(tmp_path, storage, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, compression).rename(
        tmp_path / "my bag?#%"
    )
    convert(tmp_path, bag)
    convert(tmp_path, storage_file(bag), "--topic", "camera")
    (bag / "metadata.yaml").unlink()
    convert(tmp_path, bag)


def serialized(frame):
    return bytes(recordings.serialize(frame, "sensor_msgs/msg/Image"))


def write_mcap(path, compression=CompressionType.NONE, frames=FRAMES, times=None, **options):
    """The publish times run backwards, so that they cannot pass for the log times."""
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=100_000, compression=compression, **options)
        writer.start("ros2")
        schema = writer.register_schema("sensor_msgs/msg/Image", "ros2msg", b"")
        channel = writer.register_channel("/camera", "cdr", schema)
        for n, frame in enumerate(frames):
            writer.add_message(channel, times[n] if times else n, serialized(frame), len(frames) - n)
        writer.finish()
    return path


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


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))


def test_lz4_chunks(tmp_path):
    convert(tmp_path, write_mcap(tmp_path / "bag.mcap", CompressionType.LZ4))


def test_a_chunk_that_fails_its_checksum_is_left_out(tmp_path):
    bag = write_mcap(tmp_path / "bag.mcap", CompressionType.NONE)
    data = bytearray(bag.read_bytes())
    data[data.index(bytes(FRAMES[21].data)) + 100] ^= 0xFF
    bag.write_bytes(data)
    result = tool("convert", bag, "--output", tmp_path / "out", "--hashes-only")
    assert result.returncode == 1
    assert "left out" in result.stderr
    assert [line["stamp"]["sec"] for line in records(tmp_path / "out")] == [*range(20), *range(24, 40)]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
@pytest.mark.parametrize("order", ["forwards", "backwards"])
def test_memory_does_not_grow_with_the_bag(tmp_path, storage, order, request):
    frame, peaks = image(noise(1920, 1080)), []
    for count in 5, round(request.config.getoption("bag_gigabytes") * 1e9 / len(frame.data)):
        times = sorted(range(count), reverse=order == "backwards")
        bag = recordings.write_bag(tmp_path / "bag", {"/camera": [frame] * count}, storage, times=times)
        command = ["image_to_tensor", "convert", bag, "-o", tmp_path / "out", "--hashes-only", "--overwrite", *SMALL]
        with subprocess.Popen(command) as process:
            peak = 0
            while process.poll() is None:
                found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = int(found[1]) / 1000 if found else peak
                time.sleep(0.001)
        assert len(records(tmp_path / "out")) == count
        shutil.rmtree(bag)
        peaks.append(peak)
        print(f"{count * len(frame.data) / 1e9:.2f} GB of {storage}, {order}: {peak:.0f} MB")
    assert peaks[1] < peaks[0] + 20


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


@pytest.mark.parametrize("compression", [None, "storage", "file"])
def test_an_ordered_mcap_needs_no_tmpdir(tmp_path, monkeypatch, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, "mcap", compression)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    convert(tmp_path, bag)


@pytest.mark.parametrize(("storage", "compression"), [form for form in FORMS if form[1] != "message"])
def test_a_recording_cut_short_gives_what_is_there(tmp_path, storage, compression):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, compression)
    (bag / "metadata.yaml").unlink()
    file = storage_file(bag)
    whole = file.read_bytes()
    for length in range(len(whole) * 3 // 4, len(whole) * 3 // 4 + 40_000, 3_001):
        file.write_bytes(whole[:length])
        count, log = convert(tmp_path, bag, status=1)
        assert count >= 25
        assert "cut short" in log


def abandoned_database(folder, journal_mode, committed, uncommitted=()):
    """What a recorder leaves if it is killed. It has written the first frame, and then the others as given."""
    file = storage_file(recordings.write_bag(folder / "open", {"/camera": FRAMES[:1]}, "sqlite3"))
    insert = "INSERT INTO messages (topic_id, timestamp, data) VALUES (1, 1, ?)"
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        # With so small a cache, an open transaction reaches the disk, and the log starts again several times.
        recorder.executescript(f"PRAGMA journal_mode={journal_mode}; PRAGMA cache_size=5; PRAGMA wal_autocheckpoint=90")
        recorder.executemany(insert, [[serialized(frame)] for frame in committed])
        recorder.execute("BEGIN")
        recorder.executemany(insert, [[serialized(frame)] for frame in uncommitted])
        return shutil.copytree(file.parent, folder / "bag", ignore=shutil.ignore_patterns("*.yaml"))


@pytest.mark.parametrize("count", [2, 23, 40])
def test_messages_in_the_write_ahead_log_are_not_lost(tmp_path, count):
    convert(tmp_path, abandoned_database(tmp_path, "WAL", FRAMES[1:count]), frames=FRAMES[:count])


@pytest.mark.parametrize("journal_mode", ["WAL", "DELETE"])
def test_an_unfinished_transaction_is_a_loss(tmp_path, journal_mode):
    count, log = convert(tmp_path, abandoned_database(tmp_path, journal_mode, FRAMES[1:5], FRAMES[5:]), status=1)
    assert count == 5
    assert "cut short" in log


def test_a_damaged_write_ahead_log_is_a_loss(tmp_path):
    log = abandoned_database(tmp_path, "WAL", FRAMES[1:5]) / "open.db3-wal"
    whole = log.read_bytes()
    for damaged, count in (whole[:-100], 4), (whole[:-1] + bytes([whole[-1] ^ 1]), 4), (bytes(32) + whole[32:], 1):
        log.write_bytes(damaged)
        assert convert(tmp_path, log.parent, status=1)[0] == count


def test_a_database_cut_short_beside_its_log_gives_no_invented_pixels(tmp_path):
    database = abandoned_database(tmp_path, "WAL", FRAMES[1:3]) / "open.db3"
    os.truncate(database, database.stat().st_size - 4096)
    assert tool("convert", database, "--output", tmp_path / "out", *SMALL).returncode != 0
    assert not (tmp_path / "out" / "000000.npy").exists()


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_compressed_file_that_fails_its_checksum_is_damaged(tmp_path, storage):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES}, storage, "file")
    data = bytearray(storage_file(bag).read_bytes())
    data[4] |= 0b100  # The frame's header now announces a checksum.
    storage_file(bag).write_bytes(data + b"sum?")
    assert "checksum" in convert(tmp_path, bag, status=1)[1]


@pytest.mark.parametrize("use_chunking", [False, True])
def test_zeros_after_a_loss_of_power_do_not_become_pixels(tmp_path, use_chunking):
    bag = write_mcap(tmp_path / "bag.mcap", use_chunking=use_chunking, enable_crcs=False)
    data = bag.read_bytes()
    bag.write_bytes(data[: data.index(bytes(FRAMES[23].data)) + 100].ljust(len(data), b"\0"))
    assert convert(tmp_path, bag, status=1)[0] == 23


def test_mcap_files_that_were_joined_are_a_loss(tmp_path):
    bag = write_mcap(tmp_path / "bag.mcap")
    bag.write_bytes(bag.read_bytes() * 2)
    assert "second MCAP file" in convert(tmp_path, bag, status=1)[1]


def test_rows_that_dropped_out_of_a_table_are_a_loss(tmp_path):
    frames = [image(noise(4, 4, seed=n), stamp=n) for n in range(5)]
    file = storage_file(recordings.write_bag(tmp_path / "bag", {"/camera": frames}, "sqlite3"))
    data = bytearray(file.read_bytes())
    page = data.index(bytes(frames[0].data)) // 4096 * 4096
    data[page + 4] -= 1  # The page's count of rows.
    file.write_bytes(data)
    assert convert(tmp_path, file, frames=frames, status=1)[0] == 4


def open_files(process):
    paths = []
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            paths.append((os.readlink(link), link.stat().st_size))
    return paths


@pytest.mark.parametrize("command", ["convert", "check"])
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_nothing_in_tmpdir(tmp_path, command, ending):
    # The warnings about these frames fill the pipe, which holds the run in the middle of the bag.
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": [image(noise(2, 2), height=9)] * 2000}, "sqlite3", "file")
    (scratch := tmp_path / "tmp").mkdir()
    (tmp_path / "frames.jsonl").touch()
    results = {"convert": ["--output", tmp_path / "out"], "check": ["--expect", tmp_path / "frames.jsonl"]}[command]
    environment = {**os.environ, "TMPDIR": str(scratch)}
    with subprocess.Popen(["image_to_tensor", command, bag, *results], stderr=subprocess.PIPE, env=environment) as run:
        assert any(b"is skipped" in line for line in run.stderr)
        assert any(path.startswith(str(scratch)) and size > 0 for path, size in open_files(run))
        run.send_signal(ending)
        assert run.wait() == -ending
    assert not list(scratch.iterdir())


def mcap_record(opcode, body, length=None):
    return struct.pack("<BQ", opcode, length or len(body)) + body


def mcap_chunk(records, length):
    return mcap_record(6, struct.pack("<QQQIIQ", 99, 99, length, 0, 0, len(records)) + records)


@pytest.mark.parametrize(
    "record",
    [
        mcap_record(3, struct.pack("<HI", 2, 2**32 - 1)),
        mcap_record(5, struct.pack("<HIQQ", 1, 0, 99, 0), 2**31),
        mcap_record(6, b"\xff" * 40, 2**64 - 1),
        mcap_record(11, bytes(42) + b"\xff" * 4),
        mcap_chunk(mcap_record(5, struct.pack("<HIQQ", 1, 0, 99, 0), 2**31), 2**63),
        mcap_chunk(mcap_record(5, struct.pack("<HIQQ", 7, 0, 99, 0)), 31),
        bytes(1000),
    ],
    ids=["name", "message", "chunk", "statistics", "message in chunk", "unknown channel", "zeros"],
)
def test_a_record_that_lies_costs_no_memory_and_no_earlier_frame(tmp_path, record):
    bag = write_mcap(tmp_path / "bag.mcap", frames=FRAMES[:2], use_chunking=False)
    data, last = bag.read_bytes(), serialized(FRAMES[1])
    end = data.index(last) + len(last)
    bag.write_bytes(data[:end] + record + data[end:])
    result = tool("convert", bag, "-o", tmp_path / "out", "-p", "backend:=cpu", *SMALL, preexec_fn=cap_memory)
    assert result.returncode == 1
    assert len(records(tmp_path / "out")) == 2


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_changed_byte_never_loses_a_frame_with_status_0(tmp_path, storage):
    frames, rng, statuses = [image(noise(2, 2, seed=n), stamp=n) for n in range(8)], random.Random(0), set()
    file = storage_file(recordings.write_bag(tmp_path / "bag", {"/camera": frames}, storage))
    whole = file.read_bytes()
    # Most of a database is unused zeros.
    places = [place for place in range(16, len(whole)) if any(whole[place - 1 : place + 2])]
    for place in rng.sample(places, 100):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ rng.choice([1, 4, 128, 255])]) + whole[place + 1 :])
        result = checked_tool(
            "convert", file, "-o", tmp_path / str(place), "--hashes-only", "-p", "backend:=cpu", *SMALL
        )
        statuses.add(result.returncode)
        assert result.returncode or len(records(tmp_path / str(place))) == len(frames), place
    assert {0, 1} <= statuses <= {0, 1, 2}


def test_a_view_in_place_of_the_messages_is_not_run(tmp_path):
    file = storage_file(recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES[:1]}, "sqlite3"))
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i rowid, 1 topic_id, i timestamp"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(f"DROP TABLE messages; CREATE VIEW messages AS {endless} FROM n")
    assert "view" in convert(tmp_path, file, status=1)[1]


@pytest.mark.parametrize(
    "text",
    ["[" * 10**6, f"a: &a {'x' * 10**6}\nb: [{'*a,' * 10**4}]", "#" * 10**7, "", "\0"],
    ids=["brackets", "aliases", "long", "empty", "zero"],
)
def test_a_bag_is_read_without_metadata_that_cannot_be(tmp_path, text):
    bag = recordings.write_bag(tmp_path / "bag", {"/camera": FRAMES[:2]})
    (bag / "metadata.yaml").write_text(text)
    assert "is ignored" in convert(tmp_path, bag, frames=FRAMES[:2])[1]


def test_a_bad_frame_is_named_and_the_others_are_written(tmp_path):
    frames = [FRAMES[0], image(noise(8, 8), height=80), FRAMES[2]]
    count, log = convert(tmp_path, recordings.write_bag(tmp_path / "bag", {"/camera": frames}), frames=frames, status=1)
    assert count == 2
    assert "frame 1 " in log
    assert "192 bytes" in log


def test_what_cannot_be_converted_is_explained(tmp_path):
    two = {"/left": FRAMES[:1], "/right/compressed": [recordings.compressed(noise(8, 8), ".png", "png")]}
    bag = recordings.write_bag(tmp_path / "bag", two)
    (tmp_path / "old.bag").write_bytes(b"#ROSBAG V2.0\n")
    (tmp_path / "empty").mkdir()
    (tmp_path / "two").mkdir()
    for name in "monday.mcap", "friday.mcap":
        shutil.copy(storage_file(bag), tmp_path / "two" / name)
    refusals = [
        ([bag], ["--topic", "/left", "/right/compressed"]),
        ([bag, "--topic", "/middle"], ["no image topic /middle", "/left"]),
        ([tmp_path / "old.bag"], ["ROS 1", "rosbags-convert"]),
        ([tmp_path / "empty"], ["no .mcap or .db3"]),
        ([tmp_path / "two"], ["not parts of one recording"]),
        ([tmp_path / "absent"], ["absent", "No such file"]),
    ]
    for arguments, advice in refusals:
        result = tool("convert", *arguments, "--output", tmp_path / "out")
        assert result.returncode == 2
        assert all(words in result.stderr for words in advice), result.stderr
    assert not (tmp_path / "out").exists()
    assert tool("convert", bag, "--topic", "/right/compressed", "--output", tmp_path / "out").returncode == 0
