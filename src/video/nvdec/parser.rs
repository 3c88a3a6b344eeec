//! NVIDIA's parser, which reads the packets, has each picture decoded onto a surface, and says when it is shown.
//! The GPU's context must be current for all of this.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_ulong, c_void};
use std::sync::{Arc, Mutex};
use std::{mem, ptr};

use cudarc::driver::CudaStream;

use super::hardware::{Hardware, Output, Sizes, check};
use super::library::{self, CodedPicture, Format, Functions, ParserOptions, SourcePacket};
use super::{Failure, Result};
use crate::base::sync::lock;
use crate::video::picture::DevicePlanes;
use crate::video::stream::Standard;

pub(super) struct Parser {
    functions: &'static Functions,
    standard: Standard,
    /// Null between streams.
    handle: *mut c_void,
    /// The parser has its address.
    state: Arc<Mutex<State>>,
}

// SAFETY: any thread may use a parser, so long as only one does at a time.
unsafe impl Send for Parser {}

/// What the callbacks work on.
struct State {
    functions: &'static Functions,
    sizes: Sizes,
    output: Output,
    hardware: Option<Hardware>,
    /// That of the packet that is being read.
    number: i64,
    /// What has become of its picture. The parser itself reports no failure of a callback.
    outcome: Option<Result<()>>,
    /// The pictures that are not yet shown, by the surfaces that they were decoded onto.
    waiting: BTreeMap<c_int, (i64, DevicePlanes)>,
    shown: Vec<(i64, DevicePlanes)>,
}

impl Parser {
    pub fn new(engines_stream: &CudaStream, standard: Standard) -> Result<Self> {
        let functions = library::load()?;
        let state = State {
            functions,
            sizes: Sizes::of(standard)?,
            output: Output::beside(engines_stream)?,
            hardware: None,
            number: 0,
            outcome: None,
            waiting: BTreeMap::new(),
            shown: Vec::new(),
        };
        Ok(Self { functions, standard, handle: ptr::null_mut(), state: Arc::new(Mutex::new(state)) })
    }

    /// Reads one picture's packet, and says whether it was decoded.
    pub fn read(&mut self, data: &[u8], number: i64) -> Result<bool> {
        if self.handle.is_null() {
            self.start()?;
        }
        lock(&self.state).number = number;
        let status = self.send(library::END_OF_PICTURE, data);
        let outcome = lock(&self.state).outcome.take().transpose()?;
        if status == 0 { Ok(outcome.is_some()) } else { Err(Failure::Unread) }
    }

    /// Shows the last pictures, and forgets the stream and its parameter sets.
    pub fn finish(&mut self) {
        if self.handle.is_null() {
            return;
        }
        self.send(library::END_OF_STREAM, &[]);
        // SAFETY: it is a parser, and nothing uses it after this.
        unsafe { (self.functions.cuvidDestroyVideoParser)(mem::take(&mut self.handle)) };
        let mut state = lock(&self.state);
        state.outcome = None;
        state.waiting.clear();
    }

    /// Shows the picture that waits, if there is just one.
    pub fn show_early(&mut self) {
        let State { waiting, shown, .. } = &mut *lock(&self.state);
        if waiting.len() == 1 {
            shown.extend(mem::take(waiting).into_values());
        }
    }

    /// The pictures that have been shown since the last call, with the numbers of their packets.
    pub fn take_shown(&mut self) -> Vec<(i64, DevicePlanes)> {
        mem::take(&mut lock(&self.state).shown)
    }

    fn start(&mut self) -> Result<()> {
        let mut options = ParserOptions {
            codec: library::codec_of(self.standard),
            // `on_format` gives the true number.
            surfaces: 1,
            _clock_threshold_delay_and_flags: [0; 8],
            user_data: Arc::as_ptr(&self.state).cast(),
            on_format,
            on_picture,
            on_display,
            _rest: [0; 8],
        };
        // SAFETY: the user data is what the callbacks take it for, and it outlives the parser.
        check(
            unsafe { (self.functions.cuvidCreateVideoParser)(&mut self.handle, &mut options) },
            "cuvidCreateVideoParser",
        )
    }

    fn send(&mut self, flags: c_ulong, data: &[u8]) -> library::Status {
        let start = if data.is_empty() { ptr::null() } else { data.as_ptr() };
        let mut packet = SourcePacket { flags, bytes: data.len() as c_ulong, data: start, _timestamp: 0 };
        // SAFETY: both callers have a parser, which reads the data only during this call.
        unsafe { (self.functions.cuvidParseVideoData)(self.handle, &mut packet) }
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        // The fields need the context too. The `ContextGuard` around this puts back the caller's.
        lock(&self.state).output.stream.context().bind_to_thread().ok();
        self.finish();
    }
}

impl State {
    /// Keeps the packet's first failure.
    fn fail(&mut self, failure: Failure) -> c_int {
        if !matches!(self.outcome, Some(Err(_))) {
            self.outcome = Some(Err(failure));
        }
        0
    }
}

/// # Safety
/// `state` must be the user data that `Parser::start` gave. The same holds for the other two callbacks.
unsafe extern "C" fn on_format(state: *const c_void, format: &Format) -> c_int {
    // SAFETY: that is this function's condition.
    let mut state = lock(unsafe { &*state.cast::<Mutex<State>>() });
    match Hardware::for_format(state.hardware.take(), state.functions, state.sizes, format) {
        Ok(hardware) => {
            state.hardware = Some(hardware);
            format.surfaces.into()
        }
        Err(failure) => state.fail(failure),
    }
}

unsafe extern "C" fn on_picture(state: *const c_void, picture: *mut CodedPicture) -> c_int {
    // SAFETY: the parser gives our user data and its picture.
    let (mut state, surface) = unsafe { (lock(&*state.cast::<Mutex<State>>()), (*picture).surface) };
    state.waiting.remove(&surface);
    // Only damage makes one packet look like two pictures.
    let (Some(hardware), None) = (&state.hardware, &state.outcome) else { return state.fail(Failure::Damaged) };
    // SAFETY: the decoder is for the last format that the parser has told of.
    match unsafe { hardware.decode(picture, &state.output) } {
        Ok(planes) => {
            let number = state.number;
            state.waiting.insert(surface, (number, planes));
            state.outcome = Some(Ok(()));
            1
        }
        Err(failure) => state.fail(failure),
    }
}

unsafe extern "C" fn on_display(state: *const c_void, surface: &c_int) -> c_int {
    // SAFETY: the parser gives our user data.
    let State { waiting, shown, .. } = &mut *lock(unsafe { &*state.cast::<Mutex<State>>() });
    shown.extend(waiting.remove(surface));
    1
}
