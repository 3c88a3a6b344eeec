//! NVDEC, the video engine of NVIDIA's GPUs. Its pictures have FFmpeg's bits, and stay on the GPU.

mod hardware;
mod library;
mod parser;

use self::parser::Parser;
use super::coded::Coded;
use super::header::{Kind, Order};
use super::picture::{Decoded, DecodedPlanes};
use super::stream::Standard;
use crate::backend::cuda::{ContextGuard, SharedStream, in_context};
use crate::error::Error;

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("NVDEC finds the packet damaged")]
    Damaged,
    /// Only another decoder can say whether the headers are damaged.
    #[error("NVIDIA's parser cannot read its headers")]
    Unread,
    /// The packet may be whole.
    #[error("{0}")]
    Unable(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Unable(error.to_string())
    }
}

type Result<T> = std::result::Result<T, Failure>;

pub(super) struct Nvdec {
    pub standard: Standard,
    parser: ContextGuard<Parser>,
    engines_stream: SharedStream,
    sets_sent: u64,
    in_order: InOrder,
}

impl Nvdec {
    pub fn open(engines_stream: &SharedStream, standard: Standard) -> Result<Self> {
        let parser = in_context(engines_stream, || Ok(Parser::new(engines_stream, standard)))??;
        Ok(Self {
            parser: ContextGuard::new(parser),
            engines_stream: engines_stream.clone(),
            sets_sent: 0,
            in_order: InOrder::default(),
            standard,
        })
    }

    /// Decodes a picture, and passes on those that are due.
    pub fn decode(&mut self, coded: &Coded, receive: &mut dyn FnMut(Decoded)) -> Result<()> {
        let (header, data) = (coded.header, coded.pieces(&mut self.sets_sent).concat());
        let is_next = self.standard == Standard::H264 && self.in_order.is_next(header.kind, header.order);
        let is_decoded = self.with_parser(receive, |parser| {
            let is_decoded = parser.read(&data, coded.number)?;
            if is_decoded && is_next {
                parser.show_early();
            }
            Ok(is_decoded)
        })?;
        // A decoder may skip the leading pictures of the key frame that it has started at.
        if is_decoded || header.kind == Kind::Leading { Ok(()) } else { Err(Failure::Unread) }
    }

    /// Passes on the pictures that it still holds, and forgets the stream.
    pub fn drain(&mut self, receive: &mut dyn FnMut(Decoded)) {
        self.sets_sent = 0;
        let finish = |parser: &mut Parser| {
            parser.finish();
            Ok(())
        };
        // On a GPU that has failed, the pictures never come, and are counted as skipped.
        self.with_parser(receive, finish).ok();
    }

    pub fn begin_stream(&mut self) {
        self.in_order = InOrder::default();
    }

    fn with_parser<T>(
        &mut self,
        receive: &mut dyn FnMut(Decoded),
        work: impl FnOnce(&mut Parser) -> Result<T>,
    ) -> Result<T> {
        let parser = &mut *self.parser;
        let outcome = in_context(&self.engines_stream, || Ok(work(parser)))?;
        for (number, planes) in parser.take_shown() {
            receive(Decoded { number, is_damaged: false, planes: DecodedPlanes::OnDevice(planes) });
        }
        outcome
    }
}

/// For each standard, the sizes that the GPU decodes, or why it decodes none.
#[cfg(feature = "tool")]
pub(crate) fn describe(engines_stream: &cudarc::driver::CudaStream) -> [std::result::Result<String, String>; 2] {
    let sizes = |standard| in_context(engines_stream, || Ok(hardware::Sizes::of(standard)))?;
    [Standard::H264, Standard::H265].map(|standard| match sizes(standard) {
        Ok(sizes) => Ok(format!("decodes {sizes}")),
        Err(failure) => Err(format!("the CPU decodes {standard}, because {failure}")),
    })
}

/// Many cameras' H.264 does not say that it has no B-frames, and the parser then holds each picture back for up to 16
/// packets. So, as in FFmpeg, a stream is taken to have none until it shows one.
#[derive(Default)]
struct InOrder {
    last: Option<Order>,
    has_reordered: bool,
}

impl InOrder {
    /// Whether this packet's picture is shown straight after the last packet's.
    fn is_next(&mut self, kind: Kind, order: Option<Order>) -> bool {
        let last = std::mem::replace(&mut self.last, order);
        let step = order.zip(last).map(|(order, last)| order.pictures_after(last));
        let step = if kind == Kind::ClosedKey { Some(1) } else { step };
        self.has_reordered |= step.is_some_and(|step| step < 0);
        step == Some(1) && !self.has_reordered
    }
}
