//! The peers that turn frames on the GPU into a tensor on the GPU.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use cudarc::driver::sys::CUstream;
use cudarc::driver::{CudaSlice, CudaStream, DevicePtr};
use image_to_tensor::{ColorOrder, Dtype};
use kornia_imgproc::preprocess::{Preprocessor, SourceFormat};
use libloading::Library;

use crate::workload::Workload;

/// Queues one batch's work, and returns the address of its tensor. Tensors take turns, as the frames do.
pub type Peer<'a> = Box<dyn FnMut(&Frames, usize) -> Result<u64> + 'a>;

/// A batch on the GPU.
pub struct Frames {
    pub whole: CudaSlice<u8>,
    /// The same memory, frame by frame. These are never freed: `whole` is.
    each: Vec<std::mem::ManuallyDrop<CudaSlice<u8>>>,
}

pub fn address<T>(slice: &CudaSlice<T>) -> u64 {
    slice.device_ptr(slice.stream()).0
}

impl Frames {
    pub fn new(stream: &Arc<CudaStream>, workload: &Workload, turn: usize) -> Result<Self> {
        let (whole, bytes) = (stream.clone_htod(workload.bytes(turn))?, workload.format.packed_bytes());
        // SAFETY: each frame lies within `whole`, which lives as long.
        let frame = |n| unsafe { stream.upgrade_device_ptr(address(&whole) + (n * bytes) as u64, bytes) };
        Ok(Self { each: (0..workload.batch).map(frame).map(std::mem::ManuallyDrop::new).collect(), whole })
    }
}

/// `Work` in peers.cu.
#[repr(C)]
struct Work {
    source: [i32; 5],
    tensor: [i32; 7],
    region: [f32; 4],
    gain_and_bias: [[f32; 3]; 2],
}

pub struct Peers {
    library: Library,
    stream: Arc<CudaStream>,
}

impl Peers {
    pub fn new(library: &Path, stream: Arc<CudaStream>) -> Result<Self> {
        // SAFETY: the library is peers.cu, whose initialisers only register its kernels.
        Ok(Self { library: unsafe { Library::new(library.as_os_str()) }?, stream })
    }

    /// Keeps the stream busy for about this long.
    pub fn hold(&self, microseconds: i64) -> Result<()> {
        // SAFETY: this is the function's type in peers.cu.
        unsafe { self.library.get::<extern "C" fn(CUstream, i64)>("hold") }?(
            self.stream.cu_stream(),
            microseconds * 2000,
        );
        Ok(())
    }

    /// Each peer that supports the workload.
    pub fn for_workload<'a>(&'a self, workload: &'a Workload) -> Result<Vec<(&'static str, Peer<'a>)>> {
        let mut peers =
            vec![("one thread per pixel", self.compiled("naive", workload)?), ("NPP", self.compiled("npp", workload)?)];
        let dtype = workload.recipe.options().dtype;
        let format = SourceFormat::from_name(workload.format.encoding().name());
        if let Some(format) = format.filter(|_| dtype != Dtype::Uint8 && !workload.is_antialiased()) {
            peers.push(("kornia", self.kornia(format, workload)?));
        }
        Ok(peers)
    }

    fn compiled<'a>(&'a self, name: &'static str, workload: &Workload) -> Result<Peer<'a>> {
        let (format, options, [width, height], content) =
            (workload.format, workload.recipe.options(), workload.size, workload.content());
        let encoding =
            ["bgr8", "yuyv", "nv12", "bayer_rggb8"].iter().position(|name| *name == format.encoding().name());
        let source = [
            encoding.context("no such peer")?,
            format.width() as usize,
            format.height() as usize,
            format.packed_bytes(),
            workload.batch,
        ];
        let (to_rgb, is_antialiased) =
            ((options.color_order == ColorOrder::Rgb).into(), workload.is_antialiased().into());
        let work = Work {
            source: source.map(|number| number as i32),
            tensor: [width, height, content[0], content[1], options.dtype.size(), to_rgb, is_antialiased]
                .map(|number| number as i32),
            region: workload.region().map(|number| number as f32),
            gain_and_bias: workload.gain_and_bias(),
        };
        let padding = match options.dtype {
            Dtype::Float16 => half::f16::from_f32(114.0).to_le_bytes().repeat(workload.tensor_bytes() / 2),
            _ => 114_f32.to_le_bytes().repeat(workload.tensor_bytes() / 4),
        };
        let tensors = (0..workload.turns()).map(|_| self.stream.clone_htod(&padding)).collect::<Result<Vec<_>, _>>()?;
        let scratch = self.stream.alloc_zeros::<u8>(source[1] * source[2] * 3 + width * height * 18)?;
        // SAFETY: this is the functions' type in peers.cu.
        let function = unsafe { self.library.get::<extern "C" fn(&Work, u64, u64, u64, CUstream) -> i32>(name) }?;
        Ok(Box::new(move |frames, turn| {
            let tensor = address(&tensors[turn % tensors.len()]);
            let status = function(&work, address(&frames.whole), tensor, address(&scratch), self.stream.cu_stream());
            ensure!(status == 0, "{name} failed with {status}");
            Ok(tensor)
        }))
    }

    fn kornia<'a>(&'a self, format: SourceFormat, workload: &'a Workload) -> Result<Peer<'a>> {
        let preprocessor = Preprocessor::builder().source_format(format).build_cuda(self.stream.clone())?;
        let (width, height) = (workload.format.width() as usize, workload.format.height() as usize);
        let shape = [workload.batch, 3, workload.size[1], workload.size[0]];
        macro_rules! peer {
            ($element:ty, $run:ident) => {{
                let tensors =
                    (0..workload.turns()).map(|_| kornia_tensor::zeros_cuda::<$element, 4>(shape, &self.stream));
                let mut tensors = tensors.collect::<Result<Vec<_>, _>>()?;
                Box::new(move |frames: &Frames, turn: usize| {
                    let tensor = &mut tensors[turn % workload.turns()];
                    preprocessor.$run(
                        &frames.each.iter().map(|frame| &**frame).collect::<Vec<_>>(),
                        width,
                        height,
                        tensor,
                    )?;
                    tensor.as_cudaslice().map(address).context("the tensor is on the GPU")
                })
            }};
        }
        Ok(match workload.recipe.options().dtype {
            Dtype::Float16 => peer!(half::f16, run_raw_batch_f16),
            _ => peer!(f32, run_raw_batch),
        })
    }
}
