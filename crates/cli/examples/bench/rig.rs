//! Starts the backend and each gateway, on loopback.

use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A process that listens on `port`. It is ended when this is dropped.
pub struct Process {
    child: Child,
    pub port: u16,
    _folder: TempDir,
}

/// Where a gateway finds the backend: on a port, or as a child on stdio.
pub type Upstream = Option<u16>;

pub fn stipule_binary() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.parent().and_then(Path::parent).context("no target folder")?.join("stipule"))
}

/// Beside the binary, because /tmp may be in memory, where an fsync costs nothing.
pub fn scratch_folder() -> Result<TempDir> {
    Ok(tempfile::tempdir_in(stipule_binary()?.with_file_name(""))?)
}

/// Port 0 is stdio.
pub fn backend_command(port: u16, workload: Option<&str>) -> Result<Vec<String>> {
    let words = [std::env::current_exe()?.to_string_lossy().into_owned(), format!("--backend={port}")];
    Ok(words.into_iter().chain(workload.map(|name| format!("--workload={name}"))).collect())
}

pub fn write_contract(folder: &Path, server: &Value, rest: &str) -> Result<()> {
    let contract =
        format!("version: 1\nname: bench-{}\nservers:\n  backend: {server}\n{rest}", fastrand::u64(..));
    Ok(std::fs::write(folder.join("stipule.yaml"), contract)?)
}

impl Process {
    /// `prepare` is given a free port and a folder of its own.
    fn start(prepare: impl FnOnce(u16, &Path) -> Result<Command>) -> Result<Self> {
        let folder = scratch_folder()?;
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut command = prepare(port, folder.path())?;
        let child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .with_context(|| format!("cannot start {command:?}"))?;
        let process = Self { child, port, _folder: folder };
        for _ in 0..500 {
            if TcpStream::connect(("127.0.0.1", port)).is_ok() {
                return Ok(process);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        bail!("{command:?} never listened")
    }

    pub fn backend(workload: Option<&str>) -> Result<Self> {
        Self::start(|port, _| {
            let mut backend = Command::new(std::env::current_exe()?);
            backend.args(backend_command(port, workload)?.iter().skip(1));
            Ok(backend)
        })
    }

    /// The tests' server, which is an issuer of JWTs too.
    pub fn issuer() -> Result<Self> {
        Self::start(|port, _| {
            Ok(command(std::env::current_exe()?.with_file_name("fixture"), ["--http", &port.to_string()]))
        })
    }

    /// `rules` is the rest of the contract, and `state` a PostgreSQL URL.
    pub fn stipule(upstream: Upstream, is_modern: bool, rules: &str, state: Option<&str>) -> Result<Self> {
        Self::start(|port, folder| {
            let protocol = if is_modern { "modern" } else { "legacy" };
            let server = match upstream {
                Some(backend) => {
                    json!({"url": format!("http://127.0.0.1:{backend}/mcp"), "protocol": protocol})
                }
                None => {
                    json!({"command": backend_command(0, None)?, "protocol": protocol})
                }
            };
            write_contract(folder, &server, rules)?;
            let mut command = command(
                stipule_binary()?,
                ["serve", "--listen", &port.to_string(), "--state", state.unwrap_or(".")],
            );
            command.current_dir(folder);
            Ok(command)
        })
    }

    pub fn mcp_proxy(upstream: Upstream) -> Result<Self> {
        Self::start(|port, folder| {
            let backend = match upstream {
                Some(backend) => format!("transport = 'http'\nurl = 'http://127.0.0.1:{backend}/mcp'"),
                None => format!(
                    "transport = 'stdio'\ncommand = '{}'\nargs = ['--backend', '0']",
                    std::env::current_exe()?.display()
                ),
            };
            let settings = format!(
                "[proxy]\nname = 'bench'\nseparator = '_'\n[proxy.listen]\nhost = '127.0.0.1'\nport = {port}\n\
                 [observability]\nlog_level = 'error'\n[[backends]]\nname = 'b'\n{backend}\n"
            );
            let file = folder.join("proxy.toml");
            std::fs::write(&file, settings)?;
            Ok(command("mcp-proxy", ["--config", &file.to_string_lossy()]))
        })
    }

    pub fn nginx(backend: u16) -> Result<Self> {
        Self::start(|port, folder| {
            let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
                .map(|kind| format!("{kind}_temp_path {kind};"))
                .concat();
            let settings = format!(
                "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 8192; }}
                 http {{ access_log off; {paths} keepalive_requests 100000000;
                   upstream backend {{ server 127.0.0.1:{backend}; keepalive 1024; keepalive_requests 100000000; }}
                   server {{ listen 127.0.0.1:{port}; location / {{
                     proxy_pass http://backend; proxy_http_version 1.1; proxy_set_header Connection '';
                     client_max_body_size 64m; client_body_buffer_size 8m; proxy_max_temp_file_size 0; proxy_buffer_size 128k; proxy_buffers 4 128k; }} }} }}"
            );
            std::fs::write(folder.join("nginx.conf"), settings)?;
            Ok(command("nginx", ["-p", &folder.to_string_lossy(), "-c", "nginx.conf", "-e", "stderr"]))
        })
    }

    /// Its resident memory, in MB.
    pub fn memory(&self) -> Option<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).ok()?;
        let kib: f64 = status
            .lines()
            .find_map(|line| line.strip_prefix("VmRSS:"))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()?;
        Some(kib * 1024.0 / 1e6)
    }

    /// The processor time that it has used, in seconds.
    pub fn cpu(&self) -> f64 {
        let threads =
            std::fs::read_dir(format!("/proc/{}/task", self.child.id())).into_iter().flatten().flatten();
        let nanoseconds = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("schedstat"))
                .ok()?
                .split(' ')
                .next()?
                .parse::<f64>()
                .ok()
        };
        threads.filter_map(nanoseconds).sum::<f64>() / 1e9
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

pub fn command<const N: usize>(program: impl Into<PathBuf>, args: [&str; N]) -> Command {
    let mut command = Command::new(program.into());
    command.args(args);
    command
}
