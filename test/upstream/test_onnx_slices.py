"""The ONNX example gives a model with a fixed batch every camera of a rig."""

import importlib

import numpy as np
import onnx
import onnx.parser
import pytest
from image_to_tensor_client import TensorReader
from image_to_tensor_msgs.msg import SharedTensor

from support import REPOSITORY
from support.offline import tool
from support.rig import image

# Its one detection has the frame's grey level in all six columns.
MODEL = """
<ir_version: 8, opset_import: ["" : 13]>
level (float[{batch}, 3, 32, 32] images) => (float[{batch}, 1, 6] output) {{
    mean = ReduceMean<axes = [1, 2, 3]>(images)
    column = Constant<value = int64[3] {{{batch}, 1, 1}}>()
    row = Constant<value = int64[3] {{{batch}, 1, 6}}>()
    single = Reshape(mean, column)
    output = Expand(single, row)
}}
"""
METADATA = {"author": "Ultralytics", "task": "detect", "end2end": "True"}
LEVELS = {"a": 51, "b": 102, "c": 153, "d": 204}


@pytest.mark.parametrize("batch", [1, 3, 8])
def test_each_camera_gets_its_own_detection(ros, tmp_path, monkeypatch, batch):
    model, file = onnx.parser.parse_model(MODEL.format(batch=batch)), tmp_path / "model.onnx"
    onnx.helper.set_model_props(model, METADATA)
    onnx.save(model, file)
    (tmp_path / "model.yaml").write_text(tool("import", file, check=True).stdout)
    ros.start("--params-file", tmp_path / "model.yaml", image_topics="[a,b,c,d]", shared_memory="host")
    shared = ros.collect("tensor/shared", SharedTensor, depth=1)
    cameras = {name: ros.camera(name) for name in LEVELS}

    def send(stamp):
        for name, level in LEVELS.items():
            cameras[name].publish(image(np.full((8, 8, 3), level, np.uint8), stamp=stamp, frame_id=name))

    ros.connect(send, shared)
    send(2e6)
    (message,) = ros.wait_for(lambda: shared)
    monkeypatch.syspath_prepend(REPOSITORY / "examples")
    example = importlib.import_module("onnx_model").Model(str(file), "yolo", 0.1, 0.7)
    with TensorReader().borrow(message) as tensor:
        frames = example.detect(tensor, message.info)
    assert {letterbox.header.frame_id: round(found.scores[0] * 255) for letterbox, found in frames} == LEVELS
