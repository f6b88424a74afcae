//! A server on stdio, in a process group of its own.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::router::Router;
use crate::{Line, Lines, Malformed, write_lines};

/// How long a server gets to exit after its input closes, and again after SIGTERM.
const GRACE: Duration = Duration::from_millis(750);

/// How to start a server.
#[derive(Clone, Default)]
pub struct Launch {
    /// The program.
    pub program: OsString,
    /// Its arguments.
    pub args: Vec<OsString>,
    /// Added to the gateway's own environment.
    pub env: Vec<(String, String)>,
    /// Variables of the gateway's own that it must not see.
    pub withheld: Vec<String>,
    /// Its working directory.
    pub cwd: Option<PathBuf>,
    /// Whether to discard its standard error, which it otherwise shares with the gateway.
    pub is_quiet: bool,
}

/// What a running server has seen cannot be withheld by restarting it.
impl PartialEq for Launch {
    fn eq(&self, other: &Self) -> bool {
        (&self.program, &self.args, &self.env, &self.cwd)
            == (&other.program, &other.args, &other.env, &other.cwd)
    }
}

pub(super) struct Process {
    input: mpsc::UnboundedSender<Bytes>,
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Process {
    pub fn spawn(launch: &Launch, router: Arc<Router>) -> Result<Self, String> {
        let mut command = CommandWrap::with_new(&launch.program, |command| {
            // The state's address may hold a password, and a server has no business with the state.
            for variable in launch.withheld.iter().map(String::as_str).chain(["STIPULE_STATE"]) {
                command.env_remove(variable);
            }
            command.args(&launch.args).envs(launch.env.iter().cloned());
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(if launch.is_quiet {
                Stdio::null()
            } else {
                Stdio::inherit()
            });
            if let Some(cwd) = &launch.cwd {
                command.current_dir(cwd);
            }
        });
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        let spawned = command.wrap(KillOnDrop).spawn();
        let mut child =
            spawned.map_err(|error| format!("cannot start `{}`: {error}", launch.program.display()))?;
        let (stdin, stdout) =
            child.stdin().take().zip(child.stdout().take()).ok_or("the process has no pipes")?;

        let (input, mut queue) = mpsc::unbounded_channel();
        let process = Self { input, stop: CancellationToken::new(), stopped: CancellationToken::new() };
        let (stop, stopped) = (process.stop.clone(), process.stopped.clone().drop_guard());
        let writer = write_lines(stdin, move |context, batch| queue.poll_recv_many(context, batch, 256));
        tokio::spawn(stop.clone().run_until_cancelled_owned(writer));
        let reader = tokio::spawn(read(stdout, Arc::clone(&router)));
        tokio::spawn(async move {
            attend(child, reader, &router, &stop).await;
            drop(stopped);
        });
        Ok(process)
    }

    pub fn send(&self, line: Bytes) -> bool {
        self.input.send(line).is_ok()
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }
}

async fn read(stdout: ChildStdout, router: Arc<Router>) {
    let mut lines = Lines::new(stdout);
    while let Some(line) = lines.next().await {
        match line {
            Line::Whole(line) => router.receive(line, None),
            // It may have been the answer to any of them.
            Line::TooLong => router.fail_all(&Malformed::too_large().error.to_string()),
        }
        tokio::task::coop::consume_budget().await;
    }
}

/// Waits for the server to end or to be stopped, then ends whatever is left of its group.
async fn attend(
    mut child: Box<dyn ChildWrapper>,
    mut reader: tokio::task::JoinHandle<()>,
    router: &Router,
    stop: &CancellationToken,
) {
    let _undertaker = child.id().and_then(undertaker);
    tokio::select! {
        // Its last answers may still be in the pipe, which a grandchild can hold open.
        _ = child.inner_mut().wait() => drop(timeout(GRACE / 4, &mut reader).await),
        _ = &mut reader => {}
        () = stop.cancelled() => {}
    }
    stop.cancel();
    let status = timeout(GRACE, child.inner_mut().wait()).await.ok().and_then(Result::ok);
    router.close(
        &status.map_or("the process stopped talking".to_owned(), |status| {
            format!("the process ended ({status})")
        }),
    );
    #[cfg(unix)]
    if child.signal(15).is_ok() {
        let _ = timeout(GRACE, child.inner_mut().wait()).await;
    }
    let _ = child.start_kill();
    let _ = timeout(GRACE, child.wait()).await;
    reader.abort();
}

/// A shell that kills the group if the gateway dies with no chance to, as under SIGKILL. It learns
/// of that when its input closes, and is itself killed when the handle is dropped.
fn undertaker(group: u32) -> Option<impl Send> {
    #[cfg(unix)]
    {
        let mut shell = tokio::process::Command::new("sh");
        shell.args([
            "-c",
            r#"read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0""#,
            &group.to_string(),
        ]);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.process_group(0).kill_on_drop(true).spawn().ok()
    }
    // A job object ends with the process that holds it.
    #[cfg(not(unix))]
    Some(group)
}
