//! Cameras that publish at 30 Hz, and print when they sent each frame. A frame's stamp is its number, in seconds.
//! Usage: camera FRAMES raw|FILE.jpg TOPIC...

use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use rclrs::{Context, CreateBasicExecutor, IntoPrimitiveOptions, MessageIDL, Node};
use ros_env::sensor_msgs::msg::rmw::{CompressedImage, Image};
use ros_env::std_msgs::msg::rmw::Header;
use rosidl_runtime_rs::Sequence;

const PERIOD: Duration = Duration::from_nanos(1_000_000_000 / 30);

fn main() -> anyhow::Result<()> {
    let [_, frames, source, topics @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("give a number of frames, `raw` or a JPEG, and the topics");
    };
    let executor = Context::default_from_env()?.create_basic_executor();
    let node = executor.create_node("camera")?;
    if source == "raw" {
        let (width, height, step) = (1920, 1080, 1920 * 3);
        let mut data = Sequence::new((step * height) as usize);
        fastrand::fill(&mut data);
        let frame = Image { width, height, step, encoding: "bgr8".into(), data, ..Default::default() };
        publish(&node, topics, frames.parse()?, frame, |it| &mut it.header)
    } else {
        let frame =
            CompressedImage { format: "jpeg".into(), data: std::fs::read(source)?.into(), ..Default::default() };
        publish(&node, topics, frames.parse()?, frame, |it| &mut it.header)
    }
}

fn publish<T: MessageIDL>(
    node: &Node,
    topics: &[String],
    frames: u32,
    mut frame: T,
    header_of: fn(&mut T) -> &mut Header,
) -> anyhow::Result<()> {
    let publishers = topics.iter().map(|topic| node.create_publisher::<T>(topic.keep_last(5)));
    let publishers = publishers.collect::<Result<Vec<_>, _>>()?;
    while publishers.iter().any(|publisher| publisher.get_subscription_count() == Ok(0)) {
        thread::sleep(PERIOD);
    }
    let start = Instant::now();
    for number in 1..=frames {
        thread::sleep((PERIOD * number).saturating_sub(start.elapsed()));
        header_of(&mut frame).stamp.sec = number as i32;
        let sent = UNIX_EPOCH.elapsed()?.as_nanos();
        publishers.iter().try_for_each(|publisher| publisher.publish(&frame))?;
        println!("stamp={number}000000000 sent={sent}");
    }
    // The last frames are still on their way.
    thread::sleep(PERIOD * 8);
    Ok(())
}
