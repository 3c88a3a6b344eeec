//! Tests of the public Rust API, and of the files that must agree with the code. One crate is quicker to build than ten.

mod calibrations;
mod cases;
mod compressed;
mod docs;
mod frames;
mod headers;
mod layers;
mod library_settings;
mod parameters;
mod pictures;
mod rigs;
mod session;
#[path = "../support/mod.rs"]
mod support;
