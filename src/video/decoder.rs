//! Decides which packets are decoded.

use super::codec::Codec;
use super::coded::Coded;
use super::header::{Header, Kind};
use super::packet::Packet;
use super::pending::{Entry, Pending};
use super::picture::VideoPicture;
use super::references::References;
use super::stream::{Content, Standard, Stream};
use super::timeline::Timeline;
use super::{Result, VideoError};
use crate::backend::cuda::SharedStream;

/// Decodes one camera's H.264 or H.265 stream, and gives no picture that depends on a missing packet.
///
/// Each packet goes in with a tag, such as its message's header, and its picture comes out with that tag. Pictures come
/// in the order of showing, so with B-frames they come some packets late.
///
/// ```no_run
/// use image_to_tensor::*;
///
/// # fn messages() -> Vec<(i64, Vec<u8>)> { Vec::new() }
/// let (recipe, mut tensor) = (Recipe::preset("yolox")?, Tensor::new());
/// let mut session = Session::new(Engine::new(&EngineOptions::default())?);
/// let mut decoder = session.engine().decoder().for_video();
/// for (stamp, data) in messages() {
///     decoder.push(Packet { data: &data, stamp, carrier: Carrier::CompressedVideo { format: "h264" } }, stamp);
///     while let Some((stamp, picture)) = decoder.pop() {
///         match picture {
///             Ok(picture) => session.convert(&recipe, [&picture], &mut tensor)?,
///             Err(cause) => eprintln!("the picture at {stamp} is skipped: {cause}"),
///         }
///     }
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct VideoDecoder<T> {
    codec: Codec,
    /// It is there from the first parameter set on.
    stream: Option<Stream>,
    /// There are none while a key frame is awaited.
    references: Option<References>,
    /// What is said of the packets until then.
    cause: VideoError,
    timeline: Timeline,
    pending: Pending<T>,
}

impl<T> Default for VideoDecoder<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> VideoDecoder<T> {
    /// A decoder on the CPU, whose pictures any engine takes. [`Decoder::for_video`](crate::Decoder::for_video) gives one
    /// that uses an engine's GPU.
    pub fn new() -> Self {
        Self::on(None)
    }

    pub(crate) fn on(gpu: Option<SharedStream>) -> Self {
        let cause = VideoError::BeforeKeyFrame;
        Self {
            codec: Codec::new(gpu),
            stream: None,
            references: None,
            cause,
            timeline: Timeline::default(),
            pending: Pending::new(),
        }
    }

    /// Takes the stream's next packet. Afterwards, call [`pop`](Self::pop) until it gives nothing.
    ///
    /// Each tag comes out once, unless its packet has only parameter sets or notes and no picture.
    pub fn push(&mut self, packet: Packet, tag: T) {
        let refusal = match self.read(&packet) {
            Ok(Content::NoPicture) => return,
            Ok(Content::Picture(header, units)) if self.admit(&header, &packet) => {
                let Header { order, crop, checksum, tags, .. } = header;
                let entry = Entry { tag, planes: packet.planes(tags), order, crop, checksum };
                return self.decode(&header, &units, entry);
            }
            Ok(Content::Picture(..)) => self.cause.clone(),
            Ok(Content::Unreadable) => {
                self.note_loss();
                self.cause.clone()
            }
            Err(error) => {
                self.stop();
                self.cause = if error.is_lasting() { error.clone() } else { VideoError::AfterDamage };
                error
            }
        };
        self.pending.ready.push_back((tag, Err(refusal)));
    }

    /// Says that packets were lost since the last one, where the caller knows that. It then waits for a key frame.
    pub fn note_loss(&mut self) {
        if self.references.is_some() {
            self.cause = VideoError::AfterLoss;
            self.stop();
        }
    }

    /// Ends the stream, so that [`pop`](Self::pop) gives the last pictures. Another stream may follow.
    pub fn finish(&mut self) {
        self.stop();
        (self.stream, self.cause, self.timeline) = (None, VideoError::BeforeKeyFrame, Timeline::default());
    }

    /// The next packet's tag, with its picture or why it has none.
    pub fn pop(&mut self) -> Option<(T, Result<VideoPicture>)> {
        self.pending.ready.pop_front()
    }

    /// Why FFmpeg is decoding, although the decoder was made for an engine on a GPU. That is logged too.
    pub fn why_on_cpu(&self) -> Option<&str> {
        self.codec.why_not_nvdec.as_deref()
    }

    fn read<'a>(&mut self, packet: &Packet<'a>) -> Result<Content<'a>> {
        packet.check(self.stream.is_some())?;
        if let Some(standard) = Standard::opened_by(packet.data)
            && self.stream.as_ref().is_none_or(|stream| stream.standard != standard)
        {
            self.note_loss();
            self.codec.begin_stream();
            self.stream = Some(Stream::new(standard));
        }
        match &mut self.stream {
            Some(stream) => stream.read(packet.data),
            None => Ok(Content::Unreadable),
        }
    }

    /// Whether the picture can be decoded. If it does not follow the last one, the stream is broken.
    fn admit(&mut self, header: &Header, packet: &Packet) -> bool {
        let timing = self.timeline.advance(header, packet);
        let has_references = header.kind != Kind::ClosedKey
            && self.references.as_mut().is_some_and(|references| references.admit(header));
        if has_references && timing.is_ok() {
            // From here on, even a leading picture can only lack what was lost.
            if header.kind == Kind::Trailing {
                self.cause = VideoError::AfterLoss;
            }
            return true;
        }
        match header.kind {
            Kind::ClosedKey | Kind::OpenKey => {
                self.note_loss();
                self.references = Some(References::starting_at(header));
                true
            }
            // Nothing later needs it, so decoding goes on.
            Kind::Leading if timing.is_ok() => false,
            Kind::Leading | Kind::Trailing => {
                self.note_loss();
                if let (true, Err(cause)) = (has_references, timing) {
                    self.cause = cause;
                }
                false
            }
        }
    }

    fn decode(&mut self, header: &Header, units: &[&[u8]], entry: Entry<T>) {
        let stream = self.stream.as_ref().expect("it has read the headers");
        let number = self.pending.add(entry);
        let coded = Coded { number, standard: stream.standard, header, units, sets: &stream.parameter_sets };
        if let Err(cause) = self.codec.decode(&coded, &mut |decoded| self.pending.receive(decoded)) {
            self.pending.spoil_from(number, cause);
        }
        if let Some(cause) = self.pending.why_spoiled() {
            self.cause = cause;
            self.stop();
        }
        self.pending.release();
    }

    /// Takes the decoder's last pictures, and leaves it ready for a key frame.
    fn stop(&mut self) {
        if self.references.take().is_some() {
            self.codec.drain(&mut |decoded| self.pending.receive(decoded));
            self.pending.release_all();
        }
    }
}
