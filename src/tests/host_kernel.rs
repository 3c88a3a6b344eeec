//! Runs the kernel source on the host, with the CUDA back end's own staging, tables and launches.

use std::ffi::{CString, c_char};
use std::process::Command;

use half::f16;
use libloading::Library;

use super::generate::{Shot, cases, for_all, large_cases};
use super::{LARGE_LAUNCH, convert, reference};
use crate::backend::Lines;
use crate::backend::cuda::job::Job;
use crate::backend::cuda::kernel::Kernel;
use crate::backend::cuda::program::{Addresses, FrameAddresses, Program};
use crate::backend::cuda::staging::Staging;
use crate::*;

type Launch =
    extern "C" fn(*const c_char, &Job, usize, &[u32; 3], extern "C" fn(f32) -> u16, extern "C" fn(u16) -> f32) -> bool;

extern "C" fn to_half(value: f32) -> u16 {
    f16::from_f32(value).to_bits()
}

extern "C" fn from_half(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

fn compile() -> Library {
    let kernels: String = Kernel::all().map(|kernel| format!("KERNEL({}) ", kernel.arguments().join(", "))).collect();
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("kernels.so");
    let status = Command::new("c++")
        .args(["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"])
        .args(["-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"])
        .args([&format!("-DKERNELS={kernels}"), concat!(env!("CARGO_MANIFEST_DIR"), "/test/host_kernel.cpp"), "-o"])
        .arg(&library)
        .status();
    assert!(status.unwrap().success());
    // SAFETY: the library was just built from our source, and has no initialisers.
    unsafe { Library::new(library.as_os_str()) }.unwrap()
}

fn aligned(bytes: usize) -> Aligned {
    let mut buffer = Aligned::allocate(bytes).unwrap();
    buffer.fill(0xa5);
    buffer
}

/// Converts two copies of the frame, staged as for an upload or whole as on the device.
fn run(launch: Launch, plan: &Plan, shot: &Shot, is_staged: bool) -> Aligned {
    let staging = is_staged.then(|| Staging::new(plan.reading_pass()));
    let (frame_stride, pitch) =
        staging.as_ref().map_or((shot.data.len(), shot.step as usize), |it| (it.bytes(), it.pitch));
    let mut frames = aligned(frame_stride * 2);
    for frame in frames.chunks_mut(frame_stride) {
        let Some(staging) = &staging else {
            frame.copy_from_slice(&shot.data);
            continue;
        };
        staging.gather((0..).map(|position| (Lines::of(&shot.frame()), position)), frame);
    }
    let program = Program::new(plan, staging.as_ref());
    let (mut between, mut tensor) = (aligned(plan.bytes_between_passes() * 2), aligned(plan.last.target.bytes() * 2));
    let mut tables = aligned(size_of_val(program.tables.as_slice()));
    tables.copy_from_slice(bytemuck::cast_slice(&program.tables));
    let [tables, frames, between_passes, out] =
        [&mut tables, &mut frames, &mut between, &mut tensor].map(|it| it.as_mut_ptr() as u64);
    let frames = match is_staged {
        true => FrameAddresses::packed(frames, frame_stride, pitch),
        false => {
            // SAFETY: the host stands in for the device here.
            let [first, second] =
                [0, frame_stride as u64].map(|offset| Lines::of(&unsafe { shot.frame_at(frames + offset) }));
            FrameAddresses::on_device(&first, Some(&second))
        }
    };
    let addresses = Addresses { tables, frames, between_passes, tensor: out, entries: 2 };
    let kernels =
        |is_padded| program.launches(&addresses, plan.rows_to_write(is_padded), LARGE_LAUNCH).map(|it| it.kernel);
    assert!(kernels(true).eq(kernels(false)), "a reused buffer needs another kernel");
    for it in program.launches(&addresses, plan.rows_to_write(false), LARGE_LAUNCH) {
        let name = CString::new(it.kernel.arguments().join(" ")).unwrap();
        assert!(launch(name.as_ptr(), &it.job, size_of::<Job>(), &it.grid.into(), to_half, from_half), "{name:?}");
    }
    tensor
}

#[test]
fn kernel_source_equals_the_reference_on_the_host() {
    let library = compile();
    // SAFETY: this is the function's type in host_kernel.cpp.
    let launch = *unsafe { library.get::<Launch>("launch") }.unwrap();
    let check = |(shot, options): (Shot, RecipeOptions)| {
        let recipe = Recipe::new(options).unwrap();
        let plan = Plan::new(&recipe, shot.frame().format()).unwrap();
        let cpu = convert(&recipe, shot.frame());
        reference::check(&shot, recipe.options(), &cpu);
        for is_staged in [true, false] {
            assert!(*run(launch, &plan, &shot, is_staged) == cpu.data().repeat(2), "{shot:?}, staged: {is_staged}");
        }
    };
    for_all(1500, cases(), check);
    large_cases().for_each(check);
}
