//! Runs the kernel source on the host, with the CUDA back end's own staging, tables and launches.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::process::Command;
use std::sync::LazyLock;

use half::f16;
use libloading::Library;

use super::generate::{Shot, cases, for_all, large_cases};
use super::regions::rigs;
use super::{LARGE_LAUNCH, convert, engine, reference};
use crate::backend::cuda::groups::{bytes_made_together, frames_of, launch_groups};
use crate::backend::cuda::job::Job;
use crate::backend::cuda::jpeg::pixels::{PixelsJob, PixelsWork};
use crate::backend::cuda::kernel::Kernel;
use crate::backend::cuda::launch::{Argument, for_frames, for_regions};
use crate::backend::cuda::program::{Addresses, FrameAddresses, Program, bytes_between_passes};
use crate::backend::cuda::rectangles::{copy_bytes, rectangles};
use crate::backend::cuda::staging::Staging;
use crate::backend::cuda::tables::{Tables, TapsJob};
use crate::backend::{Task, written_bytes};
use crate::frame::Location;
use crate::tensor::Padding;
use crate::*;

type TapsLaunch = extern "C" fn(&TapsJob, usize, *mut u8) -> bool;
type ConvertLaunch =
    extern "C" fn(*const c_char, &Job, usize, &[u32; 3], extern "C" fn(f32) -> u16, extern "C" fn(u16) -> f32) -> bool;
type JpegScansLaunch = extern "C" fn(u32, *const u8, usize, u32, u32, u32, u64) -> bool;
type JpegPixelsLaunch = extern "C" fn(&PixelsJob, usize, &[[u32; 3]; 2]) -> bool;

pub(super) struct HostLaunch {
    taps: TapsLaunch,
    convert: ConvertLaunch,
    pub jpeg_scans: JpegScansLaunch,
    jpeg_pixels: JpegPixelsLaunch,
}

pub(super) static LAUNCH: LazyLock<HostLaunch> = LazyLock::new(|| {
    let library = Box::leak(Box::new(compile()));
    // SAFETY: these are the functions' types in host_kernel.cpp, and the library stays loaded.
    unsafe {
        HostLaunch {
            taps: *library.get("launch_taps").unwrap(),
            convert: *library.get("launch").unwrap(),
            jpeg_scans: *library.get("launch_jpeg_scans").unwrap(),
            jpeg_pixels: *library.get("launch_jpeg_pixels").unwrap(),
        }
    }
});

extern "C" fn to_half(value: f32) -> u16 {
    f16::from_f32(value).to_bits()
}

