//! The CPU back end: decodes, filters and stores row by row, touching only the pixels that have taps.

mod bilinear;
mod convolve;
mod decode;
mod float;
mod gather;
mod halve;
mod packed_bilinear;
mod remap;
mod row_cache;
mod store;

use std::convert::Infallible;
use std::ops::Range;

use fearless_simd::Level;

use self::bilinear::Bilinear;
use self::convolve::{AcrossRows, AlongRows};
use self::decode::Decoder;
use self::float::{Color, Float};
use self::halve::Halve;
use self::packed_bilinear::PackedBilinear;
use self::remap::{FloatRemap, Remap};
use self::row_cache::{RowCache, RowRing};
use self::store::Pixel;
use super::{Derived, Lines, Task};
use crate::base::memory::{Aligned, Buffer};
use crate::base::workers::Workers;
use crate::error::{Error, Result};
use crate::plan::{Filter, Pass, Plan};

pub(crate) struct Cpu {
    executor: Executor,
    /// One for each pass of a plan.
    programs: Derived<Plan, Vec<Program>>,
    /// A pass reads the first and writes the second, and then they change places.
    between_passes: [Option<Aligned>; 2],
}

struct Executor {
    level: Level,
    workers: Workers,
    /// One for each thread.
    scratch: Vec<Scratch>,
    /// An image that is still to be turned.
    turned: Option<Aligned>,
}

/// A thread's rows, reused from frame to frame.
#[derive(Default)]
struct Scratch {
    decoded: RowCache<u32>,
    filtered: RowRing<Color>,
    convolve: convolve::Scratch,
    spare: [Vec<u32>; 2],
    last_rows: [Vec<u8>; 2],
    words: Vec<u32>,
    /// For each rectified pixel: its upper two pixels, its lower two, and their weights.
    squares: [Vec<u64>; 3],
    colors: [Vec<Color>; 2],
}

trait RowFilter: Sync {
    type Pixel: Pixel;

    /// The pixels for one output of `pass.rows`: one for each output of `pass.columns`, and maybe spare ones.
    fn row<'a>(
        &self,
        level: Level,
        pass: &Pass,
        lines: Lines,
        output: usize,
        scratch: &'a mut Scratch,
    ) -> &'a [Self::Pixel];
}

/// A pass's tables, in the form that its filter runs fastest with.
enum Program {
    Copy(Decoder),
    Bilinear(Bilinear),
    PackedBilinear(PackedBilinear),
    Halve(Halve),
    AlongRows(AlongRows),
    AcrossRows(AcrossRows),
    Float(Float),
    Remap(Remap),
    FloatRemap(FloatRemap),
}

impl Program {
    fn new(pass: &Pass) -> Self {
        match &pass.filter {
            Filter::Copy => Self::Copy(Decoder::new(pass, pass.columns.all.iter().map(|tap| tap.index))),
            Filter::Bilinear if Halve::suits(pass) => Self::Halve(Halve::new(pass)),
            Filter::Bilinear if PackedBilinear::suits(pass) => Self::PackedBilinear(PackedBilinear::new(pass)),
            Filter::Bilinear => Self::Bilinear(Bilinear::new(pass)),
            Filter::Convolve if pass.convolves_along_rows() => Self::AlongRows(AlongRows::new(pass)),
            Filter::Convolve => Self::AcrossRows(AcrossRows::new(pass)),
            Filter::Float { .. } => Self::Float(Float::new(pass)),
            Filter::Remap(remapping) if pass.source.is_deep() => Self::FloatRemap(FloatRemap(remapping.clone())),
            Filter::Remap(remapping) => Self::Remap(Remap::new(pass, remapping)),
        }
    }
}

impl RowFilter for Decoder {
    type Pixel = u32;

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines, output: usize, scratch: &'a mut Scratch) -> &'a [u32] {
        self.decode(
            level,
            lines,
            [pass.rows.all[output].index, pass.rows.upcoming(0, output)],
            &mut scratch.words,
            &mut scratch.spare,
        );
        &scratch.words
    }
}

impl Cpu {
    pub fn new(threads: usize, level: Level) -> Self {
        let workers = Workers::new(threads);
        let scratch = (0..workers.threads()).map(|_| Scratch::default()).collect();
        Self {
            executor: Executor { level, workers, scratch, turned: None },
            programs: Derived::new(),
            between_passes: [None, None],
        }
    }

    pub fn workers(&self) -> &Workers {
        &self.executor.workers
    }

    pub fn describe(&self) -> String {
        let level = format!("{:?}", self.executor.level);
        let instructions = level.split('(').next().unwrap_or_default().to_uppercase();
        match self.executor.workers.threads() {
            1 => format!("cpu ({instructions}, 1 thread)"),
            threads => format!("cpu ({instructions}, {threads} threads)"),
        }
    }

    pub fn run(&mut self, tasks: &[Task], tensor: &mut [u8]) -> Result<()> {
        for (task, out) in tasks.iter().zip(tensor.chunks_exact_mut(tasks[0].plan.target().bytes())) {
            let passes = &task.plan.passes;
            let make = || Ok::<_, Infallible>(passes.iter().map(Program::new).collect());
            let Ok(programs) = self.programs.get_or_make(task.plan, make);
            if !task.is_padded {
                store::pad(task.plan.target(), out);
            }
            for (index, (pass, program)) in passes.iter().zip(programs).enumerate() {
                let [read, written] = &mut self.between_passes;
                let lines = match passes[..index].last().zip(read.as_deref()) {
                    Some((Pass { target, .. }, stored)) => Lines::packed(&stored[..target.bytes()], target.row_bytes()),
                    None => task.lines,
                };
                if index + 1 == passes.len() {
                    self.executor.run(pass, program, lines, out)?;
                } else {
                    self.executor.run(pass, program, lines, reserve(written, pass.target.bytes())?)?;
                    self.between_passes.swap(0, 1);
                }
            }
        }
        Ok(())
    }
}

