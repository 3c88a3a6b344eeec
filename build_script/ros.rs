//! What the nodes need of the sourced ROS 2.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Stops the build with the cause, where rclrs would stop it with a page of unresolved names.
pub fn check() {
    let output = Command::new("bash").args(["scripts/check-prerequisites", "--ros-only"]).output().expect("bash runs");
    if !output.status.success() {
        String::from_utf8_lossy(&output.stderr).lines().for_each(|line| println!("cargo::error={line}"));
    }
}

fn prefixes() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("AMENT_PREFIX_PATH").unwrap_or_default()).collect()
}

/// Humble has no service for type descriptions.
pub fn detect_type_descriptions() {
    if prefixes().iter().any(|prefix| prefix.join("share/type_description_interfaces/rust").is_dir()) {
        println!("cargo::rustc-cfg=has_type_descriptions");
    }
}

/// rclrs links rmw_implementation by name, and a ROS that was built with one middleware has no such library.
pub fn link_sole_middleware(out: &Path) {
    let prefixes = prefixes();
    let is_installed = |name: &str| prefixes.iter().any(|prefix| prefix.join(format!("lib/lib{name}.so")).exists());
    let index =
        prefixes.iter().filter_map(|it| it.join("share/ament_index/resource_index/rmw_typesupport").read_dir().ok());
    let mut middlewares = index.flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    if !is_installed("rmw_implementation")
        && let Some(name) = middlewares.find(|name| is_installed(name))
    {
        // A linker takes a script in place of a library.
        fs::write(out.join("librmw_implementation.so"), format!("INPUT(-l{name})")).expect("OUT_DIR is writable");
        println!("cargo::rustc-link-search=native={}", out.display());
    }
}
