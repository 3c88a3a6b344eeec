"""A damaged bag gives the frames that it still has, invents none, and is reported."""

import os
import random
import shutil
import sqlite3
import struct
from contextlib import closing

import pytest
from mcap.writer import CompressionType

from support import recordings
from support.bags import FORMS, FRAMES, SMALL, convert, serialized, storage_file, write_mcap
from support.offline import cap_memory, checked_tool, records, tool
from support.rig import image, noise


def test_a_chunk_that_fails_its_checksum_is_left_out(tmp_path):
    bag = write_mcap(tmp_path / "bag.mcap", CompressionType.NONE)
    data = bytearray(bag.read_bytes())
    data[data.index(bytes(FRAMES[21].data)) + 100] ^= 0xFF
    bag.write_bytes(data)
    result = tool("convert", bag, "--output", tmp_path / "out", "--hashes-only")
    assert result.returncode == 1
    assert "left out" in result.stderr
    assert [line["stamp"]["sec"] for line in records(tmp_path / "out")] == [*range(20), *range(24, 40)]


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
