//! A topic's name after remapping, from rcl itself.
//!
//! rclrs reveals it only through an endpoint. Under Zenoh even a short-lived one is seen by all, and a recorder could
//! take the topic to have that endpoint's type.

use std::ffi::{CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};

use anyhow::{Result, bail};

use crate::ffi::text;

/// `rcutils_allocator_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Allocator {
    allocate: *const c_void,
    deallocate: unsafe extern "C" fn(memory: *mut c_void, state: *mut c_void),
    reallocate: *const c_void,
    zero_allocate: *const c_void,
    state: *mut c_void,
}

/// `rcl_arguments_t` or `rcutils_string_map_t`, each of which is one pointer.
#[repr(C)]
struct RclHandle(*mut c_void);

/// `rcutils_error_string_t`.
#[repr(C)]
struct ErrorString([c_char; 1024]);

#[allow(clashing_extern_declarations, reason = "rclrs declares these with types that it keeps private")]
unsafe extern "C" {
    safe fn rcutils_get_default_allocator() -> Allocator;
    safe fn rcutils_get_error_string() -> ErrorString;
    safe fn rcutils_reset_error();
    fn rcutils_string_map_init(map: &mut RclHandle, capacity: usize, allocator: Allocator) -> c_int;
    fn rcutils_string_map_fini(map: &mut RclHandle) -> c_int;
    fn rcl_parse_arguments(
        count: c_int,
        words: *const *const c_char,
        allocator: Allocator,
        parsed: &mut RclHandle,
    ) -> c_int;
    fn rcl_arguments_fini(arguments: &mut RclHandle) -> c_int;
    fn rcl_expand_topic_name(
        topic: *const c_char,
        node: *const c_char,
        namespace: *const c_char,
        substitutions: &RclHandle,
        allocator: Allocator,
        expanded: &mut *mut c_char,
    ) -> c_int;
    fn rcl_remap_topic_name(
        local_arguments: *const RclHandle,
        global_arguments: &RclHandle,
        topic: *const c_char,
        node: *const c_char,
        namespace: *const c_char,
        allocator: Allocator,
        remapped: &mut *mut c_char,
    ) -> c_int;
}

fn check(status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    // SAFETY: rcutils ends its message with a zero.
    let message = unsafe { text(rcutils_get_error_string().0.as_ptr()) };
    rcutils_reset_error();
    bail!(message)
}

/// `arguments` is the command line, from the program's name on.
pub(super) fn resolve(topic: &str, node: &str, namespace: &str, arguments: &[String]) -> Result<String> {
    let (topic, node, namespace) = (CString::new(topic)?, CString::new(node)?, CString::new(namespace)?);
    let words = arguments.iter().map(|word| CString::new(word.as_str())).collect::<Result<Vec<_>, _>>()?;
    let words: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
    let allocator = rcutils_get_default_allocator();
    let (mut substitutions, mut rules) = (RclHandle(null_mut()), RclHandle(null_mut()));
    let (mut expanded, mut remapped) = (null_mut(), null_mut());

    // SAFETY: every text is a C string that outlives the calls, and each step runs only if the one before has worked.
    let mut resolve = || unsafe {
        let (node, namespace) = (node.as_ptr(), namespace.as_ptr());
        check(rcutils_string_map_init(&mut substitutions, 0, allocator))?;
        check(rcl_parse_arguments(words.len() as c_int, words.as_ptr(), allocator, &mut rules))?;
        check(rcl_expand_topic_name(topic.as_ptr(), node, namespace, &substitutions, allocator, &mut expanded))?;
        check(rcl_remap_topic_name(null(), &rules, expanded, node, namespace, allocator, &mut remapped))?;
        Ok(text(if remapped.is_null() { expanded } else { remapped }))
    };
    let resolved = resolve();

    // SAFETY: each of these is null or was made above with this allocator, and nothing uses it after this.
    unsafe {
        (allocator.deallocate)(remapped.cast(), allocator.state);
        (allocator.deallocate)(expanded.cast(), allocator.state);
        if !rules.0.is_null() {
            rcl_arguments_fini(&mut rules);
        }
        rcutils_string_map_fini(&mut substitutions);
    }
    resolved
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_expanded_and_remapped_for_their_own_node() {
        let line = "node --ros-args -r image:=/camera/raw -r other:tensor:=lost -r own:tensor:=~/out";
        let arguments: Vec<_> = line.split(' ').map(String::from).collect();
        let resolved = |topic| resolve(topic, "own", "/front", &arguments).ok();
        let found = ["image", "tensor", "letterbox", "/image", "no spaces"].map(resolved);
        let expected = [Some("/camera/raw"), Some("/front/own/out"), Some("/front/letterbox"), Some("/image"), None];
        assert_eq!(found.each_ref().map(Option::as_deref), expected);
    }
}
