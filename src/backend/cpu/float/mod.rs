//! Sums in float32, a plane at a time. The kernels do the same operations in the same order.

mod across_rows;
mod along_row;
mod nearest_remap;
mod remap;

use fearless_simd::{Level, dispatch};

use self::across_rows::{ROWS_AT_ONCE, Round};
use self::along_row::AlongRow;
pub(super) use self::nearest_remap::NearestRemap;
pub(super) use self::remap::FloatRemap;
use super::decode::{ByteDecoder, Columns, DecodeMemory, DeepDecoder};
use super::interleave::byte_planes;
use super::row::{Planes, Row, padded, room};
use super::{RowFilter, Scratch};
use crate::backend::Lines;
use crate::plan::{Filter, Pass, Taps};

/// The rows that are added at once lie within this, since no filter has two taps without weight in a row.
const MOST_ROWS_HELD: usize = 4 * ROWS_AT_ONCE;

enum Decoder {
    Bytes(ByteDecoder),
    Deep(DeepDecoder),
    AfterPass(Box<EarlierPass>, DeepDecoder),
}

/// A pass whose rows are made as they are needed, since a whole frame of floats fits no cache.
struct EarlierPass {
    pass: Pass,
    filter: Float,
}

/// The memory of a thread that decoding uses.
struct DecoderMemory<'a> {
    decoding: &'a mut DecodeMemory,
    bytes: &'a mut Planes,
    earlier: &'a mut Option<Box<Scratch>>,
}

pub(super) struct Float {
    decoder: Decoder,
    /// There is none if the decoder gives each output its one pixel.
    along_row: Option<AlongRow>,
    rows_held: usize,
    /// Whether each output is one of the filtered rows as it is.
    only_picks_rows: bool,
}

fn only_picks(taps: &Taps) -> bool {
    taps.per_output == 1 && taps.all().iter().all(|tap| tap.float_weight() == 1.0)
}

impl Float {
    pub fn new(pass: &Pass) -> Self {
        let taps = &pass.columns;
        let mut is_filtered = !only_picks(taps);
        let mut columns = if is_filtered { Columns::of_taps(taps) } else { Columns::of_outputs(taps) };
        if pass.source.is_deep() && pass.source.mosaic_red().is_some() && matches!(columns, Columns::Runs { .. }) {
            (columns, is_filtered) = (Columns::Span(taps.span()), true);
        }
        let decoder = match pass.source.is_deep() {
            true => Decoder::Deep(DeepDecoder::new(pass, &columns)),
            false => Decoder::Bytes(ByteDecoder::new(pass, &columns)),
        };
        Self {
            decoder,
            along_row: is_filtered.then(|| AlongRow::new(taps, &columns)),
            rows_held: pass.rows.widest_span().min(MOST_ROWS_HELD),
            only_picks_rows: only_picks(&pass.rows) && !pass.saturates() && pass.rounding_scale().is_none(),
        }
    }

    /// One filter for these two passes, if the first leaves floats and makes each row from one of its own.
    ///
    /// Such a pass stores its floats unchanged, so its store can be left out. It also needs to hold only one row.
    pub fn for_both([first, second]: [&Pass; 2]) -> Option<Self> {
        let sums_floats = |pass: &Pass| matches!(pass.filter, Filter::Float { .. });
        if !sums_floats(first) || !sums_floats(second) || first.transposed || !only_picks(&first.rows) {
            return None;
        }
        let mut filter = Self::new(second);
        let Decoder::Deep(decoder) = filter.decoder else { return None };
        let earlier = EarlierPass { pass: first.clone(), filter: Self::new(first) };
        filter.decoder = Decoder::AfterPass(Box::new(earlier), decoder);
        Some(filter)
    }

    fn decode(
        &self,
        level: Level,
        pass: &Pass,
        lines: Lines,
        rows: [u32; 2],
        memory: &mut DecoderMemory,
        out: &mut Planes,
    ) {
        let DecoderMemory { decoding, bytes, earlier } = memory;
        match &self.decoder {
            Decoder::Deep(decoder) => decoder.decode(level, lines, rows, decoding, out),
            Decoder::AfterPass(before, decoder) => {
                let scratch = earlier.get_or_insert_with(Scratch::for_earlier_pass);
                let planes = before.filter.floats(level, &before.pass, lines, rows[0] as usize, scratch);
                let in_order = before.pass.target.elements.source_channels.map(|channel| planes[channel]);
                decoder.decode_planes(level, in_order, decoding, out);
            }
            Decoder::Bytes(decoder) => {
                let (pixels, channels) = (decoder.pixels, pass.distinct_channels());
                let planes = byte_planes(level, decoder.decode(level, lines, rows, decoding), pixels, channels, bytes);
                for (plane, out) in planes.into_iter().zip(&mut out.0).take(channels) {
                    let out = &mut out.sized::<f32>(room(pixels))[..padded(pixels + 1)];
                    dispatch!(level, _ => for (float, &byte) in out.iter_mut().zip(plane) {
                        *float = byte.into();
                    });
                }
            }
        }
    }

    fn floats<'a>(
        &self,
        level: Level,
        pass: &Pass,
        lines: Lines,
        output: usize,
        scratch: &'a mut Scratch,
    ) -> [&'a [f32]; 3] {
        let Scratch { decoding, decoded, widened: floats, filtered, result, earlier, .. } = scratch;
        let memory = &mut DecoderMemory { decoding, bytes: decoded, earlier };
        let (channels, width, taps) = (pass.distinct_channels(), pass.columns.outputs(), &pass.rows);
        let mut make_row = |rows: [u32; 2], out: &mut Planes| match &self.along_row {
            None => self.decode(level, pass, lines, rows, memory, out),
            Some(along_row) => {
                self.decode(level, pass, lines, rows, memory, floats);
                let upcoming = match &self.decoder {
                    Decoder::Deep(decoder) => decoder.bytes_of(lines, rows[1]),
                    _ => &[],
                };
                along_row.run(level, channels, floats.get(channels), upcoming, out.sized(room(width)));
            }
        };
        if self.only_picks_rows {
            make_row([taps.all()[output].index, taps.upcoming(0, output)], result);
            return result.get(channels);
        }

        for first in (0..taps.per_output).step_by(ROWS_AT_ONCE) {
            let numbers = first..taps.per_output.min(first + ROWS_AT_ONCE);
            let tap = |n: usize| taps.nth(n)[output];
            for n in numbers.clone() {
                filtered.load(tap(n).index, |out| make_row([tap(n).index, taps.upcoming(n, output)], out));
            }
            let mut rows = [(filtered.get(tap(first).index), 0.0); ROWS_AT_ONCE];
            for (row, n) in rows.iter_mut().zip(numbers.clone()) {
                *row = (filtered.get(tap(n).index), tap(n).float_weight());
            }
            let round = Round { is_first: first == 0, finish: (numbers.end == taps.per_output).then_some(pass) };
            round.add(
                level,
                &rows[..numbers.len()],
                &mut result.sized_with_room(padded(width), room(width))[..channels],
            );
        }
        result.get(channels)
    }
}

impl RowFilter for Float {
    fn rows_held(&self) -> usize {
        self.rows_held
    }

    fn row<'a>(&self, level: Level, pass: &Pass, lines: Lines<'a>, output: usize, scratch: &'a mut Scratch) -> Row<'a> {
        Row::Floats(self.floats(level, pass, lines, output, scratch))
    }
}
