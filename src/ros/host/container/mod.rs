//! A node in somebody else's process, through the functions that its C++ provides.

pub mod interface;

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::{Arc, Weak};

use anyhow::{Result, bail};
use log::Level;
use rclrs::{QoSDuration, QoSHistoryPolicy, QoSProfile};
use ros_env::rcl_interfaces::msg::rmw::ParameterEvent;
use rosidl_runtime_rs::{RmwMessage, Service};

use self::interface::{EndpointSpec, HostFunctions, LentFrame, OnFrame, OnPeer, OnReady, Origin, Peer, Problem, Qos};
use super::image::{ImageMessage, Lent};
use super::{Answer, Guard, Plain, PublisherInfo, Receive};
use crate::ffi::{c_text, contained, text};
use crate::logging;
use crate::ros::lifecycle::Lifecycle;

pub(in crate::ros) struct Container {
    functions: HostFunctions,
    pub name: String,
    pub namespace: String,
    /// Hears of a callback that panics or hangs.
    lifecycle: Lifecycle,
}

// SAFETY: the interface lets any thread call the host's functions, `release` included.
unsafe impl Send for Container {}
// SAFETY: the interface lets several threads call the host's functions at once.
unsafe impl Sync for Container {}

/// A publisher, subscription or service of the host's.
pub(in crate::ros) struct Endpoint {
    host: Arc<Container>,
    handle: *mut c_void,
    /// What its callback's state points to. It is dropped after the endpoint is destroyed.
    _callback: Option<Arc<dyn Send + Sync>>,
}

// SAFETY: the interface lets any thread use an endpoint, and destroy it.
unsafe impl Send for Endpoint {}
// SAFETY: a shared endpoint only publishes and counts subscribers, which several threads may do at once.
unsafe impl Sync for Endpoint {}

/// What the host calls, with an `A`.
struct Callback<A> {
    host: Weak<Container>,
    action: Box<Action<A>>,
}

type Action<A> = dyn Fn(&Container, A) + Send + Sync;

impl<A> Callback<A> {
    /// # Safety
    /// `state` must point to a live `Callback<A>`.
    unsafe extern "C" fn call(state: *const c_void, argument: A) {
        // SAFETY: the caller promises the type, and that it is alive.
        let this = unsafe { &*state.cast::<Self>() };
        let Some(host) = this.host.upgrade() else { return };
        let _watched = host.lifecycle.watch("receiving");
        logging::within(Some(host.sink()), || {
            let called = contained(|| {
                (this.action)(&host, argument);
                Ok(())
            });
            called.unwrap_or_else(|panic| host.lifecycle.fail(panic));
        });
    }
}

/// # Safety
/// `state` must point to a live `Callback<(Lent, Origin)>`, and each frame must be lent only once.
unsafe extern "C" fn on_frame(state: *const c_void, frame: &LentFrame) {
    // SAFETY: the caller promises both the callback's type and that nobody else takes over this frame.
    unsafe { Callback::call(state, (Lent::new(frame), frame.origin)) }
}

/// # Safety
/// `state` must point to a `Vec<PublisherInfo>` that nothing else uses, and the peer's texts must be C strings.
unsafe extern "C" fn on_peer(state: *mut c_void, peer: &Peer) {
    // SAFETY: the caller promises both the list and the texts.
    unsafe {
        (*state.cast::<Vec<PublisherInfo>>()).push(PublisherInfo {
            node_name: text(peer.node_name),
            node_namespace: text(peer.node_namespace),
            topic: text(peer.topic),
            message_type: text(peer.message_type),
            is_best_effort: peer.is_best_effort,
            is_latched: peer.is_latched,
        });
    }
}

fn check(problem: Problem) -> Result<()> {
    // SAFETY: the interface's problems are C strings.
    if problem.is_null() { Ok(()) } else { bail!(unsafe { text(problem) }) }
}

impl Container {
    /// # Safety
    /// The two names must be C strings, and the functions must keep to the interface until `release` has been called.
    pub unsafe fn new(functions: HostFunctions, lifecycle: Lifecycle) -> Self {
        // SAFETY: the caller promises that both are C strings.
        let (name, namespace) = unsafe { (text(functions.name), text(functions.namespace_name)) };
        Self { functions, name, namespace, lifecycle }
    }

