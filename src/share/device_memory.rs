//! GPU memory that a file descriptor can carry to another process.
//!
//! This is CUDA's virtual memory API, because Jetson Orin lacks the older IPC handles.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Arc;

use cudarc::driver::sys::{self, CUmemAccess_flags, CUmemAllocationHandleType};
use cudarc::driver::{CudaContext, result};

use crate::backend::cuda::load_driver;
use crate::error::{Error, Result};

const DESCRIPTOR: CUmemAllocationHandleType = CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

/// One allocation, mapped into this process.
pub(super) struct DeviceMemory {
    pub context: Arc<CudaContext>,
    pub address: u64,
    pub bytes: usize,
    handle: sys::CUmemGenericAllocationHandle,
}

fn location(context: &CudaContext) -> sys::CUmemLocation {
    sys::CUmemLocation { type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE, id: context.ordinal() as c_int }
}

impl DeviceMemory {
    /// At least `bytes` of writable memory, and a descriptor for it.
    pub fn export(context: &Arc<CudaContext>, bytes: usize) -> Result<(Self, OwnedFd)> {
        context.bind_to_thread()?;
        let properties = sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: DESCRIPTOR,
            location: location(context),
            // SAFETY: this is a C structure, and zero is the default of each of its fields.
            ..unsafe { std::mem::zeroed() }
        };
        let smallest = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let (mut granule, mut handle, mut descriptor) = (0, 0, -1 as c_int);
        // SAFETY: every pointer is to a local of the type that cuda.h asks for, and the descriptor is a new one.
        unsafe {
            sys::cuMemGetAllocationGranularity(&mut granule, &properties, smallest).result()?;
            let bytes = bytes.next_multiple_of(granule);
            sys::cuMemCreate(&mut handle, bytes, &properties, 0).result()?;
            let memory =
                Self::map(context.clone(), handle, bytes, CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE)?;
            sys::cuMemExportToShareableHandle((&raw mut descriptor).cast(), handle, DESCRIPTOR, 0).result()?;
            Ok((memory, OwnedFd::from_raw_fd(descriptor)))
        }
    }

    /// A read-only view of another process's memory, in the primary context of the GPU with this UUID.
    pub fn import(gpu: [u8; 16], descriptor: &OwnedFd, bytes: usize) -> Result<Self> {
        load_driver()?;
        let has_uuid = |ordinal| {
            let uuid = result::device::get(ordinal).and_then(result::device::get_uuid);
            uuid.is_ok_and(|uuid| bytemuck::bytes_of(&uuid.bytes) == gpu)
        };
        let ordinal = (0..result::device::get_count()?).find(|&ordinal| has_uuid(ordinal));
        let ordinal = ordinal.ok_or_else(|| Error::NoGpu("the tensor's GPU is hidden from this process".into()))?;
        let context = CudaContext::new(ordinal as usize)?;
        let mut handle = 0;
        // SAFETY: CUDA takes the descriptor's number in place of a pointer, and checks what it refers to.
        unsafe {
            sys::cuMemImportFromShareableHandle(&mut handle, descriptor.as_raw_fd() as usize as *mut _, DESCRIPTOR)
                .result()?;
            Self::map(context, handle, bytes, CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READ)
        }
    }

    /// # Safety
    /// - `handle` is a live allocation on the GPU of `context`.
    /// - Nothing else releases it: this does, whether it succeeds or not.
    unsafe fn map(context: Arc<CudaContext>, handle: u64, bytes: usize, flags: CUmemAccess_flags) -> Result<Self> {
        let access = sys::CUmemAccessDesc { location: location(&context), flags };
        let mut memory = Self { context, address: 0, bytes, handle };
        // SAFETY: the range is reserved before it is mapped, and `Drop` undoes as much as succeeded.
        unsafe {
            sys::cuMemAddressReserve(&mut memory.address, bytes, 0, 0, 0).result()?;
            sys::cuMemMap(memory.address, bytes, 0, handle, 0).result()?;
            sys::cuMemSetAccess(memory.address, bytes, &access, 1).result()?;
        }
        Ok(memory)
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        self.context.bind_to_thread().ok();
        // SAFETY: these are this value's own range and handle. Lenders and loans wait for their GPU work first.
        unsafe {
            sys::cuMemUnmap(self.address, self.bytes);
            sys::cuMemAddressFree(self.address, self.bytes);
            sys::cuMemRelease(self.handle);
        }
    }
}
