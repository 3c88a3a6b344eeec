//! A node in somebody else's process, through the functions that its C++ provides.

pub mod interface;

use std::ffi::{c_char, c_void};
use std::ptr;
use std::sync::{Arc, Weak};

use anyhow::{Result, bail};
use log::Level;
use rclrs::{QoSDuration, QoSHistoryPolicy, QoSProfile};
use ros_env::rcl_interfaces::msg::rmw::ParameterEvent;
use rosidl_runtime_rs::{RmwMessage, Service};

use self::interface::{LentFrame, OnFrame, OnPeer, OnReady, Problem};
use super::{Guard, Origin, Peer, Plain};
use crate::ffi::{c_text, contained, logging, text};
use crate::ros::arrival::{ImageMessage, Lent};
use crate::ros::lifecycle::Lifecycle;

pub(in crate::ros) struct Container {
    functions: interface::Host,
    pub name: String,
    pub namespace: String,
    /// Hears of a callback that panics or hangs.
    lifecycle: Lifecycle,
}

// SAFETY: the interface lets any thread call the host's functions.
unsafe impl Send for Container {}
// SAFETY: as above.
unsafe impl Sync for Container {}

/// A publisher, subscription or service of the host's.
pub(in crate::ros) struct Handle {
    host: Arc<Container>,
    endpoint: *mut c_void,
    /// What its callback's state points to. It is dropped after the endpoint is destroyed.
    _callback: Option<Box<dyn Send + Sync>>,
}

// SAFETY: the interface lets any thread use an endpoint.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// What the host calls, with an `A`.
struct Callback<A> {
    host: Weak<Container>,
    action: Box<Action<A>>,
}

type Action<A> = dyn Fn(&Container, A) + Send + Sync;

