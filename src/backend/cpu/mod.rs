//! The CPU back end: decodes, filters and stores row by row, touching only the pixels that have taps.

mod bands;
mod bilinear;
mod convolve;
mod decode;
mod float;
mod halve;
mod interleave;
pub mod masks;
mod packed_bilinear;
mod remap;
mod row;
mod row_cache;
mod stack;
mod store;
mod transpose;
mod vectors;

use std::collections::VecDeque;
use std::sync::Arc;

use fearless_simd::Level;

use self::bands::{PreparedPass, Threads};
use self::bilinear::Bilinear;
use self::convolve::{BLOCK, RowBlocks, SourceRows};
use self::decode::{ByteDecoder, Columns, DecodeMemory};
use self::float::{Float, FloatRemap, NearestRemap};
use self::halve::{HalvePacked, HalvePlanes};
use self::packed_bilinear::PackedBilinear;
use self::remap::Remap;
use self::row::{Planes, Row, RowBuffer};
use self::row_cache::RowCache;
use self::store::Store;
use super::{Lines, Task, WeakCache};
use crate::base::memory::{Aligned, Buffer};
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::plan::{Elements, Filter, Pass, Plan};

/// Enough for the passes of a few recipes.
const RECENT_STORES: usize = 16;

pub(crate) struct Cpu {
    threads: Threads,
    /// One for each pass of a plan. Where the last filter does the work of two, the pass before it has none.
    prepared: WeakCache<Plan, Vec<PreparedPass>>,
    /// The plans of new boxes and sizes share these. The newest is first.
    stores: VecDeque<Arc<Store>>,
    /// A pass reads the first and writes the second, and then they change places.
    between_passes: [ImageBuffer; 2],
    /// An entry of an interleaved stack, while it is still planes.
    stacked_planes: ImageBuffer,
    padding: Vec<u8>,
}

/// A thread's rows, reused from frame to frame.
#[derive(Default)]
struct Scratch {
    decoding: DecodeMemory,
    /// A decoded row as planes of bytes, and of wider numbers.
    decoded: Planes,
    widened: Planes,
    /// The rows that have been filtered along their length.
    filtered: RowCache,
    result: Planes,
    /// The result of the filters that make a word for each pixel.
    words: RowBuffer,
    source_rows: SourceRows,
    blocks: RowBlocks,
    /// Pillow's sums down the columns, for each channel of eight pixels.
    totals: Vec<[[i32; BLOCK]; 3]>,
    last_rows: [Vec<u8>; 2],
    /// For each rectified pixel: its upper two raw pixels, its lower two, and its point of the map.
    remap: [Vec<u64>; 3],
    /// That of the pass before, where its rows are made as they are needed.
    earlier: Option<Box<Self>>,
}

impl Scratch {
    fn begin_pass(&mut self, rows_held: usize) {
        self.decoding.forget_frame();
        self.filtered.reset(rows_held);
        self.blocks.reset(rows_held);
        self.earlier.iter_mut().for_each(|earlier| earlier.begin_pass(1));
    }

    fn for_earlier_pass() -> Box<Self> {
        let mut scratch = Box::<Self>::default();
        scratch.begin_pass(1);
        scratch
    }
}

trait RowFilter: Send + Sync {
    /// How many neighbouring rows it keeps in [`Scratch::filtered`] or [`Scratch::blocks`].
    fn rows_held(&self) -> usize {
        1
    }

    /// The pixels for one output of `pass.rows`: one for each output of `pass.columns`.
    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a>;

    /// Asks for some of a later row's pixels, so that the memory is not idle while this row is stored.
    fn prefetch(&self, _pass: &Pass, _lines: Lines, _output: usize) {}
}

fn filter_for(pass: &Pass) -> Box<dyn RowFilter> {
    match &pass.filter {
        Filter::Copy => Box::new(ByteDecoder::new(pass, &Columns::of_outputs(&pass.columns))),
        Filter::Bilinear => match (halve::suits(pass), PackedBilinear::suits(pass)) {
            (true, true) => Box::new(HalvePacked::new(pass)),
            (true, false) => Box::new(HalvePlanes::new(pass)),
            (false, true) => Box::new(PackedBilinear::new(pass)),
            (false, false) => Box::new(Bilinear::new(pass)),
        },
        Filter::Convolve => convolve::filter_for(pass),
        Filter::Float { .. } => Box::new(Float::new(pass)),
        Filter::Remap(remapping) if remapping.map.is_nearest => Box::new(NearestRemap::new(pass, remapping)),
        Filter::Remap(remapping) if pass.source.is_deep() => Box::new(FloatRemap::new(pass, remapping)),
        Filter::Remap(remapping) => Box::new(Remap::new(pass, remapping)),
    }
}

fn filter_for_both(passes: [&Pass; 2]) -> Option<Box<dyn RowFilter>> {
    match Float::for_both(passes) {
        Some(filter) => Some(Box::new(filter)),
        None => convolve::filter_for_both(passes),
    }
}

fn prepare(pass: &Pass, stores: &mut VecDeque<Arc<Store>>, level: Level) -> PreparedPass {
    PreparedPass { filter: filter_for(pass), store: store_for(stores, level, &pass.target.elements) }
}

