"""Parameter files and live changes, against the real node."""

import numpy as np
import pytest
import yaml
from image_to_tensor_client import to_numpy
from rcl_interfaces import srv
from rcl_interfaces.msg import ParameterEvent, ParameterType
from rclpy.parameter import parameter_value_to_python
from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from support import oracle
from support.rig import as_parameters, image, noise, preset


def parameter_file(folder, key, *lines):
    path = folder / f"mine{len(list(folder.iterdir()))}.yaml"
    path.write_text(f"{key}:\n  ros__parameters:\n" + "".join(f"    {line}\n" for line in lines))
    return "--params-file", path


def set_each(ros, **values):
    return ros.call("/image_to_tensor/set_parameters", srv.SetParameters, parameters=as_parameters(values)).results


def dump(ros, node="/image_to_tensor"):
    names = ros.call(f"{node}/list_parameters", srv.ListParameters).result.names
    values = ros.call(f"{node}/get_parameters", srv.GetParameters, names=names).values
    return dict(zip(names, map(parameter_value_to_python, values), strict=True))


def test_files_apply_as_people_and_tools_write_them(ros, tmp_path):
    from_windows = tmp_path / "windows.yaml"
    from_windows.write_bytes("\ufeff/**:\r\n  ros__parameters:\r\n    color_order: BGR\r\n    widht: 320\r\n".encode())
    node = ros.start(
        *("-r", "__ns:=/front", "-p", "height:=11", *preset("ultralytics"), "--params-file", from_windows),
        *parameter_file(tmp_path, "/**/image_to_tensor", "width: 10", "height: 10", "crop: []"),
        *parameter_file(tmp_path, "/*/image_to_tensor", "mean: !!python/tuple [1.0, 2.0, 3.0]", "divide_by: 2"),
        *parameter_file(tmp_path, "/front/*", "std: [1, 0.5, 1]"),
        *parameter_file(tmp_path, "/rear/image_to_tensor", "width: 99"),
    )
    found = dump(ros, "/front/image_to_tensor")
    expected = {"width": 10, "height": 10, "placement": "center", "color_order": "bgr", "crop": [], "divide_by": 2.0}
    assert found.items() >= {**expected, "mean": [1, 2, 3], "std": [1, 0.5, 1]}.items()
    assert "it is for /rear/image_to_tensor, and this node is /front/image_to_tensor" in node.log
    assert "did you mean `width`?" in node.log


@pytest.mark.parametrize(
    ("lines", "advice"),
    [
        (["widht: 320"], "did you mean `width`?"),
        (["std: [0.0, 1.0, 1.0]"], "`std` has 0.0"),
        (["mean: [1, 2]"], "`mean` has 2 values"),
        (["mean: [.nan, 0, 0]"], "`mean` is [NaN"),
        (["dtype: uint8", "divide_by: 255"], "`divide_by: 1`"),
        (["mean: [0.485, 0.456, 0.406]"], "add `divide_by: 255`"),
        (["qos_overrides./tensor.publisher.depth: -1"], "expected a whole number"),
        (["use_sim_time: 1"], "expected true or false"),
    ],
)
def test_a_mistake_is_refused_at_start(ros, tmp_path, lines, advice):
    node = ros.spawn_node(*parameter_file(tmp_path, "image_to_tensor", *lines))
    assert ros.wait_for(lambda: node.status) == 2
    assert "mine0.yaml" in node.log or "qos_overrides" in node.log
    assert advice in node.log


