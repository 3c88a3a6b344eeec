//! DLPack capsules in both directions, in the versioned form and the older one.

use std::ffi::{CStr, c_void};
use std::ptr::{self, NonNull};

use dlpack_ffi::{
    DLDataType, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_IS_COPIED,
    DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_MAJOR_VERSION, DLPackVersion, DLTensor,
};
use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// A `DLTensor` as a dictionary. Strides count elements, and are absent for a contiguous tensor.
#[derive(IntoPyObject, FromPyObject)]
#[pyo3(from_item_all)]
pub struct Description {
    address: usize,
    device: (u32, i32),
    dtype: (u8, u8, u16),
    shape: Vec<i64>,
    strides: Option<Vec<i64>>,
    is_writable: bool,
    /// Whether it was made for this exchange, so that nobody else sees it.
    is_copy: bool,
}

/// The capsule is left unconsumed, so it goes on owning the tensor and frees it when Python drops it.
#[pyfunction]
pub fn read_capsule(capsule: &Bound<'_, PyCapsule>) -> PyResult<Description> {
    if !capsule.is_valid_checked(Some(DLManagedTensorVersioned::NAME)) {
        let managed = capsule.pointer_checked(Some(DLManagedTensor::NAME))?.cast::<DLManagedTensor>();
        // SAFETY: a capsule of this name holds a valid structure of this type.
        return Ok(unsafe { describe(&managed.as_ref().dl_tensor, 0) });
    }
    let pointer = capsule.pointer_checked(Some(DLManagedTensorVersioned::NAME))?;
    // SAFETY: every version of the structure starts with its version.
    let major = unsafe { pointer.cast::<DLPackVersion>().as_ref() }.major;
    if major != DLPACK_MAJOR_VERSION {
        return Err(PyBufferError::new_err(format!("the tensor came as DLPack {major}, when version 1 was asked for")));
    }
    // SAFETY: the name and the version say that it holds a valid structure of this type.
    unsafe {
        let managed = pointer.cast::<DLManagedTensorVersioned>().as_ref();
        Ok(describe(&managed.dl_tensor, managed.flags))
    }
}

/// # Safety
/// `shape` and `strides` must each be null or have `ndim` elements.
unsafe fn describe(tensor: &DLTensor, flags: u64) -> Description {
    let list = |first: *mut i64| {
        // SAFETY: it is not null here, so it has `ndim` elements.
        (!first.is_null()).then(|| unsafe { std::slice::from_raw_parts(first, tensor.ndim as usize) }.to_vec())
    };
    Description {
        address: tensor.data as usize + tensor.byte_offset as usize,
        device: (tensor.device.device_type.0, tensor.device.device_id),
        dtype: (tensor.dtype.code, tensor.dtype.bits, tensor.dtype.lanes),
        shape: list(tensor.shape).unwrap_or_default(),
        strides: list(tensor.strides),
        is_writable: flags & u64::from(DLPACK_FLAG_BITMASK_READ_ONLY) == 0,
        is_copy: flags & u64::from(DLPACK_FLAG_BITMASK_IS_COPIED) != 0,
    }
}

/// A capsule whose consumer keeps `owner` alive.
#[pyfunction]
pub fn to_capsule(
    py: Python<'_>,
    description: Description,
    owner: Py<PyAny>,
    is_versioned: bool,
) -> PyResult<Bound<'_, PyCapsule>> {
    if is_versioned {
        export::<DLManagedTensorVersioned>(py, description, owner)
    } else {
        export::<DLManagedTensor>(py, description, owner)
    }
}

/// Either of DLPack's two structures that own a tensor.
trait Managed: Sized {
    /// The name of its capsule, until a consumer takes the tensor and renames that.
    const NAME: &CStr;

    fn new(dl_tensor: DLTensor, flags: u64) -> Self;
}

impl Managed for DLManagedTensor {
    const NAME: &CStr = c"dltensor";

    fn new(dl_tensor: DLTensor, _: u64) -> Self {
        Self { dl_tensor, manager_ctx: ptr::null_mut(), deleter: Some(delete::<Self>) }
    }
}

impl Managed for DLManagedTensorVersioned {
    const NAME: &CStr = c"dltensor_versioned";

    fn new(dl_tensor: DLTensor, flags: u64) -> Self {
        let version = DLPackVersion { major: DLPACK_MAJOR_VERSION, minor: 0 };
        Self { version, manager_ctx: ptr::null_mut(), deleter: Some(delete::<Self>), flags, dl_tensor }
    }
}

/// The structure comes first, so that its address is that of the whole.
#[repr(C)]
struct Exported<M> {
    managed: M,
    /// The structure points into this shape and these strides.
    description: Description,
    owner: Py<PyAny>,
}

fn export<M: Managed>(
    py: Python<'_>,
    mut description: Description,
    owner: Py<PyAny>,
) -> PyResult<Bound<'_, PyCapsule>> {
    let Description { device: (device_type, device_id), dtype: (code, bits, lanes), .. } = description;
    let tensor = DLTensor {
        data: description.address as *mut c_void,
        device: DLDevice { device_type: DLDeviceType(device_type), device_id },
        ndim: description.shape.len() as i32,
        dtype: DLDataType { code, bits, lanes },
        shape: description.shape.as_mut_ptr(),
        strides: description.strides.as_mut().map_or(ptr::null_mut(), Vec::as_mut_ptr),
        byte_offset: 0,
    };
    let read_only = if description.is_writable { 0 } else { DLPACK_FLAG_BITMASK_READ_ONLY };
    let copied = if description.is_copy { DLPACK_FLAG_BITMASK_IS_COPIED } else { 0 };
    let managed = M::new(tensor, (read_only | copied).into());
    let pointer = NonNull::from(Box::leak(Box::new(Exported { managed, description, owner }))).cast();
    // SAFETY: the pointer stays valid until `delete`, which either the consumer or the destructor calls.
    unsafe { PyCapsule::new_with_pointer_and_destructor(py, pointer, M::NAME, Some(delete_unless_consumed::<M>)) }
}

/// A consumer may call this from any thread, with or without the GIL.
///
/// # Safety
/// `managed` must come from [`export`], and be deleted only once.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: `export` leaked this box, and DLPack calls a deleter once.
    let exported = unsafe { Box::from_raw(managed.cast::<Exported<M>>()) };
    Python::try_attach(|_| drop(exported));
}

/// # Safety
/// `capsule` must come from [`export`], and Python must be destroying it.
unsafe extern "C" fn delete_unless_consumed<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the capsule that `export` made. While it has its first name, it owns the tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete::<M>(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast());
        }
    }
}
