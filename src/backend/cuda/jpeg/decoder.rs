//! Runs the kernels that decode scans, on streams of its own.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use cudarc::driver::{CudaFunction, CudaStream, LaunchConfig, PinnedHostSlice, PushKernelArg, result};

use super::file::Header;
use super::scans::{Candidate, Launch, Scans, decode_in_groups};
use crate::backend::cuda::context::{ContextGuard, SharedStream, in_context};
use crate::backend::cuda::device::load_functions;
use crate::backend::cuda::fence::Fence;
use crate::backend::cuda::memory::{DeviceBuffer, with_headroom};
use crate::backend::cuda::pool::{Pool, PooledMemory};
use crate::base::sync::lock;
use crate::base::workers::Workers;
use crate::error::Result;
use crate::frame::jpeg::Baseline;
use crate::frame::{Location, Plane};

/// A rig's worth.
const MOST_HEADERS: usize = 16;
const BLOCK_THREADS: u32 = 128;
/// A batch is mostly decoded within this time, and waking from a sleep would add a fifth of it.
const POLLING: Duration = Duration::from_millis(1);

/// Decodes for one engine, on any number of threads.
pub(crate) struct JpegDecoder {
    /// The engine's.
    stream: SharedStream,
    /// The latest first.
    headers: Mutex<Vec<Arc<Header>>>,
    /// It is loaded for the first file.
    loaded: Mutex<Option<Arc<ContextGuard<Loaded>>>>,
    /// As many as have been at work at once.
    idle: Mutex<Vec<ContextGuard<Workspace>>>,
}

struct Loaded {
    /// One for each `Stage`.
    kernels: [CudaFunction; 4],
    pool: Arc<Pool>,
}

/// What one thread decodes with.
struct Workspace {
    stream: Arc<CudaStream>,
    finished: Fence,
    /// Unlike the buffers for raw frames, it is cached, since it is written in short runs and read too.
    host: Option<PinnedHostSlice<u8>>,
    scratch: DeviceBuffer,
}

/// A whole file's coefficients. The plane is valid for as long as the memory is kept.
pub(crate) struct DeviceJpeg {
    pub plane: Plane<'static>,
    pub memory: Arc<PooledMemory>,
}

impl JpegDecoder {
    pub fn new(stream: SharedStream) -> Self {
        Self { stream, headers: Mutex::default(), loaded: Mutex::default(), idle: Mutex::default() }
    }

    /// Nothing for a kind of file that only the CPU decodes.
    pub fn candidate<'a>(&self, data: &'a [u8]) -> Option<Candidate<'a>> {
        if let Some(known) = lock(&self.headers).iter().find(|header| data.starts_with(&header.baseline.header)) {
            return Candidate::new(known.clone(), data);
        }
        let header = Arc::new(Header::new(Baseline::read(data)?));
        let mut headers = lock(&self.headers);
        headers.insert(0, header.clone());
        headers.truncate(MOST_HEADERS);
        Candidate::new(header, data)
    }

    /// Each file's coefficients, which are complete on return. There are none for a file that has not proved whole.
    pub fn decode(&self, files: &[Candidate], workers: &Workers) -> Result<Vec<Option<DeviceJpeg>>> {
        in_context(&self.stream, || {
            let loaded = self.load()?;
            let idle = lock(&self.idle).pop();
            let mut workspace = idle.map_or_else(|| Workspace::new(&self.stream), Ok)?;
            let decoded = decode_in_groups(files, |group| workspace.decode(&loaded, group, workers))?;
            lock(&self.idle).push(workspace);
            Ok(decoded)
        })
    }

    fn load(&self) -> Result<Arc<ContextGuard<Loaded>>> {
        let mut loaded = lock(&self.loaded);
        if let Some(loaded) = &*loaded {
            return Ok(loaded.clone());
        }
        let names = ["jpeg_guess", "jpeg_link", "jpeg_compose", "jpeg_decode"];
        let kernels = load_functions(self.stream.context(), "jpeg/entropy.cu", names)?;
        Ok(loaded.insert(Arc::new(ContextGuard::new(Loaded { kernels, pool: Pool::beside(&self.stream)? }))).clone())
    }
}

