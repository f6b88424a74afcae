use pyo3::prelude::*;
use stipule::{Verdict, view};

use crate::json;

/// The end of a call. Each part is converted only if it is asked for.
#[pyclass(frozen, module = "stipule")]
pub struct Answer(pub stipule::Answer);

impl Answer {
    fn verdict(&self) -> Option<&Verdict> {
        self.0.verdict.as_deref()
    }
}

#[pymethods]
impl Answer {
    #[getter]
    fn ok(&self) -> bool {
        !self.0.status().is_error()
    }

    #[getter]
    fn status(&self) -> String {
        self.0.status().to_string()
    }

    #[getter]
    fn stage(&self) -> String {
        self.0.stage().to_string()
    }

    #[getter]
    fn text(&self) -> String {
        view::text_of(&self.0)
    }

    #[getter]
    fn value(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        json::load(py, self.0.value().json())
    }

    #[getter]
    fn problems(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        json::read(py, self.verdict().map_or(&[][..], |verdict| &verdict.problems))
    }

    #[getter]
    fn bound(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        json::read(py, self.verdict().map_or(&[][..], |verdict| &verdict.bound))
    }

    #[getter]
    fn call_first(&self) -> Vec<String> {
        self.verdict().map(|verdict| verdict.call_first.clone()).unwrap_or_default()
    }

    #[getter]
    fn retry_after(&self) -> Option<u64> {
        self.verdict()?.retry_after
    }

    #[getter]
    fn proposal(&self) -> Option<&str> {
        self.verdict()?.proposal.as_deref()
    }

    #[getter]
    fn receipt(&self) -> Option<&str> {
        Some(&self.verdict()?.receipt.as_ref()?.0)
    }

    #[getter]
    fn replayed(&self) -> bool {
        self.verdict().is_some_and(|verdict| verdict.replayed)
    }

    fn __repr__(&self) -> String {
        format!("<Answer {} {:?}>", self.0.status(), format!("{:.200}", self.text()))
    }
}