extern "C" fn from_half(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

fn compile() -> Library {
    let names: BTreeSet<_> = Kernel::all().map(|kernel| kernel.arguments().join(", ")).collect();
    let kernels: String = names.iter().map(|name| format!("KERNEL({name}) ")).collect();
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("kernels.so");
    let status = Command::new("c++")
        .args(["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"])
        .args(["-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"])
        .args([
            &format!("-DKERNELS={kernels}"),
            concat!(env!("CARGO_MANIFEST_DIR"), "/test/support/host_kernel.cpp"),
            "-o",
        ])
        .arg(&library)
        .status();
    assert!(status.unwrap().success());
    // SAFETY: the library was just built from our source, and has no initialisers.
    unsafe { Library::new(library.as_os_str()) }.unwrap()
}

pub(super) fn aligned(bytes: usize) -> Aligned {
    let mut buffer = Aligned::allocate(bytes).unwrap();
    buffer.fill(0xa5);
    buffer
}

/// The frames of a group as they are uploaded, and where they then lie.
fn upload(group: &[Task], staging: &Staging) -> (Aligned, FrameAddresses) {
    let frames = frames_of(group);
    let lines = frames[0].lines;
    if let Location::Device(_) = lines.first.location {
        return (aligned(0), FrameAddresses::on_device(&lines, frames.get(1).map(|next| &next.lines)));
    }
    if lines.first.location == Location::Pinned {
        let mut room = aligned(frames.len() * copy_bytes(&lines));
        let start = room.as_ptr() as u64;
        let (rectangles, addresses) = rectangles(staging, frames, start);
        for it in &rectangles {
            for offset in (0..it.rows()).map(|row| row * it.step) {
                let row = &it.from[offset..][..it.row_bytes];
                room[(it.to - start) as usize + offset..][..row.len()].copy_from_slice(row);
            }
        }
        return (room, addresses);
    }
    let mut staged = aligned(staging.bytes() * frames.len());
    if lines.first.location == Location::Ordinary {
        for (memory, task) in staged.chunks_mut(staging.bytes().max(1)).zip(frames) {
            staging.gather((0..).map(|position| (task.lines, position)), memory);
        }
    } else if staging.bytes() > 0 {
        let work = PixelsWork::new(staging, frames);
        let (mut list, mut planes) = (aligned(work.list.len()), aligned(work.planes_bytes));
        list.copy_from_slice(&work.list);
        let job = work.job(list.as_ptr() as u64, planes.as_mut_ptr() as u64, staged.as_mut_ptr() as u64);
        assert!((LAUNCH.jpeg_pixels)(&job, size_of::<PixelsJob>(), &work.threads));
    }
    let addresses = FrameAddresses::packed(staged.as_ptr() as u64, staging.bytes(), staging.pitch);
    (staged, addresses)
}

/// Does what the back end does with a group, and returns the number of launches. The host stands in for the device.
fn run_group(group: &[Task], tensor: u64) -> usize {
    let mut tables = Tables::default();
    let program = Program::new(group, &mut tables);
    let (_staged, frames) = upload(group, &program.staging);

    let mut between = aligned(group.iter().map(|task| bytes_between_passes(task.plan)).sum());
    let (bytes, offset) = tables.to_upload();
    let mut loaded = aligned(offset + bytes.len());
    loaded[offset..].copy_from_slice(bytes);
    assert!(program.taps_job.is_none_or(|job| (LAUNCH.taps)(&job, size_of::<TapsJob>(), loaded.as_mut_ptr())));
    let at = Addresses {
        tables: loaded.as_ptr() as u64,
        map: group.iter().find_map(|task| task.plan.map()).map_or(0, |map| map.points.as_ptr() as u64),
        frames,
        between_passes: between.as_mut_ptr() as u64,
        tensor,
        entries: group.len(),
    };
    let run = |kernel: Kernel, job: &Job, grid: (u32, u32, u32)| {
        let name = CString::new(kernel.arguments().join(" ")).unwrap();
        assert!(
            kernel.exists() && (LAUNCH.convert)(name.as_ptr(), job, size_of::<Job>(), &grid.into(), to_half, from_half),
            "{name:?}"
        );
    };
    let (jobs, launches) = if group[0].is_region() {
        for_regions(&program, group, at)
    } else {
        let launches = |is_padded| for_frames(&program, &Task { is_padded, ..group[0] }, at, LARGE_LAUNCH);
        let kernels = |is_padded| launches(is_padded).into_iter().map(|it| it.kernel);
        let is_blank = group[0].plan.letterbox().source_width == 0;
        assert!(is_blank || kernels(true).eq(kernels(false)), "a reused buffer needs another kernel");
        (Vec::new(), launches(false))
    };
    for it in &launches {
        assert_eq!(it.kernel.is_listed, matches!(it.argument, Argument::Listed { .. }));
        match &it.argument {
            Argument::Job(job) => run(it.kernel, job, it.grid),
            Argument::Listed { first } => {
                for job in &jobs[*first..][..it.grid.2 as usize] {
                    run(it.kernel, job, (it.grid.0, it.grid.1, 1));
                }
            }
        }
    }
    launches.len()
}

/// The tensor, and the launches for each group.
pub(super) fn run(batch: &Batch) -> (Aligned, Vec<usize>) {
    let (mut tensor, mut launches) = (aligned(batch.info().bytes()), Vec::new());
    let write = |tasks: &[Task]| {
        let mut on_device = aligned(tensor.len());
        for group in launch_groups(tasks) {
            let made = bytes_made_together(group, tensor.len());
            let offset = group[0].position.start - made.start;
            launches.push(run_group(group, on_device[offset..].as_mut_ptr() as u64));
            for range in written_bytes(group) {
                tensor[range.clone()].copy_from_slice(&on_device[range.start - made.start..range.end - made.start]);
            }
        }
        Ok(())
    };
    batch.write(&mut Padding::default(), write).unwrap();
    (tensor, launches)
}

/// Two copies of a frame, where the kernels can read them in whole words.
fn as_on_device(shot: &Shot) -> (Aligned, [Frame<'static>; 2]) {
    let mut copies = aligned(shot.data.len() * 2);
    copies.copy_from_slice(&shot.data.repeat(2));
    // SAFETY: the host stands in for the device here.
    let frames = [0, shot.data.len()].map(|offset| unsafe { shot.frame_at(copies[offset..].as_ptr() as u64) });
    (copies, frames)
}

#[test]
fn kernel_source_equals_the_reference_on_the_host() {
    let mut planner = engine(Backend::Cpu);
    let mut check = |(shot, options): (Shot, RecipeOptions)| {
        let (recipe, (_copies, on_device)) = (Recipe::new(options).unwrap(), as_on_device(&shot));
        let cpu = convert(&recipe, shot.entry());
        reference::check(&shot, recipe.options(), &cpu);
        for frames in [[shot.frame(); 2], on_device, [shot.frame().pinned(); 2]] {
            let batch = planner.plan(&recipe, frames.map(|frame| shot.with(frame))).unwrap();
            assert!(*run(&batch).0 == cpu.data().repeat(2), "{shot:?}");
        }
        let Some((format, data, step)) = shot.channels_first() else { return };
        for plane in [Plane::new(&data, step), Plane::pinned(&data, step)] {
            let batch = planner.plan(&recipe, [shot.with(Frame::from_planes(format, &[plane]).unwrap())]).unwrap();
            assert!(*run(&batch).0 == *cpu.data(), "{shot:?} with its channels first");
        }
    };
    for_all(1500, cases(), &mut check);
    large_cases().for_each(check);

    let mut cpu = Tensor::new();
    for_all(300, rigs(), |rig| {
        let copies: Vec<_> = rig.cameras.iter().map(|camera| as_on_device(&camera.shot)).collect();
        let on_device = rig.cameras.iter().zip(&copies).map(|(camera, (_, frames))| camera.entry(frames[1]));
        let pinned = rig.cameras.iter().map(|camera| camera.entry(camera.shot.frame().pinned()));
        for entries in [rig.entries().collect(), Vec::from_iter(on_device), pinned.collect()] {
            let expected = planner.plan_batches(&rig.recipe(), rig.entries()).unwrap();
            for (batch, expected) in planner.plan_batches(&rig.recipe(), entries).unwrap().iter().zip(&expected) {
                planner.run(expected, &mut cpu).unwrap();
                assert!(*run(batch).0 == *cpu.data());
            }
        }
    });

    for_all(400, super::stacks::rigs(), |rig| {
        let copies: Vec<_> = rig.layers.iter().map(|layer| as_on_device(&layer.shot)).collect();
        let mut places = vec![rig.entries(rig.frames()), rig.entries(rig.frames().map(Frame::pinned))];
        // Only a real GPU can give the host a frame for its percentiles.
        if rig.recipe().cameras().iter().all(|camera| camera.input_percentiles.is_none()) {
            places.push(rig.entries(copies.iter().map(|(_, frames)| frames[1])));
        }
        for entries in places {
            let batches = planner.plan_batches(&rig.recipe(), entries).unwrap();
            assert!(
                batches
                    .iter()
                    .filter(|batch| batch.info().bytes() > 0)
                    .map(|batch| run(batch).0.to_vec())
                    .eq(rig.expected().into_iter().filter(|bytes| !bytes.is_empty()))
            );
        }
    });
    let shots = [1, 2].map(|seed| Shot::new([9, 7], "mono16", 0, false, seed));
    let recipe = super::recipe("input_percentiles:=[20,80] width:=16 height:=16");
    let batch = planner.plan(&recipe, shots.iter().map(Shot::frame)).unwrap();
    planner.run(&batch, &mut cpu).unwrap();
    assert!(*run(&batch).0 == *cpu.data(), "each frame of a batch has its own range");

    // However many boxes there are, their frame is one group, and each kind of pass is one launch.
    let shot = Shot::new([300, 200], "bayer_rggb8", 0, false, 0);
    let boxes: Vec<_> = (0..50).map(f64::from).map(|n| [n, n, 120.0 + 2.0 * n, 110.0 + n]).collect();
    for (words, launches) in [("", 1), ("rectify:=true", 3), ("interpolation:=pillow_bicubic", 2)] {
        let recipe = super::recipe(&format!("resize_mode:=stretch width:=32 height:=32 {words}"));
        assert_eq!(run(&planner.plan(&recipe, [shot.entry().with_boxes(&boxes)]).unwrap()).1, [launches], "{words}");
    }
}
