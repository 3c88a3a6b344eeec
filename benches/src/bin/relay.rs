//! The least that any node can cost: it takes each frame and publishes a 640x640 float tensor that it never computes.

use std::sync::Arc;

use rclrs::{Context, CreateBasicExecutor, IntoPrimitiveOptions, RclrsErrorFilter, SpinOptions};
use ros_env::image_to_tensor_msgs::msg::rmw::Tensor;
use ros_env::sensor_msgs::msg::rmw::Image;
use rosidl_runtime_rs::Sequence;

fn main() -> anyhow::Result<()> {
    let mut executor = Context::default_from_env()?.create_basic_executor();
    let node = executor.create_node("relay")?;
    let tensors = node.create_publisher::<Tensor>("tensor".keep_last(5))?;
    let mut tensor = Tensor { data: Sequence::new(3 * 640 * 640 * 4), ..Default::default() };
    tensor.data.fill(1);
    (tensor.info.dtype_code, tensor.info.dtype_bits, tensor.info.shape) = (2, 32, vec![1, 3, 640, 640].into());
    let _frames = node.create_worker(()).create_subscription("image".keep_last(5), move |frame: Image| {
        tensor.header = frame.header;
        tensors.publish(&tensor).expect("the tensor is published");
    })?;
    let commands = Arc::clone(executor.commands());
    ctrlc::set_handler(move || commands.halt_spinning())?;
    Ok(executor.spin(SpinOptions::default()).first_error()?)
}
