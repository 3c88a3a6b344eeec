"""A long run of the real node: every tensor must be right, every frame accounted for, and memory flat."""

import argparse
import os
import random
import subprocess
from collections import Counter
from contextlib import nullcontext

import numpy as np
from image_to_tensor_client import to_numpy

from support import oracle
from support.rig import CAMERA_PROFILE, NO_PROFILE, Rig, header, image, noise

RECIPES = [
    {"width": 160, "height": 160, "color_order": "rgb", "divide_by": 1.0},
    {"width": 224, "height": 96, "color_order": "bgr", "divide_by": 255.0},
    {"width": 67, "height": 201, "color_order": "rgb", "divide_by": 2.0},
]
IN_FLIGHT = 10
# Each is a field of a frame, and a value that makes the frame malformed.
FAULTS = [("encoding", "rgb565"), ("encoding", "8UC3"), ("height", 9999), ("width", 0)]


def random_frame(rng, is_largest):
    encoding, width, height = rng.choice(list(oracle.TO_RGB)), rng.randrange(4, 400, 2), rng.randrange(4, 300, 2)
    if is_largest:
        encoding, width, height = "bgra8", 400, 300
    is_planar = encoding in ("i420", "yv12")
    rows = height * 3 // 2 if is_planar or encoding.startswith("nv") else height
    # A planar frame's chroma rows have half its step, which must therefore be even.
    slack = rng.choice([0, 6 if is_planar else 5])
    pixels = noise(width * oracle.TO_RGB[encoding][0] + slack, rows, 1, seed=rng.getrandbits(32))
    return image(pixels, encoding, width=width, height=height)


def expected(frame, recipe):
    tensor = oracle.letterbox(oracle.message_to_rgb(frame), recipe["width"], recipe["height"])[0]
    return tensor[:, :: 1 if recipe["color_order"] == "rgb" else -1] / np.float32(recipe["divide_by"])


def gpu_memory_mb():
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
    return float(subprocess.check_output(query))


class Soak:
    def __init__(self, ros):
        self.ros = ros
        self.rng = random.Random(0)
        self.counts = Counter()
        # The recipes that a frame in flight may get, oldest first.
        self.recipes = [RECIPES[0]]
        self.node = ros.start(queue_size=IN_FLIGHT, environment=NO_PROFILE, **RECIPES[0])
        self.tensors = ros.collect()
        self.camera = None

    def restart_camera(self):
        """Frames that are sent while the two find each other may be lost. They are all of one marked size."""
        if self.camera:
            self.ros.node.destroy_publisher(self.camera)
        self.camera = self.ros.camera(reliable=self.counts["restarts"] % 2 == 0)
        frame = image(noise(1, 1))
        self.counts["restarts"] += 1
        # A second's answers without a gap span any change of the node's subscription.
        steady = 0
        while steady < 20:
            self.counts["probes"] += 1
            frame.header = header(1e6 + self.counts["probes"])
            self.camera.publish(frame)
            self.ros.spin(0.05)
            steady = steady + 1 if self.tensors and self.tensors[-1].header == frame.header else 0
        self.counts["answered probes"] += len(self.tensors)
        self.tensors.clear()

    def send(self, are_largest):
        """Returns the frames that should become tensors."""
        good = []
        for _ in range(IN_FLIGHT):
            frame = random_frame(self.rng, are_largest)
            self.counts["frames"] += 1
            frame.header = header(self.counts["frames"])
            if self.rng.random() < 0.01:
                field, value = self.rng.choice(FAULTS)
                setattr(frame, field, value)
                self.counts["malformed"] += 1
            else:
                good.append(frame)
            self.camera.publish(frame)
        return good

    def burst(self, changes_recipe, piles_up):
        """The queues keep the memory of their largest backlog, so pile-ups fill them, from the warm-up on."""
        with self.node.paused() if piles_up else nullcontext():
            good = self.send(are_largest=piles_up)
        if changes_recipe:
            self.counts["changes"] += 1
            self.recipes.append(RECIPES[self.counts["changes"] % len(RECIPES)])
            assert self.ros.change(**self.recipes[-1]).successful
        self.ros.wait_for(lambda: len(self.tensors) >= len(good))

        for frame, tensor in zip(good, self.tensors, strict=True):
            # The frames in flight during a change get the old recipe up to some point, and the new one after.
            if tensor.info.shape[3] != self.recipes[0]["width"]:
                self.recipes.pop(0)
            assert tensor.header == frame.header
            assert np.array_equal(to_numpy(tensor), expected(frame, self.recipes[0])), (frame.encoding, self.recipes)
        self.recipes = self.recipes[-1:]
        self.tensors.clear()


def main(frames, backend):
    # Without room, a best-effort camera loses frames before they reach the node.
    os.environ.update(CAMERA_PROFILE)
    with Rig(backend) as ros:
        soak = Soak(ros)
        bursts = frames // IN_FLIGHT
        memory = {"resident": [], "GPU": []}
        for burst in range(bursts):
            # However short the run, its warm-up sees a camera of each reliability.
            if burst % min(250, bursts // 10 + 1) == 0:
                soak.restart_camera()
            soak.burst(changes_recipe=burst % 25 == 24, piles_up=burst % 20 == 10)
            if burst >= bursts // 5 and burst % 50 == 0:
                memory["resident"].append(soak.node.memory_mb())
                if backend == "cuda":
                    memory["GPU"].append(gpu_memory_mb())
        totals, counts = soak.node.totals(), soak.counts

    print(dict(counts), totals, sep="\n")
    assert totals["converted"] == counts["frames"] - counts["malformed"] + counts["answered probes"]
    assert totals["dropped_malformed"] == counts["malformed"]
    assert totals["received"] == totals["converted"] + totals["dropped_malformed"] + totals["dropped_no_subscriber"]
    for kind, samples in memory.items():
        if samples:
            print(f"{kind} memory after warm-up: {samples[0]:.1f} MB, then {min(samples):.1f} to {max(samples):.1f}")
            assert max(samples) < samples[0] * 1.05
    print("The soak passed.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--backend", choices=("cpu", "cuda"), default="cpu")
    main(**vars(parser.parse_args()))