impl<A> Callback<A> {
    /// # Safety
    /// `state` must point to a live callback of this type.
    unsafe fn call(state: *const c_void, argument: A) {
        // SAFETY: passed on to the caller.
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

unsafe extern "C" fn on_ready(state: *const c_void, endpoint: *mut c_void) {
    // SAFETY: the state was registered with this function, and outlives its endpoint.
    unsafe { Callback::<*mut c_void>::call(state, endpoint) }
}

unsafe extern "C" fn on_frame(state: *const c_void, frame: &LentFrame) {
    // SAFETY: as above, and the host lends each frame once.
    unsafe { Callback::call(state, (ImageMessage::Lent(Lent::new(frame)), Origin::from(&frame.origin))) }
}

unsafe extern "C" fn on_peer(state: *mut c_void, peer: &interface::Peer) {
    // SAFETY: the state is the list in `publishers`, and the texts are C strings.
    unsafe {
        let [node_name, node_namespace, topic, message_type] =
            [peer.node_name, peer.node_namespace, peer.topic, peer.message_type].map(|it| text(it));
        let (is_best_effort, is_latched) = (peer.is_best_effort, peer.is_latched);
        (*state.cast::<Vec<Peer>>()).push(Peer {
            node_name,
            node_namespace,
            topic,
            message_type,
            is_best_effort,
            is_latched,
        });
    }
}

fn check(problem: Problem) -> Result<()> {
    // SAFETY: the interface's problems are C strings.
    if problem.is_null() { Ok(()) } else { bail!(unsafe { text(problem) }) }
}

impl Container {
    /// # Safety
    /// The functions must keep to the interface, until `release` has been called.
    pub unsafe fn new(functions: interface::Host, lifecycle: Lifecycle) -> Self {
        // SAFETY: passed on to the caller.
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
        let (mut event, interface::Host { state, read_parameters, .. }) = (ParameterEvent::default(), self.functions);
        // SAFETY: the message is of the type that its support describes.
        check(unsafe { read_parameters(state, ParameterEvent::get_type_support(), (&raw mut event).cast()) })?;
        Ok(event)
    }

    pub(super) fn resolve(&self, topic: &str) -> Result<String> {
        let mut resolved = ptr::null();
        // SAFETY: both names are C strings, and the result is copied before the next call.
        unsafe {
            check((self.functions.resolve)(self.functions.state, c_text(topic).as_ptr(), &mut resolved))?;
            Ok(text(resolved))
        }
    }

    pub(super) fn publishers(&self, topic: Option<&str>) -> Result<Vec<Peer>> {
        let (topic, mut peers) = (topic.map(c_text), Vec::<Peer>::new());
        let (topic, listener) = (topic.as_deref().map_or(ptr::null(), |it| it.as_ptr()), (&raw mut peers).cast());
        // SAFETY: the list outlives the call, which is the only one to use it.
        check(unsafe {
            (self.functions.list_publishers)(self.functions.state, topic, OnPeer { state: listener, call: on_peer })
        })?;
        Ok(peers)
    }

    /// `create` is given the name, the callback's state and the place for the endpoint.
    fn endpoint<A: 'static>(
        self: &Arc<Self>,
        name: &str,
        action: impl Fn(&Container, A) + Send + Sync + 'static,
        create: impl FnOnce(*const c_char, *const c_void, &mut *mut c_void) -> Problem,
    ) -> Result<Guard> {
        let callback = Arc::new(Callback { host: Arc::downgrade(self), action: Box::new(action) });
        let mut endpoint = ptr::null_mut();
        check(create(c_text(name).as_ptr(), Arc::as_ptr(&callback).cast(), &mut endpoint))?;
        Ok(Box::new(Handle { host: self.clone(), endpoint, _callback: Some(Box::new(callback)) }))
    }

    /// # Safety
    /// The endpoint must be alive, and for messages of this type.
    unsafe fn take<T: Plain>(&self, endpoint: *mut c_void) -> Option<(T, Origin)> {
        let (mut message, mut origin) = (T::default(), interface::Origin::default());
        // SAFETY: passed on to the caller.
        unsafe { (self.functions.take)(endpoint, (&raw mut message).cast(), &mut origin) }
            .then(|| (message, Origin::from(&origin)))
    }

    pub(super) fn advertise<T: Plain>(self: &Arc<Self>, topic: &str, qos: QoSProfile) -> Result<Handle> {
        let (mut endpoint, interface::Host { state, advertise, .. }) = (ptr::null_mut(), self.functions);
        // SAFETY: the name is a C string, and type supports are static.
        check(unsafe { advertise(state, c_text(topic).as_ptr(), T::get_type_support(), qos.into(), &mut endpoint) })?;
        Ok(Handle { host: self.clone(), endpoint, _callback: None })
    }

    pub(super) fn subscribe<T: Plain>(
        self: &Arc<Self>,
        topic: &str,
        qos: QoSProfile,
        on_message: impl Fn(T, Origin) + Send + Sync + 'static,
    ) -> Result<Guard> {
        let action = move |host: &Self, endpoint| {
            // SAFETY: the host calls this for the endpoint that is made for this type below.
            unsafe { host.take(endpoint) }.map_or((), |(it, origin)| on_message(it, origin))
        };
        // SAFETY: `on_ready` expects this callback, which the handle keeps alive.
        self.endpoint::<*mut c_void>(topic, action, |topic, state, endpoint| unsafe {
            let callback = OnReady { state, call: on_ready };
            (self.functions.subscribe)(
                self.functions.state,
                topic,
                T::get_type_support(),
                qos.into(),
                callback,
                endpoint,
            )
        })
    }

    pub(super) fn subscribe_to_camera(
        self: &Arc<Self>,
        topic: &str,
        is_compressed: bool,
        qos: QoSProfile,
        on_message: impl Fn(ImageMessage, Origin) + Send + Sync + 'static,
    ) -> Result<Guard> {
        let action = move |_: &Self, (message, origin): (ImageMessage, Origin)| on_message(message, origin);
        // SAFETY: `on_frame` expects this callback, which the handle keeps alive.
        self.endpoint(topic, action, |topic, state, endpoint| unsafe {
            let callback = OnFrame { state, call: on_frame };
            (self.functions.subscribe_to_camera)(
                self.functions.state,
                topic,
                is_compressed,
                qos.into(),
                callback,
                endpoint,
            )
        })
    }

    pub(super) fn serve<S: Service<Request: Plain, Response: Plain>>(
        self: &Arc<Self>,
        name: &str,
        qos: QoSProfile,
        answer: impl Fn(S::Request) -> S::Response + Send + Sync + 'static,
    ) -> Result<Guard> {
        // SAFETY: the host calls this for the endpoint that is made for this service below.
        let action = move |host: &Self, endpoint| unsafe {
            let Some(response) = host.take(endpoint).map(|(request, _)| answer(request)) else { return };
            if let Err(error) = check((host.functions.send)(endpoint, (&raw const response).cast())) {
                log::warn!("a request could not be answered: {error}");
            }
        };
        // SAFETY: `on_ready` expects this callback, which the handle keeps alive.
        self.endpoint::<*mut c_void>(name, action, |name, state, endpoint| unsafe {
            let callback = OnReady { state, call: on_ready };
            (self.functions.serve)(self.functions.state, name, S::get_type_support(), qos.into(), callback, endpoint)
        })
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // SAFETY: every handle has gone, so this is the last call.
        unsafe { (self.functions.release)(self.functions.state) }
    }
}

impl Handle {
    /// # Safety
    /// This must be a publisher of this type.
    pub(super) unsafe fn send<T: Plain>(&self, message: &T) -> Result<()> {
        // SAFETY: passed on to the caller.
        check(unsafe { (self.host.functions.send)(self.endpoint, ptr::from_ref(message).cast()) })
    }

    pub(super) fn subscribers(&self) -> usize {
        // SAFETY: the endpoint is alive.
        unsafe { (self.host.functions.count_subscribers)(self.endpoint) }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the endpoint is alive, and nothing uses it after this.
        unsafe { (self.host.functions.destroy)(self.host.functions.state, self.endpoint) }
    }
}

impl From<&interface::Origin> for Origin {
    fn from(&interface::Origin { publisher, sequence_number, is_within_process }: &interface::Origin) -> Self {
        Self { publisher, sequence_number, is_within_process }
    }
}

impl From<QoSProfile> for interface::Qos {
    fn from(qos: QoSProfile) -> Self {
        let nanoseconds = |duration| match duration {
            QoSDuration::SystemDefault => 0,
            QoSDuration::Infinite => i64::MAX,
            QoSDuration::Custom(time) => time.as_nanos() as i64,
        };
        let depth = match qos.history {
            QoSHistoryPolicy::KeepLast { depth } | QoSHistoryPolicy::SystemDefault { depth } => Some(depth),
            QoSHistoryPolicy::KeepAll => None,
        };
        Self {
            is_keep_all: depth.is_none(),
            depth: depth.unwrap_or(0),
            reliability: qos.reliability as u8,
            durability: qos.durability as u8,
            liveliness: qos.liveliness as u8,
            deadline: nanoseconds(qos.deadline),
            lifespan: nanoseconds(qos.lifespan),
            liveliness_lease: nanoseconds(qos.liveliness_lease),
        }
    }
}
