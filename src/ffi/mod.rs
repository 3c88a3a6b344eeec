//! The C interface, on which `bindings/cpp` is built. A test keeps its headers up to date.

mod calibration;
mod converter;
mod engine;
mod input;
mod output;
pub(crate) mod pixels;
mod video;

use std::ffi::{CStr, CString, c_char};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why a call failed. Every function that can fail returns one, or null.
pub struct Failure(CString);

/// The cause and the fix. The text lives as long as the failure does.
#[unsafe(no_mangle)]
pub extern "C" fn itt_failure_message(failure: &Failure) -> *const c_char {
    failure.0.as_ptr()
}

/// Frees a failure.
#[unsafe(no_mangle)]
pub extern "C" fn itt_failure_free(failure: Option<Box<Failure>>) {
    drop(failure);
}

/// Runs `action`, and turns a panic into an error, so that it never reaches the caller's code.
pub(crate) fn contained<T>(action: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(action)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(format!("image_to_tensor has a bug: {}", text.unwrap_or("a panic")))
    })
}

/// The body of a function that can fail.
pub(crate) fn attempt(action: impl FnOnce() -> Result<(), String>) -> Option<Box<Failure>> {
    crate::logging::install(|level, message| {
        if level <= log::Level::Warn {
            writeln!(std::io::stderr(), "image_to_tensor: {message}").ok();
        }
    });
    contained(action).err().map(|message| Box::new(Failure(c_text(&message))))
}

pub(crate) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("it has no zeroes left")
}

/// # Safety
/// `text` must be null, which reads as empty, or a C string.
pub(crate) unsafe fn text(text: *const c_char) -> String {
    // SAFETY: it is not null here, so it is a C string.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into() }
}

/// # Safety
/// `items` must point to `count` of them, unless that is 0, for as long as the result is used.
pub(crate) unsafe fn slice<'a, T>(items: *const T, count: usize) -> &'a [T] {
    // SAFETY: `count` is not 0 here, so the items are there.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(items, count) } }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_a_failure() {
        let failure = super::attempt(|| panic!("the {}", "cause")).unwrap();
        assert_eq!(failure.0.to_str(), Ok("image_to_tensor has a bug: the cause"));
    }
}
