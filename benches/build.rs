//! Links the benchmarks' nodes as the product's are linked.

#[path = "../build_script/ros.rs"]
#[expect(dead_code, reason = "scripts/bench has checked the prerequisites")]
mod ros;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    ros::link_sole_middleware(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR").as_ref());
}
