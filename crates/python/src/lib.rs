//! `stipule._native`: the gate for Python. It converts values and waits, and decides nothing.
//!
//! Work is first polled on Python's own thread, since most calls end there without waiting.

mod answer;
mod engine;
mod gate;
mod job;
mod json;
mod log;
mod task;

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pyo3::create_exception!(
    stipule,
    GateError,
    PyException,
    "The contract, a server or the state cannot be used."
);

fn gate_error(error: impl std::fmt::Display) -> PyErr {
    GateError::new_err(format!("{error:#}"))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        GateError,
        answer::Answer,
        gate::Gate,
        job::{Errand, Job},
        task::Task,
    };
}
