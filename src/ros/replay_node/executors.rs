//! Finds out when a subscriber has taken a message from its queue, which DDS never says.
//!
//! A node answers its standard services from the same executor as its subscriptions. So two answers in a row show that
//! it has been round all that was ready.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rclrs::{Client, Node, TopicEndpointInfo};
use ros_env::rcl_interfaces::srv::rmw::ListParameters;
use rosidl_runtime_rs::Service;

use super::calls::call;
use crate::ros::runtime::Runtime;

/// A service of any type, whose answers do not matter.
trait Ping {
    fn is_there(&self) -> Result<bool>;
    /// Whether it answers while `may_wait` says yes.
    fn answers(&self, runtime: &Runtime, may_wait: &dyn Fn() -> Result<bool>) -> Result<bool>;
}

impl<S: Service> Ping for Client<S> {
    fn is_there(&self) -> Result<bool> {
        Ok(self.service_is_ready()?)
    }

    fn answers(&self, runtime: &Runtime, may_wait: &dyn Fn() -> Result<bool>) -> Result<bool> {
        Ok(call(runtime, self, may_wait)?.is_some())
    }
}

/// The executor of a node that subscribes to copies of the tensor.
pub(super) struct Executor {
    name: String,
    service: Box<dyn Ping>,
}

pub(super) fn full_name(subscription: &TopicEndpointInfo) -> String {
    format!("{}/{}", subscription.node_namespace.trim_end_matches('/'), subscription.node_name)
}

impl Executor {
    /// Nothing, if the subscription's node answers none of the standard services.
    pub fn find(
        runtime: &Runtime,
        own: &Node,
        subscription: &TopicEndpointInfo,
        patience: Duration,
    ) -> Result<Option<Self>> {
        let name = full_name(subscription);
        let services = own.get_service_names_and_types_by_node(&subscription.node_name, &subscription.node_namespace);
        let services = services.unwrap_or_default();
        let offered = |service: &str| Some(format!("{name}/{service}")).filter(|it| services.contains_key(it));

        let mut service: Option<Box<dyn Ping>> = None;
        if let Some(name) = offered("list_parameters") {
            service = Some(Box::new(own.create_client::<ListParameters>(&name)?));
        }
        #[cfg(has_type_descriptions)]
        if let Some(name) = offered("get_type_description").filter(|_| service.is_none()) {
            use ros_env::type_description_interfaces::srv::rmw::GetTypeDescription;
            service = Some(Box::new(own.create_client::<GetTypeDescription>(&name)?));
        }
        let Some(service) = service else { return Ok(None) };
        let start = Instant::now();
        let answers = service.answers(runtime, &|| Ok(start.elapsed() < patience))?;
        Ok(answers.then_some(Self { name, service }))
    }

    /// Waits until it has taken what was sent to it.
    pub fn wait(&self, runtime: &Runtime, frame: u64, patience: Duration) -> Result<()> {
        for _ in 0..2 {
            let start = Instant::now();
            let may_wait = || Ok(self.service.is_there()? && start.elapsed() < patience);
            // One that has gone is noticed before the next frame.
            if !self.service.answers(runtime, &may_wait)? && self.service.is_there()? {
                let name = &self.name;
                bail!(
                    "{name} is still busy with frame {frame} after {patience:?}: raise `patience` if it is that slow"
                );
            }
        }
        Ok(())
    }
}
