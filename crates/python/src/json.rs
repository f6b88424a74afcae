//! Between Python's values and JSON text.

use std::fmt::Write;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};
use stipule::Raw;

/// Deeper than the gate takes, so that it gives the refusal. A value that holds itself stops here.
const MAX_DEPTH: usize = 2 * stipule_json::MAX_DEPTH;

pub fn load(py: Python<'_>, json: &str) -> PyResult<Py<PyAny>> {
    static FROM_JSON: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    Ok(FROM_JSON.import(py, "pydantic_core", "from_json")?.call1((json,))?.unbind())
}

pub fn read(py: Python<'_>, value: &(impl serde::Serialize + ?Sized)) -> PyResult<Py<PyAny>> {
    load(py, Raw::of(value).json())
}

pub fn write(value: &Bound<'_, PyAny>) -> PyResult<String> {
    let mut json = String::with_capacity(512);
    append(value, 0, &mut json).map(|()| json)
}

/// Plain values are written here, which saves a call into Python. pydantic writes the rest.
fn append(value: &Bound<'_, PyAny>, depth: usize, out: &mut String) -> PyResult<()> {
    if depth > MAX_DEPTH {
        return Err(PyValueError::new_err(format!("the value is nested more than {MAX_DEPTH} deep")));
    }
    if let Ok(text) = value.cast_exact::<PyString>() {
        stipule_json::write_string(text.to_str()?, out);
    } else if let Some(number) =
        value.cast_exact::<PyInt>().ok().and_then(|number| number.extract::<i64>().ok())
    {
        let _ = write!(out, "{number}");
    } else if let Ok(flag) = value.cast_exact::<PyBool>() {
        out.push_str(if flag.is_true() { "true" } else { "false" });
    } else if value.is_none() {
        out.push_str("null");
    } else if let Some(number) =
        value.cast_exact::<PyFloat>().ok().and_then(|number| serde_json::Number::from_f64(number.value()))
    {
        let _ = write!(out, "{number}");
    } else if let Ok(items) = value.cast_exact::<PyList>() {
        out.push('[');
        for (at, item) in items.iter().enumerate() {
            out.push_str(if at == 0 { "" } else { "," });
            append(&item, depth + 1, out)?;
        }
        out.push(']');
    } else if let Ok(members) = value.cast_exact::<PyDict>() {
        let start = out.len();
        out.push('{');
        for (at, (name, member)) in members.iter().enumerate() {
            let Ok(name) = name.cast_exact::<PyString>() else {
                out.truncate(start);
                return append_by_pydantic(value, out);
            };
            out.push_str(if at == 0 { "" } else { "," });
            stipule_json::write_string(name.to_str()?, out);
            out.push(':');
            append(&member, depth + 1, out)?;
        }
        out.push('}');
    } else {
        append_by_pydantic(value, out)?;
    }
    Ok(())
}

fn append_by_pydantic(value: &Bound<'_, PyAny>, out: &mut String) -> PyResult<()> {
    static TO_JSON: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let (py, options) = (value.py(), PyDict::new(value.py()));
    options.set_item("inf_nan_mode", "strings")?;
    let json = TO_JSON.import(py, "pydantic_core", "to_json")?.call((value,), Some(&options))?;
    out.push_str(&String::from_utf8_lossy(json.extract()?));
    Ok(())
}
