//! The `qos_overrides` parameters, with rclcpp's names and values.

use std::collections::BTreeMap;
use std::time::Duration;

use rclrs::{
    QoSDurabilityPolicy, QoSDuration, QoSHistoryPolicy, QoSLivelinessPolicy, QoSProfile, QoSReliabilityPolicy,
};

use crate::params::{ParameterError, ParameterType, Value};

const POLICIES: &str =
    "reliability, durability, history, depth, deadline, lifespan, liveliness and liveliness_lease_duration";

pub(super) struct QosOverrides(pub BTreeMap<String, Value>);

impl QosOverrides {
    /// `qos` with the policies that are set for this `topic`, after remapping. `side` is `publisher` or `subscription`.
    pub fn apply(&self, topic: &str, side: &str, mut qos: QoSProfile) -> Result<QoSProfile, ParameterError> {
        let prefix = format!("qos_overrides.{topic}.{side}.");
        // `depth` sorts before `history`, which therefore decides whether it counts.
        for (name, value) in &self.0 {
            let Some(policy) = name.strip_prefix(&prefix) else { continue };
            set(&mut qos, policy, value).map_err(|fix| ParameterError::new(name, format!("is {value}: {fix}")))?;
        }
        Ok(qos)
    }
}

fn set(qos: &mut QoSProfile, policy: &str, value: &Value) -> Result<(), String> {
    match policy {
        "reliability" => {
            use QoSReliabilityPolicy::*;
            let choices = [("reliable", Reliable), ("best_effort", BestEffort), ("system_default", SystemDefault)];
            qos.reliability = choose(value, choices)?;
        }
        "durability" => {
            use QoSDurabilityPolicy::*;
            let choices =
                [("volatile", Volatile), ("transient_local", TransientLocal), ("system_default", SystemDefault)];
            qos.durability = choose(value, choices)?;
        }
        "liveliness" => {
            use QoSLivelinessPolicy::*;
            let choices =
                [("automatic", Automatic), ("manual_by_topic", ManualByTopic), ("system_default", SystemDefault)];
            qos.liveliness = choose(value, choices)?;
        }
        "history" => {
            let choices =
                [("keep_last", qos.history), ("keep_all", QoSHistoryPolicy::KeepAll), ("system_default", qos.history)];
            qos.history = choose(value, choices)?;
            let is_kept_last = value.text().is_some_and(|text| text.eq_ignore_ascii_case("keep_last"));
            if is_kept_last && qos.history == QoSHistoryPolicy::KeepAll {
                return Err("set `depth` too, since this topic has none by default".into());
            }
        }
        "depth" => {
            let depth = u32::read(value).filter(|depth| (1..=1_000_000).contains(depth));
            *qos = qos.keep_last(depth.ok_or("expected a whole number from 1 to 1000000")?);
        }
        "deadline" => qos.deadline = duration(value)?,
        "lifespan" => qos.lifespan = duration(value)?,
        "liveliness_lease_duration" => qos.liveliness_lease = duration(value)?,
        _ => return Err(format!("the policies are {POLICIES}")),
    }
    Ok(())
}

fn choose<T: Copy>(value: &Value, choices: [(&str, T); 3]) -> Result<T, String> {
    match choices.iter().find(|(name, _)| value.text().is_some_and(|text| text.eq_ignore_ascii_case(name))) {
        Some((_, choice)) => Ok(*choice),
        None => Err(format!("expected one of {}", choices.map(|(name, _)| name).join(", "))),
    }
}

fn duration(value: &Value) -> Result<QoSDuration, String> {
    match *value {
        Value::Integer(0) => Ok(QoSDuration::SystemDefault),
        Value::Integer(i64::MAX) => Ok(QoSDuration::Infinite),
        Value::Integer(nanoseconds @ 1..) => Ok(QoSDuration::Custom(Duration::from_nanos(nanoseconds as u64))),
        _ => Err("expected a whole number of nanoseconds".into()),
    }
}
