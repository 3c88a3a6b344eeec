//! What a container's C++ gives the node. It knows no message types: those pass as rosidl's C type supports and structs.

use std::ffi::{c_char, c_void};

use crate::ffi::pixels::Pixels;

/// Null, or why a call failed. The text lasts until that thread's next call.
pub type Problem = *const c_char;

/// The policies, with rmw's numbers. Times are in nanoseconds, and 0 is the default.
#[repr(C)]
pub struct Qos {
    pub is_keep_all: bool,
    pub depth: u32,
    pub reliability: u8,
    pub durability: u8,
    pub liveliness: u8,
    pub deadline: i64,
    pub lifespan: i64,
    pub liveliness_lease: i64,
}

/// A publisher, subscription or service that is to be made. A camera's needs no type support.
#[repr(C)]
pub struct EndpointSpec {
    pub name: *const c_char,
    pub type_support: *const c_void,
    pub qos: Qos,
}

/// Which publisher a message is from, and its number there or 0.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub publisher: [u8; 16],
    pub sequence_number: u64,
    /// Whether it was handed over without the middleware, which is a way that loses none.
    pub is_within_process: bool,
}

/// Somebody's publisher.
#[repr(C)]
pub struct Peer {
    pub node_name: *const c_char,
    pub node_namespace: *const c_char,
    pub topic: *const c_char,
    pub message_type: *const c_char,
    pub is_best_effort: bool,
    pub is_latched: bool,
}

/// A camera's message, which stays where it is until the node calls `release` with `owner`, once, from any thread.
#[repr(C)]
pub struct LentFrame {
    pub sec: i32,
    pub nanosec: u32,
    pub frame_id: *const c_char,
    pub pixels: Pixels,
    pub origin: Origin,
    pub owner: *mut c_void,
    pub release: unsafe extern "C" fn(owner: *mut c_void),
}

/// Called when there is something to `take` from an endpoint.
#[repr(C)]
pub struct OnReady {
    pub state: *const c_void,
    pub call: unsafe extern "C" fn(state: *const c_void, endpoint: *mut c_void),
}

#[repr(C)]
pub struct OnFrame {
    pub state: *const c_void,
    pub call: unsafe extern "C" fn(state: *const c_void, frame: &LentFrame),
}

#[repr(C)]
pub struct OnPeer {
    pub state: *mut c_void,
    pub call: unsafe extern "C" fn(state: *mut c_void, peer: &Peer),
}

/// Makes an endpoint that has something to `take` now and then.
pub type Listen = unsafe extern "C" fn(
    state: *mut c_void,
    spec: EndpointSpec,
    on_ready: OnReady,
    endpoint: &mut *mut c_void,
) -> Problem;

/// The host's functions. Any thread may call them, and none of them throws.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct HostFunctions {
    pub state: *mut c_void,
    pub name: *const c_char,
    pub namespace_name: *const c_char,
    /// The last call, once the node has let go of everything. That may be after `itt_node_stop` has returned.
    pub release: unsafe extern "C" fn(state: *mut c_void),
    /// The severity is rcutils's.
    pub log: unsafe extern "C" fn(state: *mut c_void, severity: i32, text: *const c_char),
    /// Fills the `new_parameters` of an `rcl_interfaces/ParameterEvent` with the node's overrides.
    pub read_parameters:
        unsafe extern "C" fn(state: *mut c_void, type_support: *const c_void, event: *mut c_void) -> Problem,
    /// The result lasts as a problem does.
    pub resolve:
        unsafe extern "C" fn(state: *mut c_void, topic: *const c_char, resolved: &mut *const c_char) -> Problem,
    /// Of this topic, or of all if it is null.
    pub list_publishers: unsafe extern "C" fn(state: *mut c_void, topic: *const c_char, on_peer: OnPeer) -> Problem,
    pub advertise: unsafe extern "C" fn(state: *mut c_void, spec: EndpointSpec, endpoint: &mut *mut c_void) -> Problem,
    pub subscribe: Listen,
    pub subscribe_to_camera: unsafe extern "C" fn(
        state: *mut c_void,
        spec: EndpointSpec,
        is_compressed: bool,
        on_frame: OnFrame,
        endpoint: &mut *mut c_void,
    ) -> Problem,
    pub serve: Listen,
    /// Takes a subscription's message or a service's request, and says whether there was one.
    pub take: unsafe extern "C" fn(endpoint: *mut c_void, message: *mut c_void, origin: &mut Origin) -> bool,
    /// Publishes a message, or answers the request that was taken last.
    pub send: unsafe extern "C" fn(endpoint: *mut c_void, message: *const c_void) -> Problem,
    pub count_subscribers: unsafe extern "C" fn(endpoint: *mut c_void) -> usize,
    /// On return, the endpoint's callback is not running and never will again.
    pub destroy: unsafe extern "C" fn(state: *mut c_void, endpoint: *mut c_void),
}
