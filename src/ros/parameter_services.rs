//! The standard parameter services, served from our own table.
//!
//! rclrs's validate one value at a time, so they would let an invalid combination through.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use ros_env::rcl_interfaces::msg::rmw as msg;
use ros_env::rcl_interfaces::msg::rmw::ParameterType as Type;
use ros_env::rcl_interfaces::srv::rmw as srv;
use rosidl_runtime_rs::{Sequence, Service};

use super::host::{Guard, Plain, Publisher};
use super::messages::now;
use super::runtime::Runtime;
use crate::base::sync::lock;
use crate::params::{Descriptor, Kind, ParameterError, Parameters, Value};

type OnChange<P> = dyn FnMut(&P) -> Result<()> + Send;

struct Table<P> {
    parameters: P,
    /// The names of those that the user has set.
    given: HashSet<String>,
    on_change: Box<OnChange<P>>,
    events: Publisher<msg::ParameterEvent>,
    node_name: String,
}

/// Keeps the services alive.
pub(super) struct ParameterServices(Vec<Guard>);

impl ParameterServices {
    /// `on_change` gets each new set of parameters, once it is valid as a whole. It may still refuse them.
    pub fn new<P>(
        runtime: &Runtime,
        parameters: P,
        given: HashSet<String>,
        on_change: impl FnMut(&P) -> Result<()> + Send + 'static,
    ) -> Result<Self>
    where
        P: Parameters + Clone + Send + 'static,
    {
        let events = runtime.publisher("/parameter_events", 1000)?;
        let node_name = runtime.host.full_name();
        let table =
            Arc::new(Mutex::new(Table { parameters, given, on_change: Box::new(on_change), events, node_name }));
        let mut services = Self(Vec::new());
        services.add::<srv::ListParameters, P>(runtime, "list_parameters", &table, |table, request| {
            let names = table.parameters.named_values().into_iter().map(|(name, _)| name);
            let is_within = |name: &str, prefix: String| name == prefix || name.starts_with(&(prefix + "."));
            let is_wanted = |name: &String| {
                request.prefixes.is_empty() || request.prefixes.iter().any(|it| is_within(name, it.to_string()))
            };
            let names = names.filter(is_wanted).map(Into::into).collect();
            srv::ListParameters_Response { result: msg::ListParametersResult { names, ..Default::default() } }
        })?;
        services.add::<srv::GetParameters, P>(runtime, "get_parameters", &table, |table, request| {
            srv::GetParameters_Response {
                values: request.names.iter().map(|name| table.value(&name.to_string())).collect(),
            }
        })?;
        services.add::<srv::GetParameterTypes, P>(runtime, "get_parameter_types", &table, |table, request| {
            let types = request.names.iter().map(|name| table.value(&name.to_string()).type_).collect();
            srv::GetParameterTypes_Response { types }
        })?;
        services.add::<srv::DescribeParameters, P>(runtime, "describe_parameters", &table, |table, request| {
            let known = |name: &str| table.parameters.descriptor(name).map(describe).unwrap_or_default();
            let descriptors = request
                .names
                .iter()
                .map(|name| msg::ParameterDescriptor { name: name.clone(), ..known(&name.to_string()) });
            srv::DescribeParameters_Response { descriptors: descriptors.collect() }
        })?;
        // One request is one change here too, or `ros2 param load` could not alter parameters that depend on each other.
        services.add::<srv::SetParameters, P>(runtime, "set_parameters", &table, |table, request| {
            let result = table.set(&request.parameters);
            srv::SetParameters_Response { results: request.parameters.iter().map(|_| result.clone()).collect() }
        })?;
        services.add::<srv::SetParametersAtomically, P>(
            runtime,
            "set_parameters_atomically",
            &table,
            |table, request| srv::SetParametersAtomically_Response { result: table.set(&request.parameters) },
        )?;
        Ok(services)
    }

    fn add<S: Service<Request: Plain, Response: Plain>, P: Send + 'static>(
        &mut self,
        runtime: &Runtime,
        name: &str,
        table: &Arc<Mutex<Table<P>>>,
        answer: fn(&mut Table<P>, S::Request) -> S::Response,
    ) -> Result<()> {
        let (name, table) = (format!("~/{name}"), table.clone());
        let callback = move |request: S::Request| answer(&mut lock(&table), request);
        self.0.push(runtime.host.serve::<S>(&name, callback)?);
        Ok(())
    }
}

impl<P: Parameters + Clone> Table<P> {
    fn value(&self, name: &str) -> msg::ParameterValue {
        let known = self.parameters.descriptor(name).ok().zip(self.parameters.in_effect(name));
        known.map(|(descriptor, value)| to_message(descriptor.kind, &value)).unwrap_or_default()
    }

    fn set(&mut self, changes: &[msg::Parameter]) -> msg::SetParametersResult {
        let result = self.validated(changes).map_err(Into::into).and_then(|parameters| self.apply(parameters, changes));
        let reason =
            result.err().map(|error| error.to_string()).inspect(|reason| log::warn!("a change was refused: {reason}"));
        msg::SetParametersResult { successful: reason.is_none(), reason: reason.unwrap_or_default().into() }
    }

    fn validated(&self, changes: &[msg::Parameter]) -> Result<P, ParameterError> {
        let mut parameters = self.parameters.clone();
        for change in changes {
            let name = change.name.to_string();
            let descriptor = parameters.descriptor(&name)?;
            let unset = || ParameterError::new(&name, format!("has no value: expected {}", descriptor.expected()));
            parameters.set(&name, &from_message(&change.value).ok_or_else(unset)?)?;
            if !descriptor.live && parameters.in_effect(&name) != self.parameters.in_effect(&name) {
                return Err(ParameterError::new(
                    &name,
                    "is read only at start: set it in the parameter file, and restart",
                ));
            }
        }
        let is_given = |name: &str| self.given.contains(name) || changes.iter().any(|it| it.name.to_string() == name);
        parameters.validate_given(&is_given).map(|()| parameters)
    }

    /// A value that is set again is applied again, since the file that it names may have changed.
    fn apply(&mut self, parameters: P, changes: &[msg::Parameter]) -> Result<()> {
        (self.on_change)(&parameters)?;
        self.given.extend(changes.iter().map(|change| change.name.to_string()));
        let before = std::mem::replace(&mut self.parameters, parameters);
        let changed =
            self.parameters.named_values().into_iter().filter(|(name, value)| before.get(name).as_ref() != Some(value));
        let changed_parameters: Sequence<_> =
            changed.map(|(name, _)| msg::Parameter { value: self.value(&name), name: name.into() }).collect();
        if changed_parameters.is_empty() {
            return Ok(());
        }
        let node = self.node_name.as_str().into();
        let event = msg::ParameterEvent { stamp: now(), node, changed_parameters, ..Default::default() };
        if let Err(error) = self.events.publish(&event) {
            log::warn!("cannot announce the change: {error}");
        }
        Ok(())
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
            message.integer_range.extend([msg::IntegerRange {
                from_value: low as i64,
                to_value: high as i64,
                step: 1,
            }]);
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
