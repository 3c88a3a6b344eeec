//! Finds out when a subscriber has taken a message from its queue, which DDS never says.
//!
//! A node answers its standard services from the same executor as its subscriptions. So two answers in a row show that
//! it has been round all that was ready.

use std::time::Duration;

use anyhow::{Result, bail};
use rclrs::{Client, Node, TopicEndpointInfo};
use ros_env::rcl_interfaces::srv::rmw::ListParameters;
use rosidl_runtime_rs::Service;

use super::calls::call;
use crate::ros::runtime::Runtime;

/// A service of any type, whose answers do not matter.
trait Ping {
    fn has_gone(&self) -> bool;
    /// Whether it answers while `may_wait` says yes.
    fn answers(&self, runtime: &Runtime, may_wait: &dyn Fn(Duration) -> bool) -> Result<bool>;
}

impl<S: Service> Ping for Client<S> {
    fn has_gone(&self) -> bool {
        matches!(self.service_is_ready(), Ok(false))
    }

    fn answers(&self, runtime: &Runtime, may_wait: &dyn Fn(Duration) -> bool) -> Result<bool> {
        Ok(call(runtime, self, &S::Request::default(), may_wait)?.is_some())
    }
}

/// A node that subscribes to copies of the tensor.
pub(super) struct Subscriber {
    name: String,
    service: Box<dyn Ping>,
}

pub(super) fn full_name(subscription: &TopicEndpointInfo) -> String {
    format!("{}/{}", subscription.node_namespace.trim_end_matches('/'), subscription.node_name)
}

impl Subscriber {
    /// Nothing, if the subscription's node answers none of the standard services.
    pub fn find(runtime: &Runtime, own: &Node, of: &TopicEndpointInfo, patience: Duration) -> Result<Option<Self>> {
        let Some(service) = standard_service(own, of)? else { return Ok(None) };
        let answers = service.answers(runtime, &|waited| waited < patience)?;
        Ok(answers.then(|| Self { name: full_name(of), service }))
    }

    /// Waits until it has taken what was sent to it.
    pub fn wait(&self, runtime: &Runtime, frame: u64, patience: Duration) -> Result<()> {
        let Self { name, service } = self;
        for _ in 0..2 {
            let has_answered = service.answers(runtime, &|waited| !service.has_gone() && waited < patience)?;
            // One that has gone is noticed before the next frame.
            if !has_answered && !service.has_gone() {
                bail!(
                    "{name} is still busy with frame {frame} after {patience:?}: raise `patience` if it is that slow"
                );
            }
        }
        Ok(())
    }
}

fn standard_service(own: &Node, of: &TopicEndpointInfo) -> Result<Option<Box<dyn Ping>>> {
    let services = own.get_service_names_and_types_by_node(&of.node_name, &of.node_namespace).unwrap_or_default();
    let offered = |service: &str| services.get_key_value(&format!("{}/{service}", full_name(of)));
    if let Some((name, _)) = offered("list_parameters") {
        return Ok(Some(Box::new(own.create_client::<ListParameters>(name)?)));
    }
    #[cfg(has_type_descriptions)]
    if let Some((name, _)) = offered("get_type_description") {
        use ros_env::type_description_interfaces::srv::rmw::GetTypeDescription;
        return Ok(Some(Box::new(own.create_client::<GetTypeDescription>(name)?)));
    }
    Ok(None)
}
