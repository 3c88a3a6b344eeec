//! Fixes whose wording depends on the way in.

/// What the user can do about an error, where the command line, C++ and Python each have their own way to do it.
///
/// The error's message is complete without it. A shell adds a sentence in its own terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hint {
    /// Say which node's parameters to take from the file.
    NameTheNode,
    /// Say which preset the model was trained with.
    NameThePreset,
}
