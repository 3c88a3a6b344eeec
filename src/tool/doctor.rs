//! `image_to_tensor doctor`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::{SettingsArguments, parse_size, print};
use crate::engine::{Backend, Engine, EngineOptions};
use crate::frame::{Encoding, Frame, FrameFormat, Plane};
use crate::middleware::{Middleware, cyclone, fast_dds, segments};
use crate::model::OnnxModel;
use crate::recipe::{CameraSettings, Recipe};
use crate::settings::{Settings, SharedMemory};
use crate::share::{Lender, Memory};

/// What is fine, or what is not and its fix.
type Finding = Result<String, String>;

#[derive(Args)]
pub(super) struct Doctor {
    /// An ONNX model that the settings should fit
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
    /// The camera's size, which a crop, a calibration or the tensor's size may depend on
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = parse_size, requires = "model")]
    size: Option<[u32; 2]>,
    #[command(flatten)]
    settings: SettingsArguments,
}

impl Doctor {
    /// Whether a node could start with these settings, and the model take its tensors.
    pub fn run(&self) -> Result<bool> {
        let settings = self.settings.load()?;
        let model = self.model.as_deref().map(OnnxModel::read).transpose()?;
        let can_start = examine_machine(&settings)?;
        let Some(model) = model else { return Ok(can_start) };
        Ok(examine_model(&model, &settings, self.size)? && can_start)
    }
}

fn report(verdict: &str, subject: &str, text: &str) -> Result<()> {
    print(format_args!("{verdict:<5}{subject:<16}{text}"))
}

/// Reports a finding that would not stop a node from starting.
fn note(subject: &str, finding: Finding) -> Result<()> {
    match finding {
        Ok(fact) => report("ok", subject, &fact),
        Err(problem) => report("note", subject, &problem),
    }
}

fn examine_model(model: &OnnxModel, settings: &Settings, frame: Option<[u32; 2]>) -> Result<bool> {
    let recipe = settings.to_recipe()?;
    let why_unknown = model.why_steps_are_unknown();
    let mut misfits = model.misfits(&recipe, frame);
    if let Some(size @ [width, height]) = frame
        && let Err(cause) = plan_blank_frames(&recipe, settings.camera_count(), size)
    {
        misfits.push(format!("{width}x{height} frames give no tensor: {cause}"));
    }
    if misfits.is_empty() {
        let steps = if why_unknown.is_none() { ", and its own resizing, colour order and normalisation" } else { "" };
        let checked = format!("these settings fit the type, layout, channels and size of its input {}", model.input);
        report("ok", "model", &format!("{checked}{steps}"))?;
    } else {
        report("FAIL", "model", &format!("these settings do not fit its input {}", model.input))?;
    }
    misfits.iter().try_for_each(|misfit| report("FAIL", "model", misfit))?;

    let mut notes = model.batch_notes(settings.fixed_entries(&recipe), &recipe);
    notes.extend(model.channel_notes(&recipe));
    notes.extend(recipe.warnings());
    notes.extend(why_unknown.map(|why| format!("the resizing, colour order and normalisation are not checked: {why}")));
    let needs_size = |camera| recipe.camera_at(camera).crop.is_some() || recipe.camera_at(camera).calibration.is_some();
    if frame.is_none() && (recipe.fixed_size().is_none() || (0..settings.camera_count()).any(needs_size)) {
        notes.push("what depends on the camera's size is not checked for yours: give its --size".into());
    }
    notes.iter().try_for_each(|note| report("note", "model", note))?;
    Ok(misfits.is_empty())
}

/// Does all that the node would with frames of this size, short of reading them.
fn plan_blank_frames(recipe: &Recipe, cameras: usize, [width, height]: [u32; 2]) -> Result<()> {
    let pixels = vec![0; 2 * width as usize * height as usize];
    let blank_frame = |own: &CameraSettings| {
        let encoding = Encoding::named(if own.is_depth() { "depth16" } else { "mono8" }).expect("both are encodings");
        let format = FrameFormat::new(width, height, encoding)?;
        Frame::from_planes(format, &[Plane::new(&pixels, format.row_bytes() as usize)])
    };
    let frames = (0..cameras).map(|camera| blank_frame(recipe.camera_at(camera))).collect::<Result<Vec<_>, _>>()?;
    // Neither the frames' encoding nor their `camera_info` is known here.
    let for_blank_frame = |own: &CameraSettings| CameraSettings {
        input_encoding: None,
        rectify: own.rectify && own.calibration.is_some(),
        ..own.clone()
    };
    let recipe = recipe.clone().with_cameras((0..cameras).map(|camera| for_blank_frame(recipe.camera_at(camera))));
    let mut engine = Engine::new(&EngineOptions { backend: Backend::Cpu, ..Default::default() })?;
    engine.plan_batches(&recipe, frames)?;
    Ok(())
}

