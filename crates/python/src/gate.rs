use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use stipule::view::Item;
use stipule::{Caller, Contract, Decided, Definition, Receipt, Store, TaskId};
use stipule_project::Project;

use crate::engine::{Engine, Runtime};
use crate::task::Task;
use crate::{gate_error, json};

/// The value of `state` that keeps nothing after the process.
const IN_MEMORY: &str = ":memory:";

#[pyclass(frozen, module = "stipule._native")]
pub struct Gate(Arc<Engine>);

#[pymethods]
impl Gate {
    #[new]
    fn new(
        py: Python<'_>,
        path: Option<PathBuf>,
        text: &str,
        functions: &str,
        state: Option<&str>,
    ) -> PyResult<Self> {
        crate::log::start();
        let start = async {
            let project = match &path {
                Some(path) => Project::at(path)?,
                None => Project::new(Contract::parse("<contract>", text), None),
            };
            let project = project.with_functions(Definition::parse_list(functions)?);
            let store = if state == Some(IN_MEMORY) { Store::memory() } else { project.store(state)? };
            let gateway = project.start_alone(project.gate(store).await?.build()).await?;
            // The program's own tools are its own to mend, and would otherwise just be missing.
            let catalog = gateway.gate().catalog();
            let is_own = |tool: &str| catalog.plan(tool).is_some_and(|plan| !gateway.runs(plan));
            if let Some(fault) = catalog.faults().iter().find(|fault| is_own(&fault.tool)) {
                gateway.stop().await;
                anyhow::bail!("the tool `{}` cannot be used: {}", fault.tool, fault.reason);
            }
            Ok(gateway)
        };
        let runtime = Runtime::new()?;
        let gateway = runtime.wait(py, start)?.map_err(gate_error)?;
        Ok(Self(Engine::new(gateway, runtime)))
    }

    fn task(
        &self,
        py: Python<'_>,
        id: Option<String>,
        caller: &Bound<'_, PyAny>,
        outcomes: Option<Vec<String>>,
    ) -> PyResult<Task> {
        let caller: Caller = serde_json::from_str(&json::write(caller)?)
            .map_err(|error| gate_error(format_args!("`caller`: {error}")))?;
        let gate = self.0.gateway.gate();
        // A task that is taken up again may have been given outcomes before.
        let mut task = match id {
            Some(id) => gate.task(caller, TaskId::Named(id)).steered(),
            None => gate.task(caller, TaskId::fresh(rand::random())),
        };
        if let Some(outcomes) = outcomes {
            self.0.attempt(py, task.set_outcomes(&outcomes))?;
        }
        Ok(Task { engine: Arc::clone(&self.0), task })
    }

    fn pending(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        json::read(py, &self.0.attempt(py, self.0.gateway.gate().pending())?)
    }

    fn decide(&self, py: Python<'_>, proposal: &str, approves: bool, by: &str) -> PyResult<Py<PyAny>> {
        let decision = if approves { Decided::Approved } else { Decided::Denied };
        let decided = self.0.attempt(py, self.0.gateway.gate().decide(proposal, decision, by))?;
        json::read(py, &Item::from(decided.map_err(gate_error)?))
    }

    fn resolve(&self, py: Python<'_>, receipt: String, done: bool, by: &str) -> PyResult<Py<PyAny>> {
        let resolved = self.0.attempt(py, self.0.gateway.gate().resolve(&Receipt(receipt), done, by))?;
        json::read(py, &Item::from(resolved.map_err(gate_error)?))
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.close(py)
    }
}
