"""The ONNX example on our tensor, against each model's own prediction."""

import importlib
import sys

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
import ultralytics
from image_to_tensor_client import TensorReader
from image_to_tensor_msgs.msg import SharedTensor
from PIL import Image as Picture
from ultralytics.data.augment import LetterBox

from support import REPOSITORY, oracle, recordings
from support.offline import tool
from support.rig import header, image, preset

EXAMPLES = REPOSITORY / "examples"
sys.path.append(str(EXAMPLES))
example = importlib.import_module("onnx_model")
DETR = "facebook/detr-resnet-50"
COFFEE = recordings.photographs()["coffee"]


def export(model, file, inputs):
    free = {name: {0: "batch", it.ndim - 2: "height", it.ndim - 1: "width"} for name, it in inputs.items()}
    names = {"input_names": list(inputs), "output_names": ["logits", "pred_boxes"], "dynamic_axes": free}
    torch.onnx.export(model.eval(), tuple(inputs.values()), file, dynamo=False, **names)
    return str(file)


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    """The exported model, and what Transformers finds in the photograph."""
    model = transformers.DetrForObjectDetection.from_pretrained(DETR, attn_implementation="eager").eval()
    processor = transformers.AutoImageProcessor.from_pretrained(DETR, backend="pil")
    inputs = processor(Picture.fromarray(COFFEE), return_tensors="pt")
    with torch.no_grad():
        (found,) = processor.post_process_object_detection(model(**inputs), 0.9, [COFFEE.shape[:2]])
    inputs = {name: inputs[name] for name in ("pixel_values", "pixel_mask")}
    expected = example.Found(*(found[key].numpy() for key in ("boxes", "scores", "labels")))
    return export(model, tmp_path_factory.mktemp("detr") / "detr.onnx", inputs), expected


def detect(ros, model, *settings):
    ros.start(*settings, shared_memory="host")
    shared = ros.collect("tensor/shared", SharedTensor)
    message = ros.ask(ros.connected_camera(shared), image(COFFEE, stamp=2e6), shared)
    with TensorReader().borrow(message) as tensor:
        assert onnxruntime.OrtValue.from_dlpack(tensor).data_ptr() == np.asarray(tensor).ctypes.data
        ((letterbox, found),) = model.detect(tensor, message.info)
    assert letterbox.header == header(2e6)
    return found


def assert_same_objects(found, expected):
    assert len(found.boxes) == len(expected.boxes) > 0
    for box, score, number in zip(expected.boxes.clip(0, COFFEE.shape[1::-1] * 2), *expected[1:], strict=True):
        is_same = (np.abs(found.boxes - box).max(-1) < 0.5) & (np.abs(found.scores - score) < 1e-3)
        assert (is_same & (found.classes == number)).any()


def test_detr_finds_what_transformers_does(ros, detr):
    assert_same_objects(detect(ros, example.Model(detr[0], "detr", 0.9, 0.7), *preset("detr")), detr[1])


def test_the_tiles_of_a_frame_are_merged(ros, detr):
    twice = "-p", "tile_size:=4000", "-p", "tile_full_frame:=true"
    assert_same_objects(detect(ros, example.Model(detr[0], "detr", 0.9, 0.99), *preset("detr"), *twice), detr[1])


def test_rtdetrs_outputs_are_read_as_transformers_reads_them():
    torch.manual_seed(0)
    output = transformers.utils.ModelOutput(logits=torch.randn(1, 300, 80) - 3, pred_boxes=torch.rand(1, 300, 4) / 4)
    output.pred_boxes[..., :2] += 0.25
    (wanted,) = transformers.RTDetrImageProcessorPil().post_process_object_detection(output, 0.6, [COFFEE.shape[:2]])
    found = example.rtdetr([output.logits[0].numpy(), output.pred_boxes[0].numpy()], np.array(COFFEE.shape[1::-1]))
    expected = example.Found(*(wanted[key].numpy() for key in ("boxes", "scores", "labels")))
    assert_same_objects(found.pick(found.scores > 0.6), expected)


@pytest.mark.parametrize(("architecture", "nms"), [("yolo11n", False), ("yolo11n", True), ("yolo26n", None)])
def test_yolo_finds_what_ultralytics_does(ros, tmp_path, monkeypatch, architecture, nms):
    """The weights are random. Batch statistics of the photograph make the scores depend on it."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    model = ultralytics.YOLO(f"{architecture}.yaml")
    for layer in model.model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    model.model.train()(torch.from_numpy(oracle.nchw(LetterBox((320, 320))(image=COFFEE)) / 255))
    file = model.export(format="onnx", simplify=False, imgsz=320, **({"nms": True, "conf": 1e-6} if nms else {}))

    def predict(threshold):
        return ultralytics.YOLO(file).predict(COFFEE[..., ::-1], conf=threshold, verbose=False)[0].boxes.numpy()

    threshold = float(predict(1e-6).conf[20:22].mean())
    expected = predict(threshold)
    (tmp_path / "imported.yaml").write_text(tool("import", file, check=True).stdout)
    found = detect(ros, example.Model(file, "yolo", threshold, 0.7), "--params-file", tmp_path / "imported.yaml")
    assert_same_objects(found, example.Found(expected.xyxy, expected.conf, expected.cls))


def test_the_node_publishes_detections_in_source_pixels(ros, detr):
    messages = pytest.importorskip("vision_msgs.msg", reason="vision_msgs is not installed")
    ros.start(*preset("detr"), shared_memory="host")
    rules = "-p", f"model:={detr[0]}", "-p", "family:=detr", "-p", "threshold:=0.9"
    ros.spawn(sys.executable, EXAMPLES / "onnx_detector.py", "--ros-args", *rules)
    arrays, camera, frame = ros.collect("detections", messages.Detection2DArray), ros.camera(), image(COFFEE)
    ros.wait_for(lambda: arrays, lambda: camera.publish(frame), period=1, patience=120)

    assert arrays[0].header == frame.header
    boxes, results = zip(*((it.bbox, it.results[0].hypothesis) for it in arrays[0].detections), strict=True)
    boxes = example.corners(
        np.array([[it.center.position.x, it.center.position.y, it.size_x, it.size_y] for it in boxes])
    )
    scores, classes = np.array([it.score for it in results]), np.array([int(it.class_id) for it in results])
    assert_same_objects(example.Found(boxes, scores, classes), detr[1])
