"""Runs the tutorial's two models as its page says, and expects the output that the page shows."""

import json
import re
from pathlib import Path

import pytest
from tutorial import page

from support import recordings

# The first start downloads the weights, and the detector may run on one slow core.
PATIENCE = 300


def printed(process) -> list[str]:
    return re.findall(r"^\d+ s: .*(?=\n)", process.log, re.M)


def assert_same_detections(found: list[str], expected: list[str]) -> None:
    for found_line, expected_line in zip(found, expected, strict=True):
        found_name, found_box = found_line.split(" at ")
        expected_name, expected_box = expected_line.split(" at ")
        assert found_name == expected_name
        assert json.loads(found_box) == pytest.approx(json.loads(expected_box), abs=1)


def start_model(ros, command: str):
    process = page.start(ros, command)
    ros.wait_for(lambda: "ready\n" in process.log or process.status is not None, patience=PATIENCE)
    assert process.status is None, process.log
    return process


@pytest.fixture(autouse=True)
def prepared_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.save_files()
    page.run(page.blocks(2, "bash")[0])
    page.run(page.blocks(3, "bash")[0])


def test_the_imported_recipe_has_the_pages_lines():
    assert set(page.blocks(3, "yaml")[0].splitlines()) <= set(Path("detr.yaml").read_text().splitlines())


def test_both_models_print_what_the_page_shows_for_the_bag(ros):
    detector_command, replay_command = page.blocks(4, "bash")
    log_lines, detections = (block.splitlines() for block in page.blocks(4, "text"))
    import_commands, node_command, classifier_command = page.blocks(7, "bash")
    classes = page.blocks(7, "text")[0].splitlines()

    page.run(import_commands)
    second_node = page.start(ros, node_command)
    detector = start_model(ros, detector_command)
    classifier = start_model(ros, classifier_command)
    replay = page.start(ros, replay_command)
    ros.wait_for(lambda: replay.status is not None, patience=PATIENCE)
    assert replay.status == 0, replay.log

    logs = "".join(process.log for process in ros.processes if process is not second_node)
    for line in log_lines:
        assert line in logs
    ros.wait_for(lambda: len(printed(detector)) >= len(detections), patience=PATIENCE)
    ros.wait_for(lambda: len(printed(classifier)) >= len(classes))
    assert detector.stop() == 0 and classifier.stop() == 0
    assert_same_detections(printed(detector), detections)
    assert printed(classifier) == classes


def test_the_same_detector_works_on_a_live_camera(ros):
    detector = start_model(ros, page.blocks(4, "bash")[0])
    page.start(ros, page.blocks(5, "bash")[0])
    camera = ros.camera("/camera/image_raw")
    coffee = next(recordings.read_bag("photos"))
    ros.wait_for(lambda: len(printed(detector)) >= 3, lambda: camera.publish(coffee), period=1, patience=PATIENCE)
    assert_same_detections(printed(detector)[:3], page.blocks(4, "text")[1].splitlines()[:3])
