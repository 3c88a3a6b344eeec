//! What the DDS middleware needs for messages of several megabytes, and what only the user can give it.

pub(crate) mod cyclone;
pub(crate) mod fast_dds;
pub(crate) mod segments;

use std::ffi::{CStr, c_char};
use std::fmt;
use std::fs;
use std::iter::once;
use std::mem::ManuallyDrop;
use std::path::PathBuf;

use libloading::os::unix::Library;

const MIB: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Middleware {
    FastDds,
    Cyclone,
    Zenoh,
    Other(String),
}

impl Middleware {
    /// The one that ROS loads here. `RMW_IMPLEMENTATION` alone does not say, since its default is what is installed.
    pub fn in_use() -> Result<Self, String> {
        let name = loaded_name().ok_or_else(|| match variable("RMW_IMPLEMENTATION") {
            Some(name) => format!("RMW_IMPLEMENTATION is {name}, which is not installed: install it, or unset that"),
            None => "no ROS middleware can be loaded: source ROS 2".to_string(),
        })?;
        Ok(match name.as_str() {
            "rmw_fastrtps_cpp" | "rmw_fastrtps_dynamic_cpp" => Self::FastDds,
            "rmw_cyclonedds_cpp" => Self::Cyclone,
            "rmw_zenoh_cpp" => Self::Zenoh,
            _ => Self::Other(name),
        })
    }

    /// The setting of the user's, if any, because of which a node leaves the middleware as it is.
    pub fn users_setting(&self) -> Option<String> {
        match self {
            Self::FastDds => fast_dds::users_setting(&variable),
            Self::Cyclone => cyclone::users_setting(),
            Self::Zenoh | Self::Other(_) => None,
        }
    }

    /// Whether it drops even a reliable publisher's messages when a link is congested, unless the history is keep_all.
    pub fn drops_unless_all_are_kept(&self) -> bool {
        *self == Self::Zenoh
    }

    /// What to do when large messages are lost on their way to this process.
    pub fn advice_on_losses(&self) -> String {
        match self {
            Self::FastDds => fast_dds::advice_for_camera(),
            Self::Cyclone => cyclone::shortage().unwrap_or("see docs/large-images.md".into()),
            Self::Zenoh => {
                "have the camera publish reliably with the history keep_all, or Zenoh may drop its frames".into()
            }
            Self::Other(_) => "see docs/large-images.md".into(),
        }
    }
}

impl fmt::Display for Middleware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FastDds => "Fast DDS",
            Self::Cyclone => "Cyclone DDS",
            Self::Zenoh => "Zenoh",
            Self::Other(name) => name,
        })
    }
}

/// A node has the middleware linked in. The tool, which also runs without ROS, opens it.
fn loaded_name() -> Option<String> {
    // A ROS that was built with one middleware has no rmw_implementation to choose among them.
    let index = prefixes().flat_map(|prefix| entries(prefix.join("share/ament_index/resource_index/rmw_typesupport")));
    let installed = index.filter_map(|entry| Some(entry.file_name()?.to_str()?.to_owned()));
    // SAFETY: these are ROS's own libraries, which every node loads.
    let open = |name: String| unsafe { Library::new(format!("lib{name}.so")) }.ok();
    let opened = once("rmw_implementation".into()).chain(installed).filter_map(open);
    // They stay loaded, since ROS keeps pointers into them.
    for library in once(Library::this()).chain(opened).map(ManuallyDrop::new) {
        // SAFETY: this is the function's type in rmw/rmw.h.
        let symbol = unsafe { library.get::<extern "C" fn() -> *const c_char>("rmw_get_implementation_identifier") };
        let Ok(identify) = symbol else { continue };
        let name = identify();
        // SAFETY: unless it is null, the name is a static C string.
        return (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy().into());
    }
    None
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn entries(folder: impl Into<PathBuf>) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder.into()).into_iter().flatten().filter_map(|entry| Some(entry.ok()?.path()))
}

/// What this process's descriptors refer to.
fn open_files() -> impl Iterator<Item = PathBuf> {
    entries("/proc/self/fd").filter_map(|descriptor| fs::read_link(descriptor).ok())
}

fn prefixes() -> impl Iterator<Item = PathBuf> {
    Vec::from_iter(std::env::split_paths(&variable("AMENT_PREFIX_PATH").unwrap_or_default())).into_iter()
}

/// A file of `config/` where it is installed, as one word for a shell.
fn installed_config(name: &str) -> String {
    let found =
        prefixes().map(|prefix| prefix.join("share/image_to_tensor/config").join(name)).find(|file| file.exists());
    match found {
        Some(file) => shlex::try_quote(&file.to_string_lossy()).unwrap_or_default().into(),
        None => format!("$(ros2 pkg prefix --share image_to_tensor)/config/{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_middleware_has_its_section_and_only_zenoh_needs_keep_all() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/large-images.md")).unwrap();
        for middleware in [Middleware::FastDds, Middleware::Cyclone, Middleware::Zenoh] {
            assert!(page.contains(&format!("## {middleware}")), "{middleware}");
            let is_zenoh = middleware == Middleware::Zenoh;
            assert_eq!(middleware.drops_unless_all_are_kept(), is_zenoh);
            assert!(!is_zenoh || middleware.advice_on_losses().contains("keep_all"));
        }
    }
}
