//! A gateway on a runtime of its own, and how Python waits for it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use pyo3::prelude::*;
use stipule_gateway::Gateway;
use tokio::runtime::{Builder, Handle};

use crate::gate_error;

/// How often a waiting call looks for Ctrl-C.
const SIGNAL_CHECK: Duration = Duration::from_millis(100);

pub struct Runtime {
    pub handle: Handle,
    owned: Option<tokio::runtime::Runtime>,
    process: u32,
}

impl Runtime {
    pub fn new() -> PyResult<Self> {
        let runtime =
            Builder::new_multi_thread().worker_threads(1).thread_name("stipule").enable_all().build()?;
        Ok(Self { handle: runtime.handle().clone(), owned: Some(runtime), process: std::process::id() })
    }

    /// A child of `fork` has none of its parent's threads.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub fn check_process(&self) -> PyResult<()> {
        if self.is_inherited() {
            Err(gate_error("this gate was made before a fork; make one in each process"))
        } else {
            Ok(())
        }
    }

    /// Polls until it is ready, and lets other Python threads run if that takes any waiting.
    pub fn poll<T: Send>(
        &self,
        py: Python<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T> + Send,
    ) -> PyResult<T> {
        let entered = self.handle.enter();
        if let Poll::Ready(value) = poll(&mut Context::from_waker(Waker::noop())) {
            return Ok(value);
        }
        drop(entered);
        self.check_process()?;
        loop {
            match py.detach(|| {
                self.handle.block_on(async { tokio::time::timeout(SIGNAL_CHECK, poll_fn(&mut poll)).await })
            }) {
                Ok(value) => return Ok(value),
                Err(_) => py.check_signals()?,
            }
        }
    }

    pub fn wait<T: Send>(&self, py: Python<'_>, work: impl Future<Output = T> + Send) -> PyResult<T> {
        let mut work = pin!(work);
        self.poll(py, |context| work.as_mut().poll(context))
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        match self.owned.take() {
            Some(runtime) if !self.is_inherited() => runtime.shutdown_background(),
            inherited => std::mem::forget(inherited),
        }
    }
}

pub struct Engine {
    pub gateway: Arc<Gateway>,
    pub runtime: Runtime,
    is_closed: AtomicBool,
}

impl Engine {
    pub fn new(gateway: Arc<Gateway>, runtime: Runtime) -> Arc<Self> {
        Arc::new(Self { gateway, runtime, is_closed: AtomicBool::new(false) })
    }

    pub fn check_open(&self) -> PyResult<()> {
        if self.is_closed.load(Relaxed) { Err(gate_error("the gate is closed")) } else { Ok(()) }
    }

    /// Waits for an operation that may fail.
    pub fn attempt<T: Send, E: std::fmt::Display + Send>(
        &self,
        py: Python<'_>,
        work: impl Future<Output = Result<T, E>> + Send,
    ) -> PyResult<T> {
        self.check_open()?;
        self.runtime.wait(py, work)?.map_err(gate_error)
    }

    pub fn close(&self, py: Python<'_>) -> PyResult<()> {
        if self.is_closed.swap(true, Relaxed) || self.runtime.is_inherited() {
            return Ok(());
        }
        self.runtime.wait(py, self.gateway.stop())
    }
}
