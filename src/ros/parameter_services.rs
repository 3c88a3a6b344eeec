//! The standard parameter services, served from our own table.
//!
//! rclrs's own services validate one value at a time, so they would let an invalid combination through.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use ros_env::rcl_interfaces::msg::rmw as msg;
use ros_env::rcl_interfaces::msg::rmw::ParameterType as Type;
use ros_env::rcl_interfaces::srv::rmw as srv;
use rosidl_runtime_rs::{Sequence, Service, String as RosString};

use super::host::{Guard, Host, Plain, Publisher};
use super::messages::now;
use super::runtime::Runtime;
use crate::base::sync::lock;
use crate::params::{Descriptor, Kind, ParameterError, Parameters, Source, Value};

type OnChange<P> = dyn FnMut(&P) -> Result<()> + Send;

struct ParameterTable<P> {
    parameters: P,
    /// The names of those that the user has set.
    given: HashSet<String>,
    on_change: Box<OnChange<P>>,
    events: Publisher<msg::ParameterEvent>,
    node_name: String,
}

/// Serves the parameters until the result is dropped. `on_change` gets each new set of them, once that is valid as a
/// whole. It may still refuse them.
pub(super) fn serve<P: Parameters + Clone + Send + 'static>(
    runtime: &Runtime,
    parameters: P,
    origins: HashMap<String, Source>,
    on_change: impl FnMut(&P) -> Result<()> + Send + 'static,
) -> Result<[Guard; 6]> {
    let events = runtime.publisher("/parameter_events", 1000)?;
    let table = ParameterTable {
        parameters,
        given: origins.into_keys().collect(),
        on_change: Box::new(on_change),
        events,
        node_name: runtime.host.full_name(),
    };
    let server = Server { host: &runtime.host, table: Arc::new(Mutex::new(table)) };
    Ok([
        server.serve::<srv::ListParameters>("~/list_parameters", |table, request| {
            let result = msg::ListParametersResult { names: table.names(&request.prefixes), ..Default::default() };
            srv::ListParameters_Response { result }
        })?,
        server.serve::<srv::GetParameters>("~/get_parameters", |table, request| {
            let values = request.names.iter().map(|name| table.value(&name.to_string())).collect();
            srv::GetParameters_Response { values }
        })?,
        server.serve::<srv::GetParameterTypes>("~/get_parameter_types", |table, request| {
            let types = request.names.iter().map(|name| table.value(&name.to_string()).type_).collect();
            srv::GetParameterTypes_Response { types }
        })?,
        server.serve::<srv::DescribeParameters>("~/describe_parameters", |table, request| {
            let descriptors = request.names.iter().map(|name| table.describe(&name.to_string())).collect();
            srv::DescribeParameters_Response { descriptors }
        })?,
        // One request is one change here too, or `ros2 param load` could not alter parameters that depend on each other.
        server.serve::<srv::SetParameters>("~/set_parameters", |table, request| {
            let result = table.set(&request.parameters);
            srv::SetParameters_Response { results: request.parameters.iter().map(|_| result.clone()).collect() }
        })?,
        server.serve::<srv::SetParametersAtomically>("~/set_parameters_atomically", |table, request| {
            srv::SetParametersAtomically_Response { result: table.set(&request.parameters) }
        })?,
    ])
}

struct Server<'a, P> {
    host: &'a Host,
    table: Arc<Mutex<ParameterTable<P>>>,
}

impl<P: Send + 'static> Server<'_, P> {
    fn serve<S: Service<Request: Plain, Response: Plain>>(
        &self,
        name: &str,
        answer: fn(&mut ParameterTable<P>, S::Request) -> S::Response,
    ) -> Result<Guard> {
        let table = self.table.clone();
        self.host.serve::<S>(name, move |request| answer(&mut lock(&table), request))
    }
}

impl<P: Parameters + Clone> ParameterTable<P> {
    /// Those within any of these groups, or all if none is given.
    fn names(&self, prefixes: &[RosString]) -> Sequence<RosString> {
        let is_within = |name: &str, prefix: String| name == prefix || name.starts_with(&(prefix + "."));
        let mut values = self.parameters.named_values();
        values.retain(|(name, _)| prefixes.is_empty() || prefixes.iter().any(|it| is_within(name, it.to_string())));
        values.into_iter().map(|(name, _)| name.into()).collect()
    }

    fn describe(&self, name: &str) -> msg::ParameterDescriptor {
        let known = self.parameters.descriptor(name).map(describe).unwrap_or_default();
        msg::ParameterDescriptor { name: name.into(), ..known }
    }

    fn value(&self, name: &str) -> msg::ParameterValue {
        match (self.parameters.descriptor(name), self.parameters.in_effect(name)) {
            (Ok(descriptor), Some(value)) => to_message(descriptor.kind, &value),
            _ => msg::ParameterValue::default(),
        }
    }

    fn set(&mut self, changes: &[msg::Parameter]) -> msg::SetParametersResult {
        let Err(reason) = self.try_set(changes) else {
            return msg::SetParametersResult { successful: true, ..Default::default() };
        };
        log::warn!("a change was refused: {reason}");
        msg::SetParametersResult { successful: false, reason: reason.to_string().into() }
    }