def test_a_live_change_applies_whole_or_not_at_all(ros):
    ros.start()
    tensors, events = ros.collect(), ros.collect("/parameter_events", ParameterEvent)
    camera, pixels = ros.connected_camera(tensors), noise(100, 50)
    before = dump(ros)
    refusals = [
        ({"width": 320, "std": [0.0, 1.0, 1.0]}, "`std`"),
        ({"mean": [1.0, 2.0]}, "`mean`"),
        ({"divide_by": float("nan")}, "`divide_by`"),
        ({"dtype": "uint8", "divide_by": 255}, "`quant_scale`"),
        ({"mean": [0.485, 0.456, 0.406]}, "`divide_by: 255`"),
        ({"queue_size": 5}, "restart"),
        ({"widht": 5}, "`width`"),
    ]
    for values, reason in refusals:
        result = ros.change(**values)
        assert not result.successful
        assert reason in result.reason
    assert not any(result.successful for result in set_each(ros, width=320, height=0))
    assert dump(ros) == before
    np.testing.assert_array_equal(to_numpy(ros.ask(camera, image(pixels), tensors)), oracle.letterbox(pixels)[0])

    # int8 alone would be refused.
    assert ros.change(dtype="INT8", quant_zero_point=-128, width=320, pad_value=114).successful
    found = to_numpy(ros.ask(camera, image(pixels, stamp=2), tensors))
    oracle.assert_same(found, (oracle.letterbox(pixels, 320)[0] - 128).astype(np.int8))
    ros.wait_for(lambda: events)
    assert [it.name for it in events[0].changed_parameters] == ["width", "dtype", "quant_zero_point"]


def test_parameters_are_described_and_a_dump_loads_again(ros, tmp_path):
    first = ros.start(*preset("torchvision"), crop=[1, 2, 300, 400], quant_scale=1e-5, input_encoding="nv12")
    values = dump(ros)
    described = ros.call("/image_to_tensor/describe_parameters", srv.DescribeParameters, names=list(values))
    descriptors = {it.name: it for it in described.descriptors}
    assert all(it.description and it.type != ParameterType.PARAMETER_NOT_SET for it in descriptors.values())
    assert (descriptors["width"].integer_range[0].to_value, descriptors["width"].read_only) == (16384, False)
    assert descriptors["pad_value"].floating_point_range[0].to_value == 255
    assert "pillow_bicubic" in descriptors["interpolation"].additional_constraints
    assert descriptors["backend"].read_only
    assert ros.change(pad_value=[1.0, 2.0, 3.0]).successful and descriptors["pad_value"].dynamic_typing
    (padding,) = ros.call("/image_to_tensor/get_parameters", srv.GetParameters, names=["pad_value"]).values
    assert (padding.type, list(padding.double_array_value)) == (ParameterType.PARAMETER_DOUBLE_ARRAY, [1, 2, 3])
    assert all(result.successful for result in set_each(ros, **values))
    assert first.stop() == 0

    # As `ros2 param dump` writes it.
    file = tmp_path / "dump.yaml"
    file.write_text(yaml.dump({"/again": {"ros__parameters": values}}, default_flow_style=False))
    ros.start("-r", "__node:=again", "--params-file", file)
    assert dump(ros, "/again") == values


def test_what_a_robot_sets_for_all_its_nodes_is_taken_as_rclcpp_takes_it(ros, tmp_path):
    own = parameter_file(
        tmp_path,
        "image_to_tensor",
        "width: 416",
        "start_type_description_service: false",
        "qos_overrides./net/input.publisher.reliability: best_effort",
        "qos_overrides: {/image: {subscription: {reliability: best_effort}}, /elsewhere: {publisher: {depth: 1}}}",
        "qos_overrides./net/input/shared.publisher.durability: transient_local",
    )
    ros.start("-r", "tensor:=/net/input", "-p", "robot_name:=r1", "-p", "width:=1280", "-p", "height:=96", *own)
    assert dump(ros).items() >= {"width": 416, "height": 96}.items()
    (tensor,) = ros.wait_for(lambda: ros.node.get_publishers_info_by_topic("/net/input"))
    (shared,) = ros.wait_for(lambda: ros.node.get_publishers_info_by_topic("/net/input/shared"))
    (camera,) = ros.wait_for(lambda: ros.node.get_subscriptions_info_by_topic("/image"))
    assert tensor.qos_profile.reliability == camera.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
    assert shared.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
    misspelt = ros.spawn_node(widht=416)
    assert ros.wait_for(lambda: misspelt.status) == 2
