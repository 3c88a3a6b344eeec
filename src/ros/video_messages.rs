//! The two messages that carry video. Few robots have their packages, so those are looked for only at run time.

use std::borrow::Cow;
use std::ffi::c_void;
use std::sync::LazyLock;

use anyhow::{Result, anyhow};
use libloading::Library;
use rclrs::DynamicMessageMetadata;
use rosidl_runtime_rs::{Message, RmwMessage, Sequence, String as RosString};

use super::messages::standard::Header;
use crate::pipeline::topics::CameraType;

#[repr(C)]
#[derive(Clone, Debug, Default)]
pub(super) struct FfmpegPacket {
    pub header: Header,
    _size: [i32; 2],
    pub encoding: RosString,
    pub pts: u64,
    _flags: u8,
    _is_bigendian: bool,
    pub data: Sequence<u8>,
}

#[repr(C)]
#[derive(Clone, Debug, Default)]
pub(super) struct CompressedVideo {
    /// The message has no header, but starts with the same two fields.
    pub header: Header,
    pub data: Sequence<u8>,
    pub format: RosString,
}

struct TypeSupport {
    get: unsafe extern "C" fn() -> *const c_void,
    _library: Library,
}

type Loaded = LazyLock<Result<TypeSupport, String>>;

static FFMPEG_PACKET: Loaded = LazyLock::new(|| {
    load::<FfmpegPacket>(&["header", "width", "height", "encoding", "pts", "flags", "is_bigendian", "data"])
});
static COMPRESSED_VIDEO: Loaded =
    LazyLock::new(|| load::<CompressedVideo>(&["timestamp", "frame_id", "data", "format"]));

/// Says how to install the package of this message, if it is missing.
pub(crate) fn check_installed(kind: CameraType) -> Result<()> {
    let loaded = match kind {
        CameraType::Image | CameraType::CompressedImage => return Ok(()),
        CameraType::FfmpegPacket => &FFMPEG_PACKET,
        CameraType::CompressedVideo => &COMPRESSED_VIDEO,
    };
    loaded.as_ref().map(drop).map_err(|problem| anyhow!("{problem}"))
}

fn load<T: RmwMessage>(fields: &[&str]) -> Result<TypeSupport, String> {
    let name = T::TYPE_NAME;
    let package = name.split('/').next().unwrap_or_default();
    let missing = || {
        let debian = package.replace('_', "-");
        format!("the package {package} is not installed: run `sudo apt install ros-$ROS_DISTRO-{debian}`")
    };
    // The middleware writes into our structure by the installed definition, so the two must agree.
    let installed = name.try_into().and_then(DynamicMessageMetadata::new).map_err(|_| missing())?;
    if installed.size != size_of::<T>() || !installed.fields.iter().map(|field| &field.name).eq(fields) {
        return Err(format!("the installed {name} has other fields than {}: update {package}", fields.join(", ")));
    }
    let function = format!("rosidl_typesupport_c__get_message_type_support_handle__{}", name.replace('/', "__"));
    // SAFETY: loading a type support starts nothing. Its function has this type, and is kept beside the library.
    unsafe {
        let library = Library::new(format!("lib{package}__rosidl_typesupport_c.so")).map_err(|_| missing())?;
        Ok(TypeSupport { get: *library.get(function).map_err(|_| missing())?, _library: library })
    }
}

macro_rules! message {
    ($message:ty, $kind:expr, $loaded:expr) => {
        impl RmwMessage for $message {
            const TYPE_NAME: &'static str = $kind.name();

            fn get_type_support() -> *const c_void {
                // SAFETY: the function only returns an address. rcl refuses a null one with an error.
                $loaded.as_ref().map_or(std::ptr::null(), |support| unsafe { (support.get)() })
            }
        }

        impl Message for $message {
            type RmwMsg = Self;

            fn into_rmw_message(message: Cow<'_, Self>) -> Cow<'_, Self> {
                message
            }

            fn from_rmw_message(message: Self) -> Self {
                message
            }
        }
    };
}

message!(FfmpegPacket, CameraType::FfmpegPacket, FFMPEG_PACKET);
message!(CompressedVideo, CameraType::CompressedVideo, COMPRESSED_VIDEO);
