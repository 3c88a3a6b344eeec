//! Why a parameter was refused.

/// A parameter that was refused.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{name}` {problem}")]
pub struct ParameterError {
    /// The parameter to change.
    pub name: String,
    /// What is wrong with it, and what to set.
    pub problem: String,
}

impl ParameterError {
    pub(crate) fn new(name: &str, problem: impl Into<String>) -> Self {
        Self { name: shortened(name), problem: problem.into() }
    }
}

/// Keeps a megabyte of mistaken input out of the log.
pub(crate) fn shortened(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}
