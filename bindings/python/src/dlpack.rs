//! DLPack in both directions: its C exchange, which PyTorch offers, and its capsules, in the versioned form and the older one.

use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use dlpack_ffi::{
    DLDataType, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_IS_COPIED,
    DLPACK_FLAG_BITMASK_READ_ONLY, DLPACK_MAJOR_VERSION, DLPackExchangeAPI, DLPackExchangeAPIHeader, DLPackVersion,
    DLTensor,
};
use pyo3::exceptions::{PyBufferError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use pyo3::{ffi, intern};

use crate::array::{Array, Element, contiguous_axes};

/// NumPy's letters for DLPack's type codes 0, 1 and 2.
const KINDS: [char; 3] = ['i', 'u', 'f'];

/// The GPU's index, or `None` for the host.
pub fn gpu_of(device_type: u32, index: i32) -> PyResult<Option<usize>> {
    match DLDeviceType(device_type) {
        DLDeviceType::kDLCPU | DLDeviceType::kDLCUDAHost => Ok(None),
        DLDeviceType::kDLCUDA | DLDeviceType::kDLCUDAManaged => Ok(Some(index as usize)),
        _ => Err(PyValueError::new_err(format!(
            "the tensor is on a device of DLPack type {device_type}: move it to the CPU or a CUDA GPU"
        ))),
    }
}

/// A library's table of C functions, which describe a tensor in a hundredth of the time that a capsule takes.
pub struct Exchange(&'static DLPackExchangeAPI);

impl Exchange {
    pub fn of(tensor: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        let offered = tensor.get_type().getattr_opt(intern!(tensor.py(), "__dlpack_c_exchange_api__"))?;
        let capsule = offered.and_then(|offered| offered.cast_into::<PyCapsule>().ok());
        let Some(table) = capsule.and_then(|it| it.pointer_checked(Some(c"dlpack_exchange_api")).ok()) else {
            return Ok(None);
        };
        // SAFETY: every version of the table starts with this header.
        if unsafe { table.cast::<DLPackExchangeAPIHeader>().as_ref() }.version.major != DLPACK_MAJOR_VERSION {
            return Ok(None);
        }
        // SAFETY: the name and the version say that it is this table, which DLPack requires to last as long as the process.
        let table = unsafe { table.cast::<DLPackExchangeAPI>().as_ref() };
        Ok((table.dltensor_from_py_object_no_sync.is_some() && table.current_work_stream.is_some())
            .then_some(Self(table)))
    }

    /// `tensor` must be the one that this table came from. The work that makes it is not waited for.
    pub fn describe(&self, tensor: &Bound<'_, PyAny>) -> PyResult<Array> {
        let mut view = MaybeUninit::uninit();
        // SAFETY: the tensor is of the table's type, and the GIL is held.
        let status =
            self.0.dltensor_from_py_object_no_sync.map(|it| unsafe { it(tensor.as_ptr().cast(), view.as_mut_ptr()) });
        if status != Some(0) {
            return Err(PyErr::fetch(tensor.py()));
        }
        // SAFETY: the call has filled the structure, whose lists stay valid until Python runs again.
        unsafe { describe(view.assume_init_ref(), 0, tensor) }
    }

    /// The stream that the library queues its work on for this GPU.
    pub fn current_stream(&self, py: Python<'_>, gpu: usize) -> PyResult<usize> {
        let mut stream = ptr::null_mut();
        // SAFETY: the pointer is to a local, and the GIL is held.
        let status = self.0.current_work_stream.map(|it| unsafe { it(DLDeviceType::kDLCUDA, gpu as i32, &mut stream) });
        if status == Some(0) { Ok(stream as usize) } else { Err(PyErr::fetch(py)) }
    }
}

/// The capsule is left unconsumed, so it goes on owning the tensor and frees it when Python drops it.
pub fn describe_capsule(capsule: &Bound<'_, PyCapsule>) -> PyResult<Array> {
    if !capsule.is_valid_checked(Some(DLManagedTensorVersioned::NAME)) {
        let managed = capsule.pointer_checked(Some(DLManagedTensor::NAME))?.cast::<DLManagedTensor>();
        // SAFETY: a capsule of this name holds a valid structure of this type.
        return unsafe { describe(&managed.as_ref().dl_tensor, 0, capsule) };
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
        describe(&managed.dl_tensor, managed.flags, capsule)
    }
}

/// # Safety
/// `shape` must have `ndim` elements, and so must `strides` unless it is null.
unsafe fn describe(tensor: &DLTensor, flags: u64, owner: &Bound<'_, PyAny>) -> PyResult<Array> {
    let DLDataType { code, bits, lanes } = tensor.dtype;
    let (Some(&kind), 8 | 16 | 32 | 64, 1) = (KINDS.get(usize::from(code)), bits, lanes) else {
        let name = match code {
            4 => "bfloat16".into(),
            6 => "bool".into(),
            _ => format!("DLPack type {code} with {bits} bits"),
        };
        let problem = format!("the tensor has elements of {name}: use uint8 or float32");
        return Err(PyTypeError::new_err(problem));
    };
    let element = Element::new(kind, usize::from(bits / 8));
    // SAFETY: the shape has so many elements.
    let shape: Vec<_> = (0..tensor.ndim as usize).map(|axis| unsafe { *tensor.shape.add(axis) } as usize).collect();
    let mut axes = contiguous_axes(&shape, element.bytes);
    for (n, axis) in axes.iter_mut().enumerate().filter(|_| !tensor.strides.is_null()) {
        // SAFETY: the strides are not null here, so they have as many elements as the shape.
        axis.stride = unsafe { *tensor.strides.add(n) } as isize * element.bytes as isize;
    }
    if tensor.data.is_null() && !shape.contains(&0) {
        return Err(PyValueError::new_err("the tensor has no memory of its own: give a plain, dense one"));
    }
    Ok(Array {
        address: tensor.data as usize + tensor.byte_offset as usize,
        axes,
        element,
        gpu: gpu_of(tensor.device.device_type.0, tensor.device.device_id)?,
        // What is written into a copy would never reach the caller.
        is_writable: flags & u64::from(DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED) == 0,
        owner: owner.clone().unbind(),
    })
}

/// A capsule whose consumer keeps the array's owner alive. With `is_copy`, it says that nobody else sees the array.
pub fn to_capsule<'py>(
    py: Python<'py>,
    array: &Array,
    is_versioned: bool,
    is_copy: bool,
) -> PyResult<Bound<'py, PyCapsule>> {
    if is_versioned {
        export::<DLManagedTensorVersioned>(py, array, is_copy)
    } else {
        export::<DLManagedTensor>(py, array, is_copy)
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
    lists: [Vec<i64>; 2],
    owner: Py<PyAny>,
}

fn export<'py, M: Managed>(py: Python<'py>, array: &Array, is_copy: bool) -> PyResult<Bound<'py, PyCapsule>> {
    let Array { axes, element, .. } = array;
    let mut shape: Vec<_> = axes.iter().map(|axis| axis.length as i64).collect();
    let mut strides: Vec<_> = (1..=shape.len()).map(|next| shape[next..].iter().product()).collect();
    let device_type = if array.gpu.is_some() { DLDeviceType::kDLCUDA } else { DLDeviceType::kDLCPU };
    let code = KINDS.iter().position(|&kind| kind == element.kind).expect("a tensor holds numbers");
    let tensor = DLTensor {
        data: array.address as *mut c_void,
        device: DLDevice { device_type, device_id: array.gpu.unwrap_or(0) as i32 },
        ndim: shape.len() as i32,
        dtype: DLDataType { code: code as u8, bits: element.bytes as u8 * 8, lanes: 1 },
        shape: shape.as_mut_ptr(),
        strides: strides.as_mut_ptr(),
        byte_offset: 0,
    };
    let read_only = if array.is_writable { 0 } else { DLPACK_FLAG_BITMASK_READ_ONLY };
    let copied = if is_copy { DLPACK_FLAG_BITMASK_IS_COPIED } else { 0 };
    let managed = M::new(tensor, (read_only | copied).into());
    let exported = Exported { managed, lists: [shape, strides], owner: array.owner.clone_ref(py) };
    let pointer = NonNull::from(Box::leak(Box::new(exported))).cast();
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