    /// A value that is set again is applied again, since the file that it names may have changed.
    fn try_set(&mut self, changes: &[msg::Parameter]) -> Result<()> {
        let mut parameters = self.parameters.clone();
        let mut given = self.given.clone();
        for change in changes {
            let name = change.name.to_string();
            let descriptor = parameters.descriptor(&name)?;
            let Some(value) = from_message(&change.value) else {
                bail!(ParameterError::new(&name, format!("has no value: expected {}", descriptor.expected())));
            };
            parameters.set(&name, &value)?;
            if !descriptor.live && parameters.in_effect(&name) != self.parameters.in_effect(&name) {
                bail!(ParameterError::new(&name, "is read only at start: set it in the parameter file, and restart"));
            }
            given.insert(name);
        }
        parameters.validate(&|name| given.contains(name))?;
        (self.on_change)(&parameters)?;
        self.given = given;
        let before = std::mem::replace(&mut self.parameters, parameters);
        self.announce_changes(&before);
        Ok(())
    }

    fn announce_changes(&self, before: &P) {
        let mut event =
            msg::ParameterEvent { stamp: now(), node: self.node_name.as_str().into(), ..Default::default() };
        for (name, value) in self.parameters.named_values() {
            if before.get(&name) != Some(value) {
                event.changed_parameters.extend([msg::Parameter { value: self.value(&name), name: name.into() }]);
            }
        }
        if !event.changed_parameters.is_empty()
            && let Err(error) = self.events.publish(&event)
        {
            log::warn!("cannot announce the change: {error}");
        }
    }
}

fn describe(descriptor: &Descriptor) -> msg::ParameterDescriptor {
    let mut message = msg::ParameterDescriptor {
        type_: to_message(descriptor.kind, &Value::List(Vec::new())).type_,
        description: descriptor.description.into(),
        additional_constraints: descriptor.expected().into(),
        read_only: !descriptor.live,
        dynamic_typing: descriptor.kind == Kind::FloatOrList,
        ..Default::default()
    };
    match (descriptor.kind, descriptor.range) {
        (Kind::Integer, Some([low, high])) => {
            let range = msg::IntegerRange { from_value: low as i64, to_value: high as i64, step: 1 };
            message.integer_range.extend([range]);
        }
        (Kind::Float | Kind::FloatOrList, Some([from_value, to_value])) => {
            message.floating_point_range.extend([msg::FloatingPointRange { from_value, to_value, step: 0.0 }]);
        }
        _ => {}
    }
    message
}

fn to_message(kind: Kind, value: &Value) -> msg::ParameterValue {
    let mut message = msg::ParameterValue {
        type_: match kind {
            Kind::Bool => Type::PARAMETER_BOOL,
            Kind::Integer => Type::PARAMETER_INTEGER,
            Kind::FloatOrList if value.items().len() > 1 => Type::PARAMETER_DOUBLE_ARRAY,
            Kind::Float | Kind::FloatOrList => Type::PARAMETER_DOUBLE,
            Kind::Text => Type::PARAMETER_STRING,
            Kind::IntegerList => Type::PARAMETER_INTEGER_ARRAY,
            Kind::FloatList => Type::PARAMETER_DOUBLE_ARRAY,
            Kind::TextList => Type::PARAMETER_STRING_ARRAY,
        },
        ..Default::default()
    };
    for item in value.items() {
        match (item, matches!(value, Value::List(_))) {
            (Value::Bool(item), _) => message.bool_value = *item,
            (Value::Integer(item), false) => message.integer_value = *item,
            (Value::Integer(item), true) => message.integer_array_value.extend([*item]),
            (Value::Float(item), false) => message.double_value = *item,
            (Value::Float(item), true) => message.double_array_value.extend([*item]),
            (Value::Text(item), false) => message.string_value = item.as_str().into(),
            (Value::Text(item), true) => message.string_array_value.extend([item.as_str().into()]),
            (Value::List(_), _) => unreachable!("no parameter holds nested lists"),
        }
    }
    message
}

pub(super) fn from_message(message: &msg::ParameterValue) -> Option<Value> {
    fn list<T>(items: &[T], value: impl Fn(&T) -> Value) -> Value {
        Value::List(items.iter().map(value).collect())
    }
    Some(match message.type_ {
        Type::PARAMETER_BOOL => Value::Bool(message.bool_value),
        Type::PARAMETER_INTEGER => Value::Integer(message.integer_value),
        Type::PARAMETER_DOUBLE => Value::Float(message.double_value),
        Type::PARAMETER_STRING => Value::Text(message.string_value.to_string()),
        // An empty list arrives as any of these.
        Type::PARAMETER_BYTE_ARRAY => list(&message.byte_array_value, |&item| Value::Integer(item.into())),
        Type::PARAMETER_BOOL_ARRAY => list(&message.bool_array_value, |&item| Value::Bool(item)),
        Type::PARAMETER_INTEGER_ARRAY => list(&message.integer_array_value, |&item| Value::Integer(item)),
        Type::PARAMETER_DOUBLE_ARRAY => list(&message.double_array_value, |&item| Value::Float(item)),
        Type::PARAMETER_STRING_ARRAY => list(&message.string_array_value, |item| Value::Text(item.to_string())),
        _ => return None,
    })
}
