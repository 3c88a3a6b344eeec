//! A node in a process of its own, through rclrs.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use rclrs::{
    IntoPrimitiveOptions, MessageInfo, Node, Publisher, QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy, Worker,
};
use rosidl_runtime_rs::Service;

use super::{Answer, Guard, ImageMessage, Origin, Plain, PublisherInfo, Receive, remapping};
use crate::base::sync::lock;
use crate::ros::heap;
use crate::ros::lifecycle::Lifecycle;

#[derive(Clone)]
pub(in crate::ros) struct Executable {
    pub node: Node,
    /// Callbacks run on a worker, since the node's own subscriptions ignore their queue depth.
    worker: Worker<()>,
    arguments: Arc<[String]>,
}

impl Executable {
    /// `arguments` are those that the node's context was made with.
    pub fn new(node: Node, arguments: Vec<String>) -> Self {
        Self { worker: node.create_worker(()), node, arguments: arguments.into() }
    }

    pub(super) fn resolve(&self, topic: &str) -> Result<String> {
        remapping::resolve(topic, &self.node.name(), &self.node.namespace(), &self.arguments)
    }

    pub(super) fn publishers(&self, topic: Option<&str>) -> Result<Vec<PublisherInfo>> {
        let topics = match topic {
            Some(topic) => vec![topic.to_string()],
            None => self.node.get_topic_names_and_types()?.into_keys().collect(),
        };
        let mut peers = Vec::new();
        for topic in topics {
            peers.extend(self.node.get_publishers_info_by_topic(&topic)?.into_iter().map(|it| PublisherInfo {
                node_name: it.node_name,
                node_namespace: it.node_namespace,
                topic: topic.clone(),
                message_type: it.topic_type,
                is_best_effort: it.qos_profile.reliability == QoSReliabilityPolicy::BestEffort,
                is_latched: it.qos_profile.durability == QoSDurabilityPolicy::TransientLocal,
            }));
        }
        Ok(peers)
    }

    pub(super) fn advertise<T: Plain>(&self, topic: &str, qos: QoSProfile) -> Result<Publisher<T>> {
        Ok(self.node.create_publisher(topic.qos(qos))?)
    }

    pub(super) fn subscribe<T: Plain>(&self, topic: &str, qos: QoSProfile, on_message: Receive<T>) -> Result<Guard> {
        let callback = move |message: T, info: MessageInfo| {
            let publisher = std::array::from_fn(|byte| info.publisher_gid.data[byte]);
            let sequence_number = info.publication_sequence_number;
            on_message(message, Origin { publisher, sequence_number, is_within_process: false })
        };
        Ok(Box::new(self.worker.create_subscription::<T, _>(topic.qos(qos), callback)?))
    }

    pub(super) fn subscribe_to_camera(
        &self,
        topic: &str,
        is_compressed: bool,
        qos: QoSProfile,
        on_frame: Receive<ImageMessage>,
    ) -> Result<Guard> {
        let receive = move |frame: ImageMessage, origin| {
            heap::note_frame(frame.bytes());
            on_frame(frame, origin)
        };
        if is_compressed {
            self.subscribe(topic, qos, Box::new(move |image, origin| receive(ImageMessage::Compressed(image), origin)))
        } else {
            self.subscribe(topic, qos, Box::new(move |image, origin| receive(ImageMessage::Raw(image), origin)))
        }
    }

    pub(super) fn serve<S: Service>(&self, name: &str, qos: QoSProfile, answer: Answer<S>) -> Result<Guard> {
        // A worker's own service would end the worker for good when an answer cannot be delivered, as to a client that
        // discovery has yet to announce. The node's service only logs that. The worker still makes the answer, since a
        // replay takes that as a sign that it has been round its subscriptions.
        let (worker, answer) = (self.worker.clone(), Arc::new(answer));
        let callback = move |request: S::Request| {
            let answer = answer.clone();
            let response = worker.run(move |()| answer(request));
            async move { response.await.unwrap_or_default() }
        };
        Ok(Box::new(self.node.create_async_service::<S, _>(name.qos(qos), callback)?))
    }

    /// To be called once a second. It shows the watchdog a worker that has stopped, which rclrs does silently after any
    /// error.
    pub fn heartbeat(&self, lifecycle: &Lifecycle) -> impl FnMut() -> Result<()> + Send + use<> {
        let (worker, lifecycle) = (self.worker.clone(), lifecycle.clone());
        let unanswered = Arc::new(Mutex::new(None));
        move || {
            lock(&unanswered).get_or_insert_with(|| lifecycle.watch("receiving"));
            let unanswered = unanswered.clone();
            drop(worker.run(move |()| drop(lock(&unanswered).take())));
            Ok(())
        }
    }
}
