"""Large frames under whichever middleware is in use: they arrive, or the node says why not and what to run."""

import os
import re
import sys
from pathlib import Path

import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from sensor_msgs.msg import Image

from support import REPOSITORY
from support.offline import tool
from support.rig import (
    IS_FAST_DDS,
    NO_PROFILE,
    image,
    needs_cyclone,
    needs_fast_dds,
    noise,
    seconds,
    values,
    without_data,
)

SMALL_BUFFER = '<CycloneDDS><Domain><Internal><SocketReceiveBufferSize max="200kB"/></Internal></Domain></CycloneDDS>'


def test_doctor_and_diagnostics_name_the_middleware_in_use(ros):
    name = "Fast DDS" if IS_FAST_DDS else "Cyclone DDS"
    report = tool("doctor").stdout
    assert name in re.search("middleware.*", report)[0]
    assert ("rmem_max" in report) != IS_FAST_DDS
    assert Path(re.search(r"export \w+=(file://)?(\S+\.xml)", report)[2]).is_file()
    ros.start()
    diagnostics = ros.collect("/diagnostics", DiagnosticArray)
    assert (
        ros.wait_for(lambda: values(diagnostics)).items()
        >= {"middleware": name, "lost_in_transport": "unknown"}.items()
    )


def test_frames_that_are_lost_are_reported_with_the_command_that_mends_it(ros):
    # Each middleware's own defaults are too small for these frames.
    node = ros.start(width=32, height=32, environment={"CYCLONEDDS_URI": SMALL_BUFFER})
    ros.collect(keep=without_data)
    diagnostics = ros.collect("/diagnostics", DiagnosticArray)
    ros.spawn_program("camera", 1920, 1080, 30, "best_effort", **NO_PROFILE)
    command = "export FAST" if IS_FAST_DDS else "sysctl -w net.core.rmem_max="
    if not IS_FAST_DDS and command not in tool("doctor").stdout:
        command = "docs/large-images.md"
    ros.wait_for(lambda: command in node.log and diagnostics and command in diagnostics[-1].status[0].message)
    assert diagnostics[-1].status[0].level == DiagnosticStatus.WARN


@needs_cyclone
def test_without_sequence_numbers_losses_are_unknown_until_the_stamps_show_some(ros):
    ros.start(width=32, height=32, queue_size=100)
    tensors, diagnostics = ros.collect(), ros.collect("/diagnostics", DiagnosticArray)
    camera = ros.connected_camera(tensors)
    for numbers, lost in (range(1, 40), "unknown"), (range(43, 50), "3"):
        for number in numbers:
            ros.ask(camera, image(noise(8, 8), stamp=number / 30), tensors)
        diagnostics.clear()
        ros.wait_for(lambda: len(diagnostics) > 1)
        assert values(diagnostics)["lost_in_transport"] == values(diagnostics)["camera0.lost_in_transport"] == lost
    assert seconds(tensors[-1]) == pytest.approx(49 / 30)


@needs_cyclone
def test_the_shipped_profile_starts_whatever_the_kernel_allows(ros):
    profile = REPOSITORY / "config/cyclonedds_large_images.xml"
    node, tensors = ros.start(width=32, height=32, environment={"CYCLONEDDS_URI": f"file://{profile}"}), ros.collect()
    ros.connected_camera(tensors)
    assert "the middleware is left as CYCLONEDDS_URI" in node.log


@needs_fast_dds
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to become another user")
def test_a_camera_of_another_user_is_named_as_the_cause(ros):
    as_nobody = "import os, numpy.random; from support import camera; os.setuid(65534); camera.main(8, 8, 10)"
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "ROS_LOG_DIR": "/dev/shm", "ROS_HOME": "/dev/shm"}
    camera = ros.spawn(sys.executable, "-c", as_nobody, **paths)
    node, tensors = ros.start(width=32, height=32), ros.collect()
    ros.wait_for(lambda: tensors or "docker run --user 65534" in node.log)
    assert camera.status is None
    assert "docker run --user 65534" in tool("doctor").stdout


def test_hidden_topics_are_not_offered_as_cameras(ros):
    ros.camera("/camera", Image), ros.camera("/camera/_buf_cpu", Image)
    node = ros.start()
    ros.wait_for_log(node, "Image topics that exist: /camera")
    assert "_buf_cpu" not in node.log
