//! A detector without a model: it prints when each tensor was where a model would read it.
//! Usage: detector tensor|tensor/shared cpu|cuda

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use cudarc::driver::CudaContext;
use image_to_tensor::share::{Handle, TensorReader};
use rclrs::{Context, CreateBasicExecutor, IntoPrimitiveOptions, RclrsErrorFilter, SpinOptions};
use ros_env::image_to_tensor_msgs::msg::rmw::{SharedTensor, Tensor};
use ros_env::std_msgs::msg::rmw::Header;

fn report(header: &Header) {
    let usable = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
    println!("stamp={}000000000 usable={usable}", header.stamp.sec);
}

fn main() -> anyhow::Result<()> {
    let [_, topic, backend] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("give a topic and a back end");
    };
    let mut executor = Context::default_from_env()?.create_basic_executor();
    let node = executor.create_node("detector")?;

    let (_shared, _copied);
    if topic == "tensor/shared" {
        let borrow = move |reader: &mut TensorReader, message: SharedTensor| {
            let SharedTensor { protocol_version, slot, sequence, .. } = message;
            let handle = Handle { protocol_version, endpoint: message.endpoint.to_string(), slot, sequence };
            if let Ok(_tensor) = reader.borrow(&handle) {
                report(&message.header);
            }
        };
        _shared = node.create_worker(TensorReader::new()).create_subscription(topic.keep_last(5), borrow)?;
    } else {
        let stream = (backend == "cuda").then(|| CudaContext::new(0)).transpose()?.map(|gpu| gpu.default_stream());
        let mut input = stream.as_ref().map(|stream| stream.alloc_zeros::<u8>(3 * 640 * 640 * 4)).transpose()?;
        let upload = move |message: Tensor| {
            if let (Some(stream), Some(input)) = (&stream, &mut input) {
                let copied = stream.memcpy_htod(&message.data[..], input);
                copied.and_then(|()| stream.synchronize()).expect("the tensor is uploaded");
            }
            report(&message.header);
        };
        _copied = node.create_worker(()).create_subscription(topic.keep_last(5), upload)?;
    }
    println!("ready");
    let commands = Arc::clone(executor.commands());
    ctrlc::set_handler(move || commands.halt_spinning())?;
    Ok(executor.spin(SpinOptions::default()).first_error()?)
}