    /// Where this node's log goes.
    pub fn sink(self: &Arc<Self>) -> logging::Sink {
        let host = self.clone();
        Arc::new(move |level, message| {
            let severity = match level {
                Level::Error => 40,
                Level::Warn => 30,
                Level::Info => 20,
                Level::Debug | Level::Trace => 10,
            };
            // SAFETY: the host is alive, and the text is a C string.
            unsafe { (host.functions.log)(host.functions.state, severity, c_text(message).as_ptr()) }
        })
    }

    pub fn parameters(&self) -> Result<ParameterEvent> {
        let HostFunctions { state, read_parameters, .. } = self.functions;
        let mut event = ParameterEvent::default();
        // SAFETY: the message is of the type that its support describes.
        check(unsafe { read_parameters(state, ParameterEvent::get_type_support(), (&raw mut event).cast()) })?;
        Ok(event)
    }

    pub(super) fn resolve(&self, topic: &str) -> Result<String> {
        let mut resolved = ptr::null();
        // SAFETY: the topic is a C string.
        check(unsafe { (self.functions.resolve)(self.functions.state, c_text(topic).as_ptr(), &mut resolved) })?;
        // SAFETY: the result is a C string, which lasts until this thread's next call.
        Ok(unsafe { text(resolved) })
    }

    pub(super) fn publishers(&self, topic: Option<&str>) -> Result<Vec<PublisherInfo>> {
        let topic = topic.map(c_text);
        let topic = topic.as_deref().map_or(ptr::null(), |it| it.as_ptr());
        let mut found = Vec::<PublisherInfo>::new();
        let on_peer = OnPeer { state: (&raw mut found).cast(), call: on_peer };
        // SAFETY: the list outlives the call, which is the only one to use it.
        check(unsafe { (self.functions.list_publishers)(self.functions.state, topic, on_peer) })?;
        Ok(found)
    }

    pub(super) fn advertise<T: Plain>(self: &Arc<Self>, topic: &str, qos: QoSProfile) -> Result<Endpoint> {
        let HostFunctions { state, advertise, .. } = self.functions;
        let mut handle = ptr::null_mut();
        // SAFETY: the name is a C string, and type supports are static.
        check(unsafe { advertise(state, spec(&c_text(topic), T::get_type_support(), qos), &mut handle) })?;
        Ok(Endpoint { host: self.clone(), handle, _callback: None })
    }

