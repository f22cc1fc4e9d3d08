//! Arrays that cross to and from Python without a copy: numbers out to NumPy, and strings in from Arrow.
//!
//! Reading Arrow's memory needs `unsafe`, since its C interface hands over bare pointers.
#![allow(unsafe_code)]

use std::ffi::c_void;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyDict};

enum Values {
    Ids(Vec<u32>),
    Modifiers(Vec<u16>),
    Bounds(Vec<i64>),
    Floats(Vec<f32>),
}

/// A buffer that `numpy.asarray` views without copying. The array keeps this object alive.
#[pyclass(frozen)]
pub struct Numbers(Values);

impl From<Vec<u32>> for Numbers {
    fn from(ids: Vec<u32>) -> Self {
        Self(Values::Ids(ids))
    }
}

impl From<Vec<u16>> for Numbers {
    fn from(modifiers: Vec<u16>) -> Self {
        Self(Values::Modifiers(modifiers))
    }
}

impl From<Vec<i64>> for Numbers {
    fn from(bounds: Vec<i64>) -> Self {
        Self(Values::Bounds(bounds))
    }
}

impl From<Vec<f32>> for Numbers {
    fn from(floats: Vec<f32>) -> Self {
        Self(Values::Floats(floats))
    }
}

#[pymethods]
impl Numbers {
    #[getter]
    fn __array_interface__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (kind, address, length) = match &self.0 {
            Values::Ids(ids) => ("u4", ids.as_ptr().expose_provenance(), ids.len()),
            Values::Modifiers(values) => ("u2", values.as_ptr().expose_provenance(), values.len()),
            Values::Bounds(bounds) => ("i8", bounds.as_ptr().expose_provenance(), bounds.len()),
            Values::Floats(floats) => ("f4", floats.as_ptr().expose_provenance(), floats.len()),
        };
        let interface = PyDict::new(py);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", format!("={kind}"))?;
        interface.set_item("shape", (length,))?;
        // It is writable, since Rust never reads it again.
        interface.set_item("data", (address, false))?;
        Ok(interface)
    }
}

/// The first fields of `ArrowSchema`, in Arrow's C data interface.
#[repr(C)]
struct Schema {
    format: *const std::ffi::c_char,
}

/// The first fields of `ArrowArray`.
#[repr(C)]
struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    buffer_count: i64,
    child_count: i64,
    buffers: *const *const c_void,
}

/// What `__arrow_c_array__` returns. The memory stays for as long as the capsules do.
#[derive(FromPyObject)]
pub struct ArrowStrings<'py>(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>);

impl ArrowStrings<'_> {
    /// The texts of an array of large strings without nulls.
    pub fn texts(&self) -> PyResult<Vec<&str>> {
        let schema = self.0.pointer_checked(Some(c"arrow_schema"))?.cast::<Schema>();
        let array = self.1.pointer_checked(Some(c"arrow_array"))?.cast::<Array>();
        // SAFETY: capsules of these names hold these structs, and a format is a C string.
        let (format, array) = unsafe { (std::ffi::CStr::from_ptr(schema.as_ref().format), array.as_ref()) };
        if format != c"U" || array.null_count > 0 {
            return Err(PyValueError::new_err("the Arrow array must hold large strings, and no nulls"));
        }
        if array.length == 0 {
            return Ok(Vec::new());
        }
        // SAFETY: such an array's second buffer has `offset + length + 1` aligned offsets.
        let offsets = unsafe {
            let first = (*array.buffers.add(1)).cast::<i64>().add(array.offset as usize);
            std::slice::from_raw_parts(first, array.length as usize + 1)
        };
        let bytes = match offsets[offsets.len() - 1] as usize {
            0 => &[],
            // SAFETY: its third buffer reaches to the last offset, and is not null if that is above 0.
            end => unsafe { std::slice::from_raw_parts((*array.buffers.add(2)).cast::<u8>(), end) },
        };
        let texts = offsets
            .windows(2)
            .map(|ends| simdutf8::basic::from_utf8(bytes.get(ends[0] as usize..ends[1] as usize)?).ok());
        texts
            .collect::<Option<_>>()
            .ok_or_else(|| PyValueError::new_err("the Arrow array is not valid UTF-8"))
    }
}
