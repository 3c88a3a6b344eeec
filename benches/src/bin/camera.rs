//! Cameras that publish steadily, and print when they sent each frame. A frame's stamp is its number, in seconds.
//! Each frame goes to every topic, or to the next one in turn. So many new boxes follow it on `regions`, as from a
//! detector, and if there are any it is their time that is printed.
//! Usage: camera FRAMES HERTZ WIDTHxHEIGHT|FILE.jpg BOXES together|in-turn TOPIC...

use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Context as _;
use rclrs::{Context, CreateBasicExecutor, IntoPrimitiveOptions, MessageIDL, Node};
use ros_env::image_to_tensor_msgs::msg::rmw::{Region, Regions};
use ros_env::sensor_msgs::msg::rmw::{CompressedImage, Image};
use ros_env::std_msgs::msg::rmw::Header;
use rosidl_runtime_rs::Sequence;

const DETECTION_TIME: Duration = Duration::from_millis(5);

struct Cameras<'a> {
    node: Node,
    topics: &'a [String],
    frames: u32,
    period: Duration,
    boxes: usize,
    take_turns: bool,
}

fn main() -> anyhow::Result<()> {
    let [_, frames, hertz, source, boxes, order, topics @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        anyhow::bail!("give a number of frames, a rate, a size or a JPEG, a number of boxes, an order, and the topics");
    };
    let executor = Context::default_from_env()?.create_basic_executor();
    let node = executor.create_node("camera")?;
    let period = Duration::from_secs(1) / hertz.parse()?;
    let take_turns = order == "in-turn";
    let cameras = Cameras { node, topics, frames: frames.parse()?, period, boxes: boxes.parse()?, take_turns };
    if source.ends_with(".jpg") {
        let data = std::fs::read(source)?.into();
        cameras.publish(CompressedImage { format: "jpeg".into(), data, ..Default::default() }, |it| &mut it.header)
    } else {
        let (width, height) = source.split_once('x').context("a size is written as 1920x1080")?;
        cameras.publish(noise(width.parse()?, height.parse()?), |it| &mut it.header)
    }
}

fn noise(width: u32, height: u32) -> Image {
    let step = width * 3;
    let mut data = Sequence::new((step * height) as usize);
    fastrand::fill(&mut data);
    Image { width, height, step, encoding: "bgr8".into(), data, ..Default::default() }
}

/// Its sides are 32 to 256 pixels long, and it lies within a 1080p frame.
fn random_box() -> Region {
    let (x1, y1) = (fastrand::f64() * (1920.0 - 256.0), fastrand::f64() * (1080.0 - 256.0));
    let side = || 32.0 + fastrand::f64() * 224.0;
    Region { x1, y1, x2: x1 + side(), y2: y1 + side() }
}

impl Cameras<'_> {
    fn publish<T: MessageIDL>(&self, mut frame: T, header_of: fn(&mut T) -> &mut Header) -> anyhow::Result<()> {
        let publishers = self.topics.iter().map(|topic| self.node.create_publisher::<T>(topic.keep_last(5)));
        let publishers = publishers.collect::<Result<Vec<_>, _>>()?;
        let regions = self.node.create_publisher::<Regions>("regions".keep_last(5))?;
        while publishers.iter().any(|publisher| publisher.get_subscription_count() == Ok(0)) {
            thread::sleep(self.period);
        }
        header_of(&mut frame).frame_id = "camera".into();
        let start = Instant::now();
        for number in 1..=self.frames {
            thread::sleep((self.period * number).saturating_sub(start.elapsed()));
            header_of(&mut frame).stamp.sec = number as i32;
            let turn = number as usize % publishers.len();
            let due = if self.take_turns { &publishers[turn..=turn] } else { &publishers[..] };
            let mut sent = UNIX_EPOCH.elapsed()?.as_nanos();
            due.iter().try_for_each(|publisher| publisher.publish(&frame))?;
            if self.boxes > 0 {
                let boxes = (0..self.boxes).map(|_| random_box()).collect();
                let message = Regions { header: header_of(&mut frame).clone(), boxes };
                thread::sleep(DETECTION_TIME);
                sent = UNIX_EPOCH.elapsed()?.as_nanos();
                regions.publish(&message)?;
            }
            println!("stamp={number}000000000 sent={sent}");
        }
        // The last frames are still on their way.
        thread::sleep(self.period * 8);
        Ok(())
    }
}