    /// An endpoint that calls `action`. `create` is given a pointer to a `Callback<A>`, and the place for the handle.
    fn endpoint<A: 'static>(
        self: &Arc<Self>,
        action: impl Fn(&Container, A) + Send + Sync + 'static,
        create: impl FnOnce(*const c_void, &mut *mut c_void) -> Problem,
    ) -> Result<Guard> {
        let callback = Arc::new(Callback { host: Arc::downgrade(self), action: Box::new(action) });
        let mut handle = ptr::null_mut();
        check(create(Arc::as_ptr(&callback).cast(), &mut handle))?;
        Ok(Box::new(Endpoint { host: self.clone(), handle, _callback: Some(callback) }))
    }

    /// # Safety
    /// The endpoint must be alive, and for messages of this type.
    unsafe fn take<T: Plain>(&self, handle: *mut c_void) -> Option<(T, Origin)> {
        let mut message = T::default();
        let mut origin = Origin::default();
        // SAFETY: the caller promises the endpoint, and that it fills in a `T`.
        let was_there = unsafe { (self.functions.take)(handle, (&raw mut message).cast(), &mut origin) };
        was_there.then_some((message, origin))
    }

    pub(super) fn subscribe<T: Plain>(
        self: &Arc<Self>,
        topic: &str,
        qos: QoSProfile,
        on_message: Receive<T>,
    ) -> Result<Guard> {
        let action = move |host: &Self, handle: *mut c_void| {
            // SAFETY: the host calls this with the live endpoint that is made for this type below.
            if let Some((message, origin)) = unsafe { host.take(handle) } {
                on_message(message, origin);
            }
        };
        let HostFunctions { state, subscribe, .. } = self.functions;
        self.endpoint(action, |callback, handle| {
            let on_ready = OnReady { state: callback, call: Callback::call };
            // SAFETY: the callback takes a handle, as `on_ready` expects, and the endpoint keeps it alive.
            unsafe { subscribe(state, spec(&c_text(topic), T::get_type_support(), qos), on_ready, handle) }
        })
    }

    pub(super) fn subscribe_to_camera(
        self: &Arc<Self>,
        topic: &str,
        is_compressed: bool,
        qos: QoSProfile,
        on_message: Receive<ImageMessage>,
    ) -> Result<Guard> {
        let action = move |_: &Self, (frame, origin): (Lent, Origin)| on_message(ImageMessage::Lent(frame), origin);
        let HostFunctions { state, subscribe_to_camera, .. } = self.functions;
        self.endpoint(action, |callback, handle| {
            let on_frame = OnFrame { state: callback, call: on_frame };
            // SAFETY: the callback takes a frame, as `on_frame` expects, and the endpoint keeps it alive.
            unsafe {
                subscribe_to_camera(state, spec(&c_text(topic), ptr::null(), qos), is_compressed, on_frame, handle)
            }
        })
    }

    pub(super) fn serve<S: Service<Request: Plain, Response: Plain>>(
        self: &Arc<Self>,
        name: &str,
        qos: QoSProfile,
        answer: Answer<S>,
    ) -> Result<Guard> {
        let action = move |host: &Self, handle: *mut c_void| {
            // SAFETY: the host calls this with the live endpoint that is made for this service below.
            let Some((request, _)) = (unsafe { host.take(handle) }) else { return };
            let response = answer(request);
            // SAFETY: the response is of this service's type.
            if let Err(error) = check(unsafe { (host.functions.send)(handle, (&raw const response).cast()) }) {
                log::warn!("a request could not be answered: {error}");
            }
        };
        let HostFunctions { state, serve, .. } = self.functions;
        self.endpoint(action, |callback, handle| {
            let on_ready = OnReady { state: callback, call: Callback::call };
            // SAFETY: the callback takes a handle, as `on_ready` expects, and the endpoint keeps it alive.
            unsafe { serve(state, spec(&c_text(name), S::get_type_support(), qos), on_ready, handle) }
        })
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // SAFETY: every endpoint has gone, so this is the last call.
        unsafe { (self.functions.release)(self.functions.state) }
    }
}

impl Endpoint {
    /// # Safety
    /// This must be a publisher of this type.
    pub(super) unsafe fn send<T: Plain>(&self, message: &T) -> Result<()> {
        // SAFETY: the endpoint is alive, and the caller promises the message's type.
        check(unsafe { (self.host.functions.send)(self.handle, ptr::from_ref(message).cast()) })
    }

    pub(super) fn subscribers(&self) -> usize {
        // SAFETY: the endpoint is alive.
        unsafe { (self.host.functions.count_subscribers)(self.handle) }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        // SAFETY: the endpoint is alive, and nothing uses it after this.
        unsafe { (self.host.functions.destroy)(self.host.functions.state, self.handle) }
    }
}

/// The result points to `name`.
fn spec(name: &CStr, type_support: *const c_void, qos: QoSProfile) -> EndpointSpec {
    let nanoseconds = |duration| match duration {
        QoSDuration::SystemDefault => 0,
        QoSDuration::Infinite => i64::MAX,
        QoSDuration::Custom(time) => time.as_nanos() as i64,
    };
    let depth = match qos.history {
        QoSHistoryPolicy::KeepLast { depth } | QoSHistoryPolicy::SystemDefault { depth } => Some(depth),
        QoSHistoryPolicy::KeepAll => None,
    };
    let qos = Qos {
        is_keep_all: depth.is_none(),
        depth: depth.unwrap_or(0),
        reliability: qos.reliability as u8,
        durability: qos.durability as u8,
        liveliness: qos.liveliness as u8,
        deadline: nanoseconds(qos.deadline),
        lifespan: nanoseconds(qos.lifespan),
        liveliness_lease: nanoseconds(qos.liveliness_lease),
    };
    EndpointSpec { name: name.as_ptr(), type_support, qos }
}
