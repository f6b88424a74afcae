//! Signals. Each is caught from the moment that its function is called.

use std::io;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Ready once the process is asked to stop.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        Ok(async move {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// SIGHUP, where there is such a thing. By default it is left alone, and ends the process with its terminal.
#[derive(Default)]
pub struct Hangups(#[cfg(unix)] Option<Signal>);

impl Hangups {
    pub fn caught() -> io::Result<Self> {
        #[cfg(unix)]
        return Ok(Self(Some(signal(SignalKind::hangup())?)));
        #[cfg(not(unix))]
        Ok(Self())
    }

    pub async fn next(&mut self) {
        #[cfg(unix)]
        if let Some(signal) = &mut self.0 {
            signal.recv().await;
            return;
        }
        std::future::pending().await
    }
}
