//! The part of nvjpeg.h that is used, and the loading of its library.

use std::ffi::{c_int, c_void};
use std::path::PathBuf;

use libloading::Library;

pub(super) type Handle = *mut c_void;
pub(super) type Status = c_int;
type PerComponent = [c_int; 4];

/// An invalid parameter, a bad JPEG, an unsupported JPEG, an unsupported implementation, and an incomplete bitstream.
pub(super) const TURNS_FILE_DOWN: [Status; 5] = [2, 3, 4, 9, 10];
pub(super) const ALLOCATOR_FAILURE: Status = 5;
pub(super) const OUTPUT_LUMA: c_int = 2;
pub(super) const OUTPUT_PACKED_RGB: c_int = 5;

/// `nvjpegImage_t`.
#[repr(C)]
pub(super) struct Planes {
    pub addresses: [u64; 4],
    pub pitches: [usize; 4],
}

pub(super) struct Functions {
    pub create: unsafe extern "C" fn(&mut Handle) -> Status,
    pub destroy: unsafe extern "C" fn(Handle) -> Status,
    pub create_state: unsafe extern "C" fn(Handle, &mut Handle) -> Status,
    pub destroy_state: unsafe extern "C" fn(Handle) -> Status,
    pub describe: unsafe extern "C" fn(
        Handle,
        *const u8,
        usize,
        &mut c_int,
        &mut c_int,
        &mut PerComponent,
        &mut PerComponent,
    ) -> Status,
    pub decode: unsafe extern "C" fn(Handle, Handle, *const u8, usize, c_int, &mut Planes, *mut c_void) -> Status,
}

impl Functions {
    /// The newest version that a driver for this major version of CUDA can run.
    pub fn load(cuda: i32) -> Result<Self, libloading::Error> {
        let toolkit = PathBuf::from(std::env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into())).join("lib64");
        let names = (11..=cuda).rev().map(|version| PathBuf::from(format!("libnvjpeg.so.{version}")));
        let mut paths = names.flat_map(|name| [name.clone(), toolkit.join(name)]);
        // SAFETY: nvJPEG's initialisers have no preconditions, and the types are its header's.
        unsafe {
            let found = paths.find_map(|path| Library::new(path.as_os_str()).ok());
            // It registers kernels and exit handlers, so it is never unloaded.
            let library = std::mem::ManuallyDrop::new(found.map_or_else(|| Library::new("libnvjpeg.so"), Ok)?);
            Ok(Self {
                create: *library.get("nvjpegCreateSimple")?,
                destroy: *library.get("nvjpegDestroy")?,
                create_state: *library.get("nvjpegJpegStateCreate")?,
                destroy_state: *library.get("nvjpegJpegStateDestroy")?,
                describe: *library.get("nvjpegGetImageInfo")?,
                decode: *library.get("nvjpegDecode")?,
            })
        }
    }
}