fn prepare_all(passes: &[Pass], stores: &mut VecDeque<Arc<Store>>, level: Level) -> Vec<PreparedPass> {
    if let [earlier @ .., first, second] = passes
        && let Some(filter) = filter_for_both([first, second])
    {
        let mut prepared: Vec<_> = earlier.iter().map(|pass| prepare(pass, stores, level)).collect();
        prepared.push(PreparedPass { filter, store: store_for(stores, level, &second.target.elements) });
        return prepared;
    }
    passes.iter().map(|pass| prepare(pass, stores, level)).collect()
}

fn store_for(recent: &mut VecDeque<Arc<Store>>, level: Level, elements: &Elements) -> Arc<Store> {
    if let Some(store) = recent.iter().find(|store| store.is_for(elements)) {
        return store.clone();
    }
    recent.truncate(RECENT_STORES - 1);
    recent.push_front(Arc::new(Store::new(level, elements)));
    recent[0].clone()
}

impl Cpu {
    pub fn new(threads: usize, level: Level) -> Self {
        Self {
            threads: Threads::new(threads, level),
            prepared: WeakCache::default(),
            stores: VecDeque::new(),
            between_passes: Default::default(),
            stacked_planes: ImageBuffer::default(),
            padding: Vec::new(),
        }
    }

    pub fn workers(&self) -> &Workers {
        &self.threads.workers
    }

    pub fn describe(&self) -> String {
        let level = format!("{:?}", self.threads.level);
        let instructions = level.split('(').next().unwrap_or_default().to_uppercase();
        match self.workers().threads() {
            1 => format!("cpu ({instructions}, 1 thread)"),
            threads => format!("cpu ({instructions}, {threads} threads)"),
        }
    }

    /// A stack's tasks are those of one camera after another.
    pub fn run(&mut self, tasks: &[Task], tensor: &mut [u8]) -> Result<()> {
        self.prepared.prune();
        if tasks[0].interleaving().is_some() {
            return self.run_interleaved(tasks, tensor);
        }
        tasks.iter().try_for_each(|task| self.write(task, &mut tensor[task.bytes()]))
    }

    /// Makes each entry as planes, and then puts its channels side by side.
    fn run_interleaved(&mut self, tasks: &[Task], tensor: &mut [u8]) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.stacked_planes);
        let (target, entries) = (tasks[0].plan.target(), tensor.chunks_exact_mut(tasks[0].bytes().len()));
        let count = entries.len();
        for (index, entry) in entries.enumerate() {
            let planes = buffer.reserve(entry.len())?;
            let mut start = 0;
            for task in tasks[index..].iter().step_by(count) {
                let end = start + task.plan.target().bytes();
                self.write(task, &mut planes[start..end])?;
                start = end;
            }
            stack::interleave(self.threads.level, planes, target.plane_bytes(), target.elements.dtype(), entry);
        }
        self.stacked_planes = buffer;
        Ok(())
    }

    fn write(&mut self, task: &Task, entry: &mut [u8]) -> Result<()> {
        if let Some(window) = task.window {
            return self.write_box(&window.pass(&task.plan.passes[0]), task.lines, entry);
        }
        if !task.is_padded {
            store::pad(task.plan.target(), &mut self.padding, entry);
        }
        if task.plan.target().rows.is_empty() { Ok(()) } else { self.write_content(task, entry) }
    }

    fn write_box(&mut self, pass: &Pass, lines: Lines, entry: &mut [u8]) -> Result<()> {
        store::pad(&pass.target, &mut self.padding, entry);
        self.threads.run(pass, &prepare(pass, &mut self.stores, self.threads.level), lines, entry)
    }

    fn write_content(&mut self, task: &Task, entry: &mut [u8]) -> Result<()> {
        let passes = &task.plan.passes;
        let prepare = || Ok(prepare_all(passes, &mut self.stores, self.threads.level));
        let prepared = self.prepared.get_or_make(task.plan, prepare)?;
        for (index, prepared_pass) in prepared.iter().enumerate() {
            let [read, written] = &mut self.between_passes;
            let lines = match passes[..index].last() {
                Some(Pass { target, .. }) => Lines::packed(read.reserve(target.bytes())?, target.row_bytes()),
                None => task.lines,
            };
            if index + 1 == prepared.len() {
                self.threads.run(&passes[passes.len() - 1], prepared_pass, lines, entry)?;
            } else {
                let pass = &passes[index];
                self.threads.run(pass, prepared_pass, lines, written.reserve(pass.target.bytes())?)?;
                self.between_passes.swap(0, 1);
            }
        }
        Ok(())
    }
}

/// Memory that only ever grows.
#[derive(Default)]
struct ImageBuffer(Option<Aligned>);

impl ImageBuffer {
    /// Its first bytes. They keep their values unless it has to grow.
    fn reserve(&mut self, bytes: usize) -> Result<&mut [u8]> {
        let buffer = match self.0.take().filter(|buffer| buffer.len() >= bytes) {
            Some(buffer) => buffer,
            None => Aligned::allocate(bytes).map_err(|cause| Error::allocation(bytes, cause))?,
        };
        Ok(&mut self.0.insert(buffer)[..bytes])
    }
}