/// Whether a node could start.
fn examine_machine(settings: &Settings) -> Result<bool> {
    settings.to_recipe()?;
    let engine = |backend| Engine::new(&EngineOptions { backend, ..settings.engine });
    let gpu = engine(Backend::Cuda).map_err(|error| error.to_string());
    let cpu = engine(Backend::Cpu)?;
    note("driver", driver())?;
    note("GPU", gpu.as_ref().map(|gpu| format!("{gpu} gives the CPU's result on a test frame")).map_err(String::from))?;

    let chosen = if settings.engine.backend == Backend::Cpu { &cpu } else { gpu.as_ref().unwrap_or(&cpu) };
    let obstacle = (settings.engine.backend == Backend::Cuda && gpu.is_err())
        .then_some("`backend` is cuda, so the node will not start: mend the GPU, or set `backend: auto`");
    match &obstacle {
        Some(obstacle) => report("FAIL", "back end", obstacle)?,
        None => report("ok", "back end", &chosen.to_string())?,
    }
    note("shared tensors", shared_tensors(chosen, settings.cameras.shared_memory))?;
    note("ROS", ros())?;
    examine_video(gpu.as_ref().ok())?;
    examine_middleware()?;
    note("shared memory", shared_memory())?;
    Ok(obstacle.is_none())
}

fn driver() -> Finding {
    let version = crate::backend::cuda::load_driver().map_err(|error| error.to_string())?;
    Ok(format!("NVIDIA's, for CUDA up to {}.{}", version / 1000, version % 1000 / 10))
}

fn shared_tensors(engine: &Engine, setting: SharedMemory) -> Finding {
    let is_on_gpu =
        setting == SharedMemory::Device || (setting == SharedMemory::Auto && engine.backend() == Backend::Cuda);
    let (memory, name) = if is_on_gpu { (Memory::Device, "GPU") } else { (Memory::Host, "host") };
    match Lender::new(engine, memory, 1) {
        Ok(_) => Ok(format!("in {name} memory, for readers of this user; across containers they need --network host")),
        Err(error) => Err(format!("{error}: set `shared_memory: host`, or subscribe to `tensor`")),
    }
}

fn ros() -> Finding {
    match (option_env!("ROS_DISTRO").filter(|_| cfg!(feature = "ros")), std::env::var("ROS_DISTRO")) {
        (None, _) => Err("this build has no nodes: for those, build with colcon in a sourced ROS 2".into()),
        (Some(built), Ok(sourced)) if built == sourced => Ok(built.into()),
        (Some(built), _) => {
            Err(format!("the nodes were built for {built}, which is not sourced: source it, or build again"))
        }
    }
}

fn examine_video(gpu: Option<&Engine>) -> Result<()> {
    if let Some(stream) = gpu.and_then(Engine::stream) {
        crate::video::describe_nvdec(stream).into_iter().try_for_each(|finding| note("NVDEC", finding))?;
    }
    let version = crate::video::ffmpeg_version().map_err(|error| error.to_string());
    note("video", version.map(|version| format!("libavcodec {version} decodes H.264 and H.265 on the CPU")))?;
    #[cfg(feature = "ros")]
    {
        use crate::pipeline::topics::CameraType;
        for kind in [CameraType::FfmpegPacket, CameraType::CompressedVideo] {
            let finding = match crate::ros::video_messages::check_installed(kind) {
                Ok(()) => Ok(format!("the node can subscribe to {}", kind.name())),
                Err(problem) => Err(format!("only a camera that sends it needs this, but {problem}")),
            };
            note("video topics", finding)?;
        }
    }
    Ok(())
}

fn examine_middleware() -> Result<()> {
    match Middleware::in_use() {
        Ok(Middleware::FastDds) => {
            let mebibytes = fast_dds::segment_bytes(segments::free_bytes()) >> 20;
            note("middleware", tuning(Middleware::FastDds, &format!("a {mebibytes} MiB segment")))?;
            report("ok", "camera", &format!("for large frames, {}", fast_dds::advice_for_camera()))?;
            note("users", segments::other_user().map_or(Ok("every Fast DDS process here is this user's".into()), Err))
        }
        Ok(Middleware::Cyclone) => {
            note("middleware", tuning(Middleware::Cyclone, "the receive buffer that the kernel allows"))?;
            let enough = format!("{} bytes", cyclone::rmem_max().unwrap_or(0));
            note("rmem_max", cyclone::shortage().map_or(Ok(enough), Err))?;
            report("ok", "subscribers", &cyclone::advice_for_subscribers())
        }
        Ok(zenoh @ Middleware::Zenoh) => {
            report("ok", "middleware", "Zenoh, which needs its router: ros2 run rmw_zenoh_cpp rmw_zenohd")?;
            report("ok", "camera", &format!("for large frames, {}", zenoh.advice_on_losses()))
        }
        Ok(other) => {
            report("note", "middleware", &format!("{other}, which the node leaves as it is, and is not tested on"))
        }
        Err(problem) => report("note", "middleware", &problem),
    }
}

/// `room` is what the node gives the middleware, unless the user has set that.
fn tuning(middleware: Middleware, room: &str) -> Finding {
    let Some(setting) = middleware.users_setting() else { return Ok(format!("the node gives {middleware} {room}")) };
    match setting.split_once('=') {
        Some((name, file)) if fast_dds::PROFILE_VARIABLES.contains(&name) && !Path::new(file).is_file() => {
            Err(format!("{setting} names no file, so large messages will be lost: correct it, or unset it"))
        }
        _ => Err(format!("the node leaves {middleware} as {setting} has it: check that against docs/large-images.md")),
    }
}

fn shared_memory() -> Finding {
    let free = segments::free_bytes();
    if fast_dds::segment_bytes(free) < fast_dds::SUFFICIENT_SEGMENT {
        return Err(fast_dds::shortage());
    }
    Ok(format!("/dev/shm has {} MiB free", free >> 20))
}
