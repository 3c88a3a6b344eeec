#!/usr/bin/env python3
"""Times a 1080p frame from a camera's publish to a usable tensor in a detector, in a real component container.

With ROS and image_to_tensor sourced:

    cmake -S benches/container -B /tmp/bench/build -DCMAKE_INSTALL_PREFIX=/tmp/bench
    cmake --build /tmp/bench/build --target install
    . /tmp/bench/share/image_to_tensor_container_bench/local_setup.bash
    benches/container/run.py
"""

import argparse
import math
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

PACKAGE = "image_to_tensor_container_bench"
MIDDLEWARES = {"fastdds": "rmw_fastrtps_cpp", "cyclone": "rmw_cyclonedds_cpp"}
DETECTORS = {
    "component": "BorrowingDetector",
    "cpp_api": "EngineDetector",
    "separate_node": "BorrowingDetector",
    "own_staging": "StagingDetector",
    "own_opencv": "OpenCvDetector",
}
YOLOX = ["resize_mode:=letterbox", "width:=640", "height:=640", "color_order:=bgr"]
IS_HUMBLE = os.environ.get("ROS_DISTRO") == "humble"


class BenchError(Exception):
    """The benchmark cannot go on."""


@dataclass(frozen=True)
class Settings:
    backend: str
    middleware: str
    threads: int
    reliable: bool
    frames: int
    rounds: int
    only: Sequence[str]


@dataclass
class Case:
    """A contender, with what its container has reported."""

    contender: str
    # There is a list of milliseconds for each round.
    rounds: list[list[float]] = field(default_factory=list)
    cpu_ms: list[float] = field(default_factory=list)
    hashes: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Process:
    child: subprocess.Popen[bytes]
    log: Path

    def lines(self) -> list[str]:
        return self.log.read_text(errors="replace").splitlines()

    def values(self, key: str) -> list[str]:
        return [line.split()[1] for line in self.lines() if line.startswith(f"{key} ")]


def installed(relative: str) -> str:
    for prefix in os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep):
        if (path := Path(prefix, relative)).exists():
            return str(path)
    raise BenchError(f"{relative} is in no sourced workspace. See --help.")


def stock_environment(middleware: str) -> dict[str, str]:
    """Returns an environment with the middleware's own defaults, kept on this machine."""
    tuning = ("CYCLONEDDS_", "FASTRTPS_", "FASTDDS_", "RMW_", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(tuning)}
    local = {"ROS_LOCALHOST_ONLY": "1"} if IS_HUMBLE else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"}
    return environment | local | {"RMW_IMPLEMENTATION": MIDDLEWARES[middleware]}


def camera_profile(case: Case, settings: Settings) -> dict[str, str]:
    """Returns what docs/large-images.md recommends for a camera whose frames leave its process."""
    if (case.contender, settings.middleware) != ("separate_node", "fastdds"):
        return {}
    profile = installed(f"share/image_to_tensor/config/fastdds_large_images{'_localhost' if IS_HUMBLE else ''}.xml")
    return {"FASTRTPS_DEFAULT_PROFILES_FILE": profile, "FASTDDS_DEFAULT_PROFILES_FILE": profile}


def node_parameters(settings: Settings) -> list[str]:
    return [*YOLOX, f"backend:={settings.backend}", f"threads:={settings.threads}"]


def components(contender: str, settings: Settings) -> list[str]:
    """Returns the arguments for load_components. The camera is last, because it starts at once."""
    reliable = f"reliable:={str(settings.reliable).lower()}"
    detector = [f"{PACKAGE}/container_bench::{DETECTORS[contender]}", f"backend:={settings.backend}"]
    camera = [f"{PACKAGE}/container_bench::Camera", f"frames:={settings.frames}", reliable]
    if contender == "component":
        return [*detector, "image_to_tensor/image_to_tensor::ImageToTensorNode", *node_parameters(settings), *camera]
    if contender == "separate_node":
        return [*detector, *camera]
    return [*detector, f"threads:={settings.threads}", reliable, *camera]


@contextmanager
def running(command: Sequence[str], environment: Mapping[str, str]) -> Iterator[Process]:
    """Runs a process for the length of the block, and shows its log if the block fails."""
    with tempfile.NamedTemporaryFile() as log:
        child = subprocess.Popen(command, env=environment, stdout=log, stderr=log, start_new_session=True)
        process = Process(child, Path(log.name))
        try:
            yield process
        except BenchError:
            print(f"{command[0]}:", *process.lines()[-20:], sep="\n", file=sys.stderr)
            raise
        finally:
            child.send_signal(signal.SIGINT)
            try:
                if child.wait(10) != 0:
                    print(f"{command[0]} ended with status {child.returncode}.", file=sys.stderr)
            except subprocess.TimeoutExpired:
                print(f"{command[0]} did not end, and is killed.", file=sys.stderr)
                child.kill()
                child.wait()