/// Some rows of the content, in each plane.
struct Band<'a> {
    rows: Range<usize>,
    planes: [&'a mut [u8]; 3],
}

impl Band<'_> {
    fn store<P: Pixel>(&mut self, level: Level, pass: &Pass, row: usize, pixels: &[P]) {
        let (target, pixel_bytes) = (&pass.target, pass.target.elements.pixel_bytes());
        let start = (row - self.rows.start) * target.row_bytes() + target.columns.start * pixel_bytes;
        for (plane, rows) in self.planes.iter_mut().enumerate().take(target.elements.planes()) {
            P::store(level, &target.elements, plane, pixels, &mut rows[start..][..target.columns.len() * pixel_bytes]);
        }
    }
}

/// Cuts the content rows of `entry` into at most `count` bands.
fn bands<'a>(pass: &Pass, entry: &'a mut [u8], count: usize) -> impl ExactSizeIterator<Item = Band<'a>> + use<'a> {
    let target = &pass.target;
    let (total, row_bytes) = (target.rows.len(), target.row_bytes());
    let height = total.div_ceil(count).max(1);
    let mut planes = entry.chunks_exact_mut(target.plane_bytes());
    let mut planes = [(); 3].map(|()| {
        let content = planes.next().map(|plane| &mut plane[target.rows.start * row_bytes..]);
        content.unwrap_or_default().chunks_mut(height * row_bytes)
    });
    (0..total).step_by(height).map(move |start| Band {
        rows: start..total.min(start + height),
        planes: planes.each_mut().map(|bands| bands.next().unwrap_or_default()),
    })
}

impl Executor {
    fn run(&mut self, pass: &Pass, program: &Program, lines: Lines, entry: &mut [u8]) -> Result<()> {
        for scratch in &mut self.scratch {
            scratch.decoded.clear();
            scratch.filtered.clear();
            scratch.convolve.clear();
        }
        match program {
            Program::Copy(filter) => self.run_filter(pass, filter, lines, entry),
            Program::Bilinear(filter) => self.run_filter(pass, filter, lines, entry),
            Program::PackedBilinear(filter) => self.run_filter(pass, filter, lines, entry),
            Program::Halve(filter) => self.run_filter(pass, filter, lines, entry),
            Program::AlongRows(filter) => self.run_filter(pass, filter, lines, entry),
            Program::AcrossRows(filter) => self.run_filter(pass, filter, lines, entry),
            Program::Float(filter) => self.run_filter(pass, filter, lines, entry),
            Program::Remap(filter) => self.run_filter(pass, filter, lines, entry),
            Program::FloatRemap(filter) => self.run_filter(pass, filter, lines, entry),
        }
    }

    fn run_filter(&mut self, pass: &Pass, filter: &impl RowFilter, lines: Lines, entry: &mut [u8]) -> Result<()> {
        let level = self.level;
        if pass.transposed {
            return self.run_transposed(pass, filter, lines, entry);
        }
        self.workers.share(bands(pass, entry, self.scratch.len()).zip(&mut self.scratch), |(mut band, scratch)| {
            for row in band.rows.clone() {
                band.store(level, pass, row, filter.row(level, pass, lines, row, scratch));
            }
        });
        Ok(())
    }

    /// The filter's rows are the target's columns, so the image is turned in between.
    fn run_transposed<F: RowFilter>(&mut self, pass: &Pass, filter: &F, lines: Lines, entry: &mut [u8]) -> Result<()> {
        let (level, width, height) = (self.level, pass.rows.outputs(), pass.columns.outputs());
        let columns: &mut [F::Pixel] =
            bytemuck::cast_slice_mut(reserve(&mut self.turned, width * height * size_of::<F::Pixel>())?);
        let share = width.div_ceil(self.scratch.len());
        self.workers.share(
            columns.chunks_mut(share * height).enumerate().zip(&mut self.scratch),
            |((part, columns), scratch)| {
                for (x, column) in (part * share..).zip(columns.chunks_mut(height)) {
                    column.copy_from_slice(&filter.row(level, pass, lines, x, scratch)[..height]);
                }
            },
        );
        self.workers.share(bands(pass, entry, self.scratch.len()), |mut band| {
            let mut pixels = Vec::with_capacity(width);
            for y in band.rows.clone() {
                pixels.clear();
                pixels.extend(columns[y..].iter().step_by(height));
                band.store::<F::Pixel>(level, pass, y, &pixels);
            }
        });
        Ok(())
    }
}

/// The start of a buffer that only ever grows.
fn reserve(buffer: &mut Option<Aligned>, bytes: usize) -> Result<&mut [u8]> {
    let kept = buffer.take().filter(|buffer| buffer.len() >= bytes);
    let kept = kept.map_or_else(|| Aligned::allocate(bytes), Ok).map_err(|cause| Error::Allocation { bytes, cause })?;
    Ok(&mut buffer.insert(kept)[..bytes])
}
