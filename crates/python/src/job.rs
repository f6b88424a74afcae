//! A relay and its errands, as Python drives them.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use stipule::{Failure, Outcome, Plan, Raw, ToolResult};
use stipule_gateway::{Next, Relay};
use tokio::runtime::Handle;

use crate::answer::Answer;
use crate::engine::Engine;
use crate::{gate_error, json};

#[pyclass(frozen, module = "stipule._native")]
pub struct Job {
    relay: Mutex<Option<Relay>>,
    engine: Arc<Engine>,
}

impl Job {
    pub fn new(engine: &Arc<Engine>, relay: Relay) -> PyResult<Self> {
        engine.check_open().map(|()| Self { relay: Mutex::new(Some(relay)), engine: Arc::clone(engine) })
    }

    fn poll_next(&self, context: &mut Context<'_>) -> Poll<Next> {
        self.relay.lock().as_mut().map_or(Poll::Ready(Next::Ended), |relay| relay.poll_next(context))
    }
}

#[pymethods]
impl Job {
    /// Waits for the next step.
    fn next(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        step(py, self.engine.runtime.poll(py, |context| self.poll_next(context))?)
    }

    /// The next step, if it is ready. If not, `wake` is called from another thread once it may be.
    fn poll(&self, py: Python<'_>, wake: Py<PyAny>) -> PyResult<Option<Py<PyAny>>> {
        let runtime = &self.engine.runtime;
        let (waker, _entered) =
            (Waker::from(Arc::new(Callback(wake, runtime.handle.clone()))), runtime.handle.enter());
        match self.poll_next(&mut Context::from_waker(&waker)) {
            Poll::Ready(next) => step(py, next).map(Some),
            Poll::Pending => runtime.check_process().map(|()| None),
        }
    }

    /// Leaves it. A write that has begun still goes on to its answer.
    fn cancel(&self) {
        if let Some(relay) = self.relay.lock().take() {
            // What is dropped unfinished is settled on the runtime.
            let _entered = self.engine.runtime.handle.enter();
            drop(relay);
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.cancel();
    }
}

struct Callback(Py<PyAny>, Handle);

impl Wake for Callback {
    fn wake(self: Arc<Self>) {
        // Whoever wakes may hold a lock that the thread with the GIL is waiting for.
        self.1.clone().spawn_blocking(move || Python::try_attach(|py| _ = self.0.call0(py)));
    }
}

fn step(py: Python<'_>, next: Next) -> PyResult<Py<PyAny>> {
    match next {
        Next::Run(errand) => Errand {
            plan: Arc::clone(&errand.plan),
            arguments: errand.arguments.clone(),
            must_finish: errand.must_finish,
            unreported: Mutex::new(Some(errand)),
        }
        .into_py_any(py),
        Next::Answer(answer) => Answer(answer).into_py_any(py),
        Next::Turn(turn) => {
            let turn = turn.map_err(|error| PyValueError::new_err(error.to_string()))?;
            let calls = turn
                .calls
                .into_iter()
                .map(|call| (call.id, call.tool, call.arguments.to_string(), Answer(call.answer)));
            (
                json::load(py, Raw::array(&turn.messages).json())?,
                calls.collect::<Vec<_>>(),
                turn.done,
                turn.text,
            )
                .into_py_any(py)
        }
        Next::Ended => Err(gate_error("the call has already ended")),
    }
}

#[pyclass(frozen, weakref, module = "stipule._native")]
pub struct Errand {
    plan: Arc<Plan>,
    arguments: Raw,
    #[pyo3(get)]
    must_finish: bool,
    unreported: Mutex<Option<stipule_gateway::Errand>>,
}

impl Errand {
    fn report(&self, outcome: Outcome) -> PyResult<()> {
        let errand = self.unreported.lock().take();
        errand
            .map(|errand| errand.report(outcome))
            .ok_or_else(|| gate_error("this permit has already been finished"))
    }
}

#[pymethods]
impl Errand {
    #[getter]
    fn tool(&self) -> &str {
        self.plan.definition().name()
    }

    #[getter]
    fn arguments(&self) -> &str {
        self.arguments.json()
    }

    #[getter]
    fn is_write(&self) -> bool {
        self.plan.effect() != stipule::Effect::Read
    }

    #[getter]
    fn timeout(&self) -> Option<f64> {
        self.plan.timeout().as_ref().map(Duration::as_secs_f64)
    }

    fn succeed(&self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.report(Outcome::Answered(ToolResult::from_value(Raw::stored(json::write(value)?))))
    }

    fn fail(
        &self,
        status: &str,
        message: String,
        field: Option<String>,
        retry_after: Option<f64>,
    ) -> PyResult<()> {
        let status = Raw::of(status).decode().unwrap_or(stipule::Status::ToolError);
        self.report(Outcome::Failed(Failure { status, message, field, retry_after }))
    }

    fn crash(&self, detail: String) -> PyResult<()> {
        self.report(Outcome::Crashed(detail))
    }
}
