//! A node in a process of its own, through rclrs.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Result, ensure};
use rclrs::{
    IntoPrimitiveOptions, MessageInfo, Node, Publisher, QoSDurabilityPolicy, QoSProfile, QoSReliabilityPolicy, Worker,
};
use rosidl_runtime_rs::Service;

use super::{Guard, Origin, Peer, Plain};
use crate::ros::messages::standard::Empty;

#[derive(Clone)]
pub(in crate::ros) struct Executable {
    pub node: Node,
    /// Callbacks run on a worker, since the node's own subscriptions ignore their queue depth.
    worker: Worker<()>,
}

impl Executable {
    pub fn new(node: Node) -> Self {
        Self { worker: node.create_worker(()), node }
    }

    pub(super) fn resolve(&self, topic: &str) -> Result<String> {
        // rclrs reveals it only through an endpoint. Outside ROS's naming conventions, no ROS tool or topic sees one.
        let qos = QoSProfile { avoid_ros_namespace_conventions: true, ..QoSProfile::topics_default() };
        Ok(self.advertise::<Empty>(topic, qos)?.topic_name())
    }

    pub(super) fn publishers(&self, topic: Option<&str>) -> Result<Vec<Peer>> {
        let topics = match topic {
            Some(topic) => vec![topic.to_string()],
            None => self.node.get_topic_names_and_types()?.into_keys().collect(),
        };
        let mut peers = Vec::new();
        for topic in topics {
            peers.extend(self.node.get_publishers_info_by_topic(&topic)?.into_iter().map(|it| Peer {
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

    pub(super) fn subscribe<T: Plain>(
        &self,
        topic: &str,
        qos: QoSProfile,
        on_message: impl Fn(T, Origin) + Send + Sync + 'static,
    ) -> Result<Guard> {
        let callback = move |message: T, info: MessageInfo| {
            let publisher = std::array::from_fn(|byte| info.publisher_gid.data[byte]);
            on_message(message, Origin { publisher, sequence_number: info.publication_sequence_number })
        };
        Ok(Box::new(self.worker.create_subscription::<T, _>(topic.qos(qos), callback)?))
    }

    pub(super) fn serve<S: Service>(
        &self,
        name: &str,
        qos: QoSProfile,
        answer: impl Fn(S::Request) -> S::Response + Send + Sync + 'static,
    ) -> Result<Guard> {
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

    /// To be called once a second. It fails when the worker has stopped, which rclrs does silently after any error.
    pub fn heartbeat(&self) -> impl FnMut() -> Result<()> + Send + use<> {
        const MOST_MISSED: u32 = 60;
        let (worker, missed) = (self.worker.clone(), Arc::new(AtomicU32::new(0)));
        move || {
            ensure!(missed.fetch_add(1, Relaxed) < MOST_MISSED, "the thread that receives has not run for a minute");
            let missed = missed.clone();
            drop(worker.run(move |()| missed.store(0, Relaxed)));
            Ok(())
        }
    }
}
