//! Arrays in DLPack's capsules, by which NumPy, CuPy and PyTorch all lend their memory.
//!
//! The structs are those of `dlpack.h`, in the form without a version, which every library takes.

use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::{NonNull, null_mut};
use std::slice;

use latqcd::{Device, DeviceArray, DeviceSlice, Reals};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::engine::refusal;

/// A consumer that takes the memory over renames the capsule.
const NAME: &CStr = c"dltensor";
const CPU: i32 = 1;
const CUDA: i32 = 2;
const CUDA_MANAGED: i32 = 13;
const DOUBLE: DataType = DataType { code: 2, bits: 64, lanes: 1 };
const COMPLEX: DataType = DataType { code: 5, bits: 128, lanes: 1 };

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
struct DataType {
    code: u8,
    bits: u8,
    lanes: u16,
}

#[repr(C)]
struct Tensor {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    ndim: i32,
    dtype: DataType,
    shape: *mut i64,
    /// In elements; null for C's order.
    strides: *mut i64,
    byte_offset: u64,
}

#[repr(C)]
struct ManagedTensor {
    tensor: Tensor,
    manager: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut ManagedTensor)>,
}

/// Another library's dense array of real or complex doubles, for as long as its capsule is borrowed.
pub struct Lent<'a> {
    address: usize,
    reals: usize,
    /// The card that it lies on, if any.
    card: Option<usize>,
    _capsule: PhantomData<&'a ()>,
}

impl<'a> Lent<'a> {
    pub fn of(capsule: &'a Bound<PyCapsule>) -> PyResult<Self> {
        // SAFETY: a capsule of this name holds a tensor, which lives as long as it does.
        let tensor = unsafe { capsule.pointer_checked(Some(NAME))?.cast::<Tensor>().as_ref() };
        let axes = |numbers: *mut i64| match numbers.is_null() {
            true => &[][..],
            // SAFETY: the shape and the strides have a number for each axis.
            false => unsafe { slice::from_raw_parts(numbers, tensor.ndim as usize) },
        };
        let (shape, mut elements) = (axes(tensor.shape), 1);
        let mut is_dense = true;
        for (axis, &extent) in shape.iter().enumerate().rev() {
            is_dense &=
                extent == 1 || axes(tensor.strides).get(axis).is_none_or(|&s| s == elements);
            elements *= extent;
        }
        let address = tensor.data as usize + tensor.byte_offset as usize;
        let is_doubles = [DOUBLE, COMPLEX].contains(&tensor.dtype) && address.is_multiple_of(8);
        if !is_dense || !is_doubles || elements == 0 {
            return Err(refusal(
                "the array must hold complex128 numbers, in C's order without gaps",
            ));
        }
        let card = match tensor.device_type {
            CPU => None,
            CUDA | CUDA_MANAGED => Some(tensor.device_id as usize),
            _ => return Err(refusal("the array must lie on the host or on an NVIDIA GPU")),
        };
        let reals = elements as usize * usize::from(tensor.dtype.bits) / 64;
        Ok(Self { address, reals, card, _capsule: PhantomData })
    }

    /// For the fields of a `device`, whose stream the lender has been told.
    pub fn reals(&self, device: &Device) -> PyResult<Reals<'a>> {
        match (self.card, device.cuda_ordinal()) {
            (None, _) => self.on_host().map(Reals::Host),
            (Some(theirs), Some(ours)) if theirs == ours => {
                // SAFETY: the capsule keeps the memory, and the lender has ordered the stream.
                Ok(Reals::Device(unsafe { DeviceSlice::new(self.address, self.reals) }))
            }
            (Some(theirs), _) => Err(refusal(format!(
                "the array lies on GPU {theirs}, but this rank works on {}",
                device.cuda_ordinal().map_or("the CPU".into(), |ours| format!("GPU {ours}"))
            ))),
        }
    }

    pub fn on_host(&self) -> PyResult<&'a [f64]> {
        // SAFETY: the capsule keeps these doubles.
        Ok(unsafe { slice::from_raw_parts(self.host_address()?, self.reals) })
    }

    /// For a new array, which nothing else reads or writes meanwhile.
    pub fn into_blank(self) -> PyResult<&'a mut [f64]> {
        // SAFETY: the capsule keeps these doubles, and the package shows them to no one else.
        Ok(unsafe { slice::from_raw_parts_mut(self.host_address()?, self.reals) })
    }

    fn host_address(&self) -> PyResult<*mut f64> {
        match self.card {
            None => Ok(self.address as *mut f64),
            Some(_) => Err(refusal("the array must lie on the host")),
        }
    }
}

/// The tensor comes first, so that its address is that of the whole.
#[repr(C)]
struct Given {
    managed: ManagedTensor,
    _shape: Vec<i64>,
    _array: DeviceArray,
}

/// A capsule that gives complex numbers on a `card` to whoever takes them.
pub fn give<'py>(
    py: Python<'py>,
    array: DeviceArray,
    card: usize,
    shape: &[usize],
) -> PyResult<Bound<'py, PyCapsule>> {
    unsafe extern "C" fn delete(managed: *mut ManagedTensor) {
        // SAFETY: it came from the box below, and the protocol deletes it once.
        drop(unsafe { Box::from_raw(managed.cast::<Given>()) });
    }
    unsafe extern "C" fn delete_unless_taken(capsule: *mut ffi::PyObject) {
        // SAFETY: under its first name, the capsule still owns the tensor.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, NAME.as_ptr()) != 0 {
                delete(ffi::PyCapsule_GetPointer(capsule, NAME.as_ptr()).cast());
            }
        }
    }
    let mut shape: Vec<i64> = shape.iter().map(|&extent| extent as i64).collect();
    let tensor = Tensor {
        data: array.address() as *mut c_void,
        device_type: CUDA,
        device_id: card as i32,
        ndim: shape.len() as i32,
        dtype: COMPLEX,
        shape: shape.as_mut_ptr(),
        strides: null_mut(),
        byte_offset: 0,
    };
    let managed = ManagedTensor { tensor, manager: null_mut(), deleter: Some(delete) };
    let given = NonNull::from(Box::leak(Box::new(Given { managed, _shape: shape, _array: array })));
    // SAFETY: the pointer is a tensor's, and the destructor is the one that the protocol asks for.
    unsafe {
        PyCapsule::new_with_pointer_and_destructor(
            py,
            given.cast(),
            NAME,
            Some(delete_unless_taken),
        )
    }
}