impl Workspace {
    fn new(engines: &CudaStream) -> Result<ContextGuard<Self>> {
        let stream = engines.context().new_stream()?;
        let finished = Fence::new(&stream)?;
        Ok(ContextGuard::new(Self { stream, finished, host: None, scratch: DeviceBuffer::default() }))
    }

    fn decode(&mut self, loaded: &Loaded, files: &[Candidate], workers: &Workers) -> Result<Vec<Option<DeviceJpeg>>> {
        let host = pinned(&mut self.host, &self.stream, Scans::most_host_bytes(files))?;
        let scans = Scans::pack(files, host, workers);
        let mut decoded: Vec<_> = files.iter().map(|_| None).collect();
        if scans.count() == 0 {
            return Ok(decoded);
        }
        let memory = Arc::new(loaded.pool.take(scans.kept_bytes)?);
        let scratch = self.scratch.grow_to(&self.stream, scans.scratch_bytes)?;
        scans.describe(host, memory.address, scratch);

        // SAFETY: the three buffers were just sized for the scans, and the wait keeps them, even after an error.
        let queued = unsafe { queue(&self.stream, &loaded.kernels, &scans, host, memory.address, scratch) };
        self.finished.poll_and_wait_for(&self.stream, POLLING)?;
        queued?;
        for (place, offset) in scans.whole_files(files, host) {
            let plane = Plane { location: Location::Jpeg(memory.address + offset), ..Plane::default() };
            decoded[place] = Some(DeviceJpeg { plane, memory: memory.clone() });
        }
        Ok(decoded)
    }
}

/// At least so many bytes. The buffer is replaced if it has fewer.
fn pinned<'a>(buffer: &'a mut Option<PinnedHostSlice<u8>>, stream: &CudaStream, bytes: usize) -> Result<&'a mut [u8]> {
    let memory = match buffer.take().filter(|memory| memory.len() >= bytes) {
        Some(memory) => memory,
        None => {
            // SAFETY: the memory is filled before anything reads it.
            let mut memory = unsafe { stream.context().alloc_pinned_with_flags(with_headroom(bytes), 0) }?;
            memory.as_mut_slice()?.fill(0);
            memory
        }
    };
    Ok(buffer.insert(memory).as_mut_slice()?)
}

/// Queues the uploads, the kernels, and the download of the ends.
///
/// # Safety
/// The scans must have been described in `host` for these two addresses. All three buffers must have the scans' sizes,
/// and stay until the stream has done the work.
unsafe fn queue(
    stream: &CudaStream,
    kernels: &[CudaFunction; 4],
    scans: &Scans,
    host: &mut [u8],
    kept: u64,
    scratch: u64,
) -> Result<()> {
    let ends = kept + scans.ends.start as u64;
    // SAFETY: each range lies within its buffer, and every kernel takes the files and a level.
    unsafe {
        for bytes in &scans.uploads {
            result::memcpy_htod_async(kept + bytes.start as u64, &host[bytes.clone()], stream.cu_stream())?;
        }
        result::memset_d8_async(ends, 0, scans.kept_bytes - scans.ends.start, stream.cu_stream())?;
        result::memset_d8_async(scratch, 0, scans.state_bytes, stream.cu_stream())?;
        for Launch { stage, level, threads } in scans.launches() {
            let grid_dim = (threads.div_ceil(BLOCK_THREADS), scans.count() as u32, 1);
            let config = LaunchConfig { grid_dim, block_dim: (BLOCK_THREADS, 1, 1), shared_mem_bytes: 0 };
            stream.launch_builder(&kernels[stage as usize]).arg(&kept).arg(&level).launch(config)?;
        }
        Ok(result::memcpy_dtoh_async(&mut host[scans.ends.clone()], ends, stream.cu_stream())?)
    }
}
