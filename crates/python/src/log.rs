//! Passes the gate's warnings to Python's `logging`, from a thread that can wait for the GIL.

use std::io::Write;
use std::sync::Once;
use std::sync::mpsc::{SyncSender, sync_channel};

use pyo3::prelude::*;

/// More than these, unread, are dropped rather than hold up a call.
const BACKLOG: usize = 1024;

struct Lines(SyncSender<String>);

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        let _ = self.0.try_send(String::from_utf8_lossy(line).trim_end().to_owned());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn start() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let (sender, lines) = sync_channel::<String>(BACKLOG);
        let subscriber =
            tracing_subscriber::fmt().with_max_level(tracing::Level::WARN).without_time().with_level(false);
        let _ = subscriber.with_target(false).with_writer(move || Lines(sender.clone())).try_init();
        std::thread::spawn(move || {
            lines.into_iter().for_each(|line| _ = Python::try_attach(|py| _ = warn(py, &line)))
        });
    });
}

fn warn(py: Python<'_>, line: &str) -> PyResult<()> {
    py.import("logging")?
        .call_method1("getLogger", ("stipule",))?
        .call_method1("warning", ("%s", line))
        .map(drop)
}
