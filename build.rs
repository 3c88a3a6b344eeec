//! Checks the sourced ROS 2 for the nodes, and compiles the kernels.

#[path = "src/backend/cuda/kernel.rs"]
mod kernel;
#[path = "build_script/kernels.rs"]
mod kernels;
#[path = "build_script/ros.rs"]
mod ros;

use std::path::PathBuf;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=build_script");
    println!("cargo::rustc-check-cfg=cfg(has_type_descriptions)");
    if env::var_os("CARGO_FEATURE_ROS").is_some() {
        ros::check();
        ros::detect_type_descriptions();
        ros::link_sole_middleware(&out);
        // Its threads may outlive a container's `dlclose`. Cargo passes these on to dependent libraries, such as the
        // Python module, but that one is built without this feature.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libimage_to_tensor.so,-z,nodelete");
    }
    let modules = match env::var_os("CARGO_FEATURE_CUDA") {
        Some(_) => kernels::compile(),
        None => r#"Err("this build leaves out the Cargo feature `cuda`")"#.into(),
    };
    fs::write(out.join("ptx.rs"), modules).expect("OUT_DIR is writable");
}
