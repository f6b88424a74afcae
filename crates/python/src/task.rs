use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use stipule::view::Claim;
use stipule::{Format, Narrowing, Raw, Text};

use crate::answer::Answer;
use crate::engine::Engine;
use crate::job::Job;
use crate::json;

#[pyclass(frozen, module = "stipule._native")]
pub struct Task {
    pub engine: Arc<Engine>,
    pub task: stipule::Task,
}

fn format(name: &str) -> PyResult<Format> {
    name.parse().map_err(PyValueError::new_err)
}

/// A string is JSON already.
fn json_text(value: &Bound<'_, PyAny>) -> PyResult<Text> {
    Ok(match value.cast::<PyString>() {
        Ok(text) => text.to_str()?.into(),
        Err(_) => json::write(value)?.into(),
    })
}

#[pymethods]
impl Task {
    fn id(&self) -> Option<&str> {
        self.task.id().name()
    }

    fn outcome(&self, py: Python<'_>) -> PyResult<Option<String>> {
        self.engine.attempt(py, self.task.outcome())
    }

    fn hear(&self, py: Python<'_>, message: &str) -> PyResult<()> {
        self.engine.attempt(py, self.task.hear(message))
    }

    fn supply(&self, py: Python<'_>, fact: &str, key: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.engine.attempt(py, self.task.assert(fact, key, &Raw::stored(json::write(value)?)))
    }

    fn offer(&self, py: Python<'_>, name: &str, keeps_list: bool) -> PyResult<Py<PyAny>> {
        let narrowing = if keeps_list { Narrowing::Choice } else { Narrowing::List };
        json::load(
            py,
            Raw::from(self.engine.attempt(py, self.task.offer_as(format(name)?, narrowing))?).json(),
        )
    }

    fn offered(&self, py: Python<'_>, name: Option<&str>) -> PyResult<Vec<String>> {
        match name {
            Some(name) => self.engine.attempt(py, self.task.offered_names(format(name)?)),
            None => Ok(self
                .engine
                .attempt(py, self.task.offer())?
                .iter()
                .map(|plan| plan.name().to_owned())
                .collect()),
        }
    }

    fn export(&self, py: Python<'_>, name: &str) -> PyResult<Py<PyAny>> {
        json::read(py, &self.task.export(format(name)?))
    }

    fn claims(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        json::read(
            py,
            &self.engine.attempt(py, self.task.claims())?.into_iter().map(Claim::from).collect::<Vec<_>>(),
        )
    }

    fn route(&self, py: Python<'_>, sentence: &str) -> PyResult<Py<PyAny>> {
        json::read(py, &self.task.route(sentence))
    }

    fn call(
        &self,
        tool: String,
        arguments: &Bound<'_, PyAny>,
        key: Option<String>,
        shown_as: Option<&str>,
    ) -> PyResult<Job> {
        let (call, shown_as) = ((tool, json_text(arguments)?), shown_as.map(format).transpose()?);
        Job::new(&self.engine, self.engine.gateway.relay_call(self.task.clone(), call, key, shown_as))
    }

    fn refuse_unfinished(&self, tool: &str, stop_reason: &str, is_last: bool) -> Option<Answer> {
        self.task.refuse_unfinished(tool, stop_reason, is_last).map(Answer)
    }

    fn dispatch(&self, response: &Bound<'_, PyAny>) -> PyResult<Job> {
        Job::new(&self.engine, self.engine.gateway.relay_response(self.task.clone(), json_text(response)?))
    }
}
