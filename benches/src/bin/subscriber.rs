//! The least that it costs to get a frame at all: this prints when its callback has each one, and reads no pixel.
//! It takes the middleware's own message type, which rclrs does not copy, and has the node's QoS.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use rclrs::{Context, CreateBasicExecutor, IntoPrimitiveOptions, RclrsErrorFilter, SpinOptions};
use ros_env::sensor_msgs::msg::rmw::Image;

fn main() -> anyhow::Result<()> {
    let mut executor = Context::default_from_env()?.create_basic_executor();
    let worker = executor.create_node("subscriber")?.create_worker(());
    let _frames = worker.create_subscription("image".keep_last(5), |frame: Image| {
        let usable = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        println!("stamp={}000000000 usable={usable}", frame.header.stamp.sec);
    })?;
    println!("ready");
    let commands = Arc::clone(executor.commands());
    ctrlc::set_handler(move || commands.halt_spinning())?;
    Ok(executor.spin(SpinOptions::default()).first_error()?)
}
