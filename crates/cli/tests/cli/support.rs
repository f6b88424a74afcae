//! A folder with a contract, a state and the fixture's record of effects, and ways to run things in it.

mod api;
mod client;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub use self::api::Api;
pub use self::client::{Client, LEGACY, MODERN, http, http_text, open_stream};

pub const PATIENCE: Duration = Duration::from_secs(40);

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The binary under test. `STIPULE` names another, such as a release build.
pub fn binary() -> String {
    std::env::var("STIPULE").unwrap_or_else(|_| env!("CARGO_BIN_EXE_stipule").to_owned())
}

/// `STIPULE_TEST_THREADS` sets the `--threads` of every `serve`.
fn threads() -> Option<String> {
    std::env::var("STIPULE_TEST_THREADS").ok().map(|count| format!("--threads={count}"))
}

/// `cargo test` builds it, with the other examples.
pub fn fixture() -> String {
    let path = Path::new(env!("CARGO_BIN_EXE_stipule")).with_file_name("examples").join("fixture");
    path.to_str().unwrap().to_owned()
}

/// Waits for something that another process does.
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let give_up = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < give_up, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn is_alive(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    !matches!(state.trim_ascii().first(), None | Some(b'Z'))
}

/// The status of a tool's result. One without a verdict is `PASSED`.
pub fn status(result: &Value) -> &str {
    verdict(result)["status"].as_str().unwrap_or("PASSED")
}

pub fn verdict(result: &Value) -> &Value {
    &result["_meta"]["stipule/verdict"]
}

pub fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {result}"))
}

/// Tools with these names that take any arguments, as the fixture's `--tools`.
pub fn open_tools(names: &[&str]) -> String {
    names
        .iter()
        .map(|name| json!({"name": name, "inputSchema": {"type": "object", "additionalProperties": true}}))
        .collect::<Value>()
        .to_string()
}

/// A process that is killed when this is dropped.
pub struct Process {
    pub child: Child,
    pub port: u16,
}

impl Process {
    pub fn url(&self) -> String {
        format!("http://localhost:{}/mcp", self.port)
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -s {name} {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn exit_code(&mut self) -> Option<i32> {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {}{}", self.out, self.err))
    }
}

pub struct Sandbox {
    folder: TempDir,
    pub env: Vec<(String, String)>,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new() }
    }

    /// With `stipule.yaml`: the fixture as its one server, then `rest`.
    pub fn with_contract(fixture_flags: &[&str], rest: &str) -> Self {
        let sandbox = Self::new();
        sandbox.write(
            "stipule.yaml",
            &format!("version: 1\nservers:\n  fixture: {}\n{rest}", sandbox.server(fixture_flags)),
        );
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: &str) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// What the fixture has done, a line each.
    pub fn effects(&self) -> Vec<String> {
        self.read("effects").lines().map(str::to_owned).collect()
    }

    pub fn fixture_command(&self, flags: &[&str]) -> Vec<String> {
        [&fixture(), "--effects", self.path("effects").to_str().unwrap()]
            .iter()
            .chain(flags)
            .map(|word| (*word).to_owned())
            .collect()
    }

    /// A contract's entry for the fixture on stdio.
    pub fn server(&self, flags: &[&str]) -> Value {
        json!({"command": self.fixture_command(flags)})
    }

    pub fn remote_fixture(&self, port: u16, flags: &[&str]) -> Process {
        let command = self.fixture_command(flags);
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .args(["--http", &port.to_string()])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port =
            BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        Process { child, port }
    }

    pub fn stipule(&self, args: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new(binary());
        command
            .args(args.iter().map(AsRef::as_ref))
            .current_dir(self.folder.path())
            .env_remove("CLAUDE_CODE_SESSION_ID");
        command
            .env("STIPULE_STATE", self.path("state"))
            .env("STIPULE_LOGINS", self.path("logins"))
            .envs(self.env.iter().cloned());
        command
    }

    /// Runs a command to its end.
    pub fn run(&self, args: &[impl AsRef<str>]) -> Ran {
        let output = self.stipule(args).stdin(Stdio::null()).output().unwrap();
        Ran {
            code: output.status.code().unwrap(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    fn log_file(&self, name: &str) -> std::fs::File {
        std::fs::File::options().create(true).append(true).open(self.path(name)).unwrap()
    }

    /// `stipule run`, and a client that has not yet said anything.
    pub fn silent_client(&self, revision: &'static str, args: &[impl AsRef<str>]) -> Client {
        let args: Vec<&str> = ["run"].into_iter().chain(args.iter().map(AsRef::as_ref)).collect();
        let child = self
            .stipule(&args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(self.log_file("log"))
            .spawn()
            .unwrap();
        Client::on_stdio(Process { child, port: 0 }, revision)
    }

    /// `stipule run` on the sandbox's contract, with a client.
    pub fn client(&self, revision: &'static str) -> Client {
        self.silent_client(revision, &[] as &[&str]).greeted()
    }

    /// `stipule serve` on the sandbox's contract.
    pub fn serve(&self) -> Process {
        self.serve_with(&[])
    }

    /// What its gateways have logged.
    pub fn logs(&self) -> String {
        let names = std::fs::read_dir(self.folder.path())
            .unwrap()
            .map(|file| file.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name == "log" || name.starts_with("log-")).map(|name| self.read(&name)).collect()
    }

    pub fn serve_with(&self, flags: &[&str]) -> Process {
        let log = format!("log-{}", fastrand::u64(..));
        let child = self
            .stipule(&["serve", "--listen", "127.0.0.1:0"])
            .args(flags)
            .args(threads())
            .stderr(self.log_file(&log))
            .spawn()
            .unwrap();
        let mut process = Process { child, port: 0 };
        eventually("the gateway listens", || {
            assert!(process.child.try_wait().unwrap().is_none(), "{}", self.read(&log));
            let port = self
                .read(&log)
                .split_once("://127.0.0.1:")
                .and_then(|(_, rest)| rest.split_once('/')?.0.parse().ok());
            port.inspect(|port| process.port = *port).is_some()
        });
        process
    }
}
