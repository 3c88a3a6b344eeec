//! The functions of benches/peers. They take addresses, which every caller here has sized for its workload.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::sys::CUstream;
use cudarc::driver::{CudaSlice, CudaStream};
use image_to_tensor::{ColorOrder, Dtype};
use libloading::Library;

use super::address;
use crate::workload::Workload;

/// For us, and for each peer that can use them.
pub const THREADS: u32 = 4;

/// `Work` in peers.hpp.
#[repr(C)]
pub struct Work {
    source: [i32; 5],
    tensor: [i32; 7],
    region: [f32; 4],
    gain_and_bias: [[f32; 3]; 2],
}

impl Work {
    pub fn new(workload: &Workload, entries: usize) -> Result<Self> {
        let (format, options, [width, height], content) =
            (workload.format, workload.recipe.options(), workload.size, workload.content());
        let known = ["bgr8", "yuyv", "nv12", "bayer_rggb8"];
        let encoding = known.iter().position(|name| *name == format.encoding().name()).context("no such peer")?;
        let source = [encoding, format.width() as usize, format.height() as usize, format.packed_bytes(), entries];
        let (to_rgb, is_antialiased) = (options.color_order == ColorOrder::Rgb, workload.is_antialiased());
        let tensor =
            [width, height, content[0], content[1], options.dtype.size(), to_rgb.into(), is_antialiased.into()];
        Ok(Self {
            source: source.map(|number| number as i32),
            tensor: tensor.map(|number| number as i32),
            region: workload.region().map(|number| number as f32),
            gain_and_bias: workload.gain_and_bias(),
        })
    }
}

/// A function that turns frames on the GPU into a tensor there.
#[derive(Clone, Copy)]
pub enum Kernel {
    Plain,
    Npp,
}

/// A peer's memory on the device, for one workload.
pub struct Buffers {
    pub frames: u64,
    /// Its padding is there already.
    pub tensor: u64,
    scratch: u64,
    _memory: [CudaSlice<u8>; 3],
}

pub struct Peers {
    library: Library,
    pub stream: Arc<CudaStream>,
}

/// Calls a function of peers.hpp, with these arguments and then the stream.
macro_rules! call {
    ($peers:expr, $name:expr, $($value:expr => $kind:ty),+) => {{
        // SAFETY: the types are those of peers.hpp.
        let function = unsafe { $peers.library.get::<extern "C" fn($($kind),+, CUstream) -> i32>($name) }?;
        let status = function($($value),+, $peers.stream.cu_stream());
        ensure!(status == 0, "{} failed with {status}", $name);
        Ok(())
    }};
}

impl Peers {
    pub fn new(library: &Path, stream: Arc<CudaStream>) -> Result<Self> {
        // SAFETY: the library's initialisers only register its kernels.
        Ok(Self { library: unsafe { Library::new(library.as_os_str()) }?, stream })
    }

    pub fn buffers(&self, workload: &Workload, entries: usize) -> Result<Buffers> {
        let (format, [width, height]) = (workload.format, workload.size);
        let elements = entries * 3 * width * height;
        let padding = match workload.recipe.options().dtype {
            Dtype::Float32 => 114_f32.to_le_bytes().repeat(elements),
            Dtype::Float16 => half::f16::from_f32(114.0).to_le_bytes().repeat(elements),
            _ => vec![114; elements],
        };
        let memory = [
            self.stream.alloc_zeros(format.packed_bytes() * workload.batch)?,
            self.stream.clone_htod(&padding)?,
            self.stream.alloc_zeros((format.width() * format.height()) as usize * 3 + width * height * 18)?,
        ];
        let [frames, tensor, scratch] = memory.each_ref().map(address);
        Ok(Buffers { frames, tensor, scratch, _memory: memory })
    }

    /// Keeps the stream busy for about this long.
    pub fn hold(&self, microseconds: i64) -> Result<()> {
        call!(self, "hold", microseconds * 2000 => i64)
    }

    pub fn stage(&self, frames: &[u8], pinned: &mut [u8], device: u64) -> Result<()> {
        let pinned = pinned[..frames.len()].as_mut_ptr();
        call!(self, "stage", frames.as_ptr() => *const u8, frames.len() => usize, THREADS => u32, pinned => *mut u8, device => u64)
    }

    /// With one call of the driver, which stages ordinary memory itself.
    pub fn upload(&self, frames: &[u8], device: u64) -> Result<()> {
        call!(self, "upload", frames.as_ptr() => *const u8, frames.len() => usize, device => u64)
    }

    pub fn upload_what_is_read(&self, work: &Work, frames: &[u8], device: u64) -> Result<()> {
        call!(self, "upload_what_is_read", work => &Work, frames.as_ptr() => *const u8, device => u64)
    }

    pub fn download_content(&self, work: &Work, tensor: u64, pinned: &mut [u8]) -> Result<()> {
        call!(self, "download_content", work => &Work, tensor => u64, pinned.as_mut_ptr() => *mut u8)
    }

    pub fn convert(&self, kernel: Kernel, work: &Work, frames: u64, to: &Buffers) -> Result<()> {
        let name = match kernel {
            Kernel::Plain => "plain_kernel",
            Kernel::Npp => "npp",
        };
        call!(self, name, work => &Work, frames => u64, to.tensor => u64, to.scratch => u64)
    }

    pub fn cut_tiles(&self, work: &Work, step: i32, buffers: &Buffers) -> Result<()> {
        call!(self, "cut_tiles", work => &Work, step => i32, buffers.frames => u64, buffers.tensor => u64)
    }

    pub fn npp_remap(&self, work: &Work, frame: u64, map: u64, rectified: u64) -> Result<()> {
        call!(self, "npp_remap", work => &Work, frame => u64, map => u64, rectified => u64)
    }

    pub fn nvjpeg(&self, work: &Work, file: &[u8], frame: u64) -> Result<()> {
        call!(self, "nvjpeg", work => &Work, file.as_ptr() => *const u8, file.len() => usize, frame => u64)
    }
}
