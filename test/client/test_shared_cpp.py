"""The C++ client, built and used as a detector's package would."""

import ctypes

import pytest

from support import cmake
from support.shared_scene import Scene


@pytest.fixture
def read_tensor():
    return cmake.program("read_tensor", "client")


def test_a_component_that_subscribes_links_and_loads():
    component = ctypes.CDLL(str(cmake.built("client") / "libcomponent.so"))
    component.type_support_name.restype = ctypes.c_char_p
    assert component.type_support_name().startswith(b"rosidl_typesupport_")


@pytest.mark.parametrize(
    "scenario",
    [
        "slices_show_every_entry_once",
        "a_host_tensor_keeps_its_slot",
        "empty_tensors_throw",
        "children_get_their_own_tensors_while_a_thread_borrows",
        "a_childs_destructors_leave_the_parents_loan",
        "an_inherited_pointer_outlasts_the_parents_loan",
    ],
)
def test_in_host_memory(ros, read_tensor, scenario):
    Scene(ros, shared_memory="host").play(read_tensor, scenario)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "scenario",
    [
        "queued_work_keeps_the_slot",
        "another_context_is_refused",
        "a_release_in_another_context_waits_for_it",
        "a_capture_is_refused_and_survives",
        "a_graph_keeps_a_tensor_that_ends_during_its_capture",
        "a_wait_that_a_capture_forbids_keeps_the_slot",
        "a_child_is_refused_and_leaves_the_parents_loan",
    ],
)
def test_in_gpu_memory(ros, read_tensor, scenario):
    Scene(ros).play(read_tensor, scenario)
