//! Stages JPEGs whose coefficients are on the GPU, with the kernels of `kernels/jpeg/pixels.cu`. Only the blocks, rows and
//! columns that a resize reads become pixels.

use bytemuck::{Pod, Zeroable};
use cudarc::driver::{CudaFunction, DeviceRepr, LaunchConfig, PushKernelArg};

use crate::backend::Task;
use crate::backend::cuda::device::load_functions;
use crate::backend::cuda::job::{ROWS_PER_BLOCK, WARP};
use crate::backend::cuda::memory::DeviceBuffer;
use crate::backend::cuda::pinned::PinnedBuffers;
use crate::backend::cuda::staging::Staging;
use crate::error::Result;
use crate::frame::Location;

/// The kernels' file explains its fields.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct PixelsJob {
    files: u64,
    positions: u64,
    planes: u64,
    staged: u64,
    plane_bytes: u64,
    staged_bytes: u64,
    plane_pitch: u32,
    staged_pitch: u32,
    first_column: u32,
    end_column: u32,
}

// SAFETY: it is `repr(C)` plain data, laid out as the kernels' parameter.
unsafe impl DeviceRepr for PixelsJob {}

/// The work for some JPEGs of one size, as plain data.
pub(crate) struct PixelsWork {
    /// To be uploaded: the files' addresses, and then the rows' positions.
    pub list: Vec<u8>,
    pub planes_bytes: usize,
    /// The threads of each of the two kernels, along the three axes.
    pub threads: [[u32; 3]; 2],
    /// It has offsets in place of addresses.
    job: PixelsJob,
}

impl PixelsWork {
    pub fn new(staging: &Staging, frames: &[Task]) -> Self {
        let address = |task: &Task| if let Location::Jpeg(address) = task.lines.first.location { address } else { 0 };
        let mut list: Vec<u8> = frames.iter().flat_map(|task| address(task).to_ne_bytes()).collect();
        let positions = list.len() as u64;
        list.extend(bytemuck::cast_slice(&staging.positions));
        list.extend((staging.lines.len() as u32).to_ne_bytes());

        // A staging that is not empty has a position for each row, and ends at the last column that is read.
        let (rows, end_column) = (staging.positions.len() as u32, staging.end_column);
        let (blocks_across, blocks_down) = (end_column.div_ceil(8), rows.div_ceil(8));
        let plane_bytes = u64::from(blocks_across * blocks_down) * 64;
        let job = PixelsJob {
            positions,
            plane_bytes,
            staged_bytes: staging.bytes() as u64,
            plane_pitch: blocks_across * 8,
            staged_pitch: staging.pitch as u32,
            first_column: staging.first_column,
            end_column,
            ..PixelsJob::zeroed()
        };
        let (files, groups) = (frames.len() as u32, (end_column - staging.first_column).div_ceil(4));
        let threads = [[blocks_across, blocks_down, 3 * files], [groups, rows, files]];
        Self { list, planes_bytes: 3 * frames.len() * plane_bytes as usize, threads, job }
    }

    /// The job for buffers at these addresses.
    pub fn job(&self, list: u64, planes: u64, staged: u64) -> PixelsJob {
        PixelsJob { files: list, positions: list + self.job.positions, planes, staged, ..self.job }
    }
}

#[derive(Default)]
pub(in crate::backend::cuda) struct JpegStager {
    /// They are loaded for the first file.
    kernels: Option<[CudaFunction; 2]>,
    list: DeviceBuffer,
    planes: DeviceBuffer,
}

impl JpegStager {
    /// Queues the kernels that write what `staging` takes from each frame.
    ///
    /// # Safety
    /// - `staged` must have room for that, and stay until the stream has done the work.
    /// - The frames must be JPEGs that this engine's decoder keeps.
    pub unsafe fn stage(
        &mut self,
        pinned: &mut PinnedBuffers,
        staging: &Staging,
        frames: &[Task],
        staged: u64,
    ) -> Result<()> {
        let (work, stream) = (PixelsWork::new(staging, frames), pinned.stream.clone());
        let kernels = match &mut self.kernels {
            Some(kernels) => kernels,
            none => none.insert(load_functions(stream.context(), "jpeg/pixels.cu", ["jpeg_transform", "jpeg_stage"])?),
        };
        pinned.upload(&work.list, &mut self.list, 0)?;
        let job = work.job(self.list.address(), self.planes.grow_to(&stream, work.planes_bytes)?, staged);
        for (kernel, [x, y, z]) in kernels.iter().zip(work.threads) {
            let grid_dim = (x.div_ceil(WARP), y.div_ceil(ROWS_PER_BLOCK), z);
            let config = LaunchConfig { grid_dim, block_dim: (WARP, ROWS_PER_BLOCK, 1), shared_mem_bytes: 0 };
            // SAFETY: the job is the kernel's one parameter. Our buffers were just sized for it, and are freed in the
            // stream's order. The caller keeps the others.
            unsafe { stream.launch_builder(kernel).arg(&job).launch(config) }?;
        }
        Ok(())
    }
}