def wait_for_the_last_frame(container: Process, others: Sequence[Process], frames: int) -> None:
    deadline = time.monotonic() + 60 + frames
    while "finished" not in container.lines():
        if any(process.child.poll() is not None for process in [container, *others]):
            raise BenchError("A process ended before the camera had finished.")
        if time.monotonic() > deadline:
            raise BenchError("The camera did not finish.")
        time.sleep(0.2)
    # The last frames may still be on their way.
    time.sleep(0.2)


def run_round(case: Case, settings: Settings) -> None:
    environment = stock_environment(settings.middleware)
    # A namespace of its own keeps the round apart from any other node on this machine.
    namespace = f"/container_bench_{os.getpid()}"
    in_namespace = ["--ros-args", "-r", f"__ns:={namespace}"]
    with ExitStack() as stack:
        nodes = []
        if case.contender == "separate_node":
            command = [installed("lib/image_to_tensor/image_to_tensor_node"), *in_namespace]
            command += [word for parameter in node_parameters(settings) for word in ("-p", parameter)]
            nodes.append(stack.enter_context(running(command, environment)))
        command = [installed("lib/rclcpp_components/component_container"), *in_namespace]
        container = stack.enter_context(running(command, environment | camera_profile(case, settings)))
        command = [installed(f"lib/{PACKAGE}/load_components"), namespace, *components(case.contender, settings)]
        if subprocess.run(command, env=environment).returncode != 0:
            raise BenchError(f"The components of {case.contender} could not be loaded.")
        wait_for_the_last_frame(container, nodes, settings.frames)
        case.rounds.append([int(nanoseconds) / 1e6 for nanoseconds in container.values("latency")])
        case.cpu_ms += [int(nanoseconds) / 1e6 for nanoseconds in container.values("cpu")]
        case.hashes.update(container.values("hash"))


def table_row(case: Case, settings: Settings) -> str:
    times = sorted(latency for latencies in case.rounds for latency in latencies)
    cells = [
        case.contender,
        f"{statistics.median(times):.3f}" if times else "-",
        f"{times[math.ceil(0.9 * len(times)) - 1]:.3f}" if times else "-",
        # The separate node's own process is not counted, so its figure would mislead.
        "-" if case.contender == "separate_node" else f"{statistics.median(case.cpu_ms):.2f}",
        f"{len(times)} of {settings.frames * settings.rounds}",
        ", ".join(f"{statistics.median(latencies):.3f}" if latencies else "-" for latencies in case.rounds),
        ", ".join(sorted(case.hashes)) or "-",
    ]
    return f"| {' | '.join(cells)} |"


def print_table(cases: Sequence[Case], settings: Settings) -> None:
    print("| Contender | Median, ms | p90, ms | CPU, ms | Arrived | Each round's median | Checked frame's hash |")
    print("| --- | --: | --: | --: | --: | --- | --- |")
    for case in cases:
        print(table_row(case, settings))
    # Cyclone's losses between processes depend on this limit.
    limit = Path("/proc/sys/net/core/rmem_max")
    if limit.exists():
        print(f"\nnet.core.rmem_max is {limit.read_text().strip()}.")


def check_tensors(cases: Sequence[Case]) -> None:
    """The peers need not be exact, so their hashes are only shown."""
    if len({digest for case in cases if not case.contender.startswith("own") for digest in case.hashes}) > 1:
        raise BenchError("The checked frame gave different tensors.")


def parse_settings() -> Settings:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--backend", choices=["cuda", "cpu"], default="cuda", help="cpu suits none of the peers")
    parser.add_argument("--middleware", choices=MIDDLEWARES, default="cyclone", help="with its stock settings")
    parser.add_argument("--threads", type=int, default=4, help="CPU threads for each contender (default: 4)")
    parser.add_argument("--reliable", action="store_true", help="make the camera reliable, and not best effort")
    parser.add_argument("--frames", type=int, default=100, help="timed frames in each round (default: 100)")
    parser.add_argument("--rounds", type=int, default=3, help="turns that each contender gets (default: 3)")
    parser.add_argument("--only", nargs="+", choices=DETECTORS, default=list(DETECTORS), help="the contenders to run")
    return Settings(**vars(parser.parse_args()))


def main() -> None:
    settings = parse_settings()
    cases = [Case(contender) for contender in settings.only]
    try:
        # The contenders take turns, because a host's speed drifts.
        for number in range(1, settings.rounds + 1):
            for case in cases:
                run_round(case, settings)
                arrived = len(case.rounds[-1])
                print(f"Round {number}: {case.contender}: {arrived} arrived.", file=sys.stderr)
        print_table(cases, settings)
        check_tensors(cases)
    except BenchError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
