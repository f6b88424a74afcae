//! `login` and `logout`.

use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use stipule_mcp::Remote;
use stipule_oauth::{LoginOptions, Vault};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::Report;
use crate::options::Options;
use crate::terminal::{self, inert};

const PATIENCE: Duration = Duration::from_secs(10 * 60);
const CALLBACK: &str = "/callback";

#[derive(clap::Args)]
pub struct Server {
    /// Its name in the contract, or its URL
    server: String,
}

impl Server {
    fn vault(&self, options: &Options) -> Result<Vault> {
        let remote = if self.server.contains("://") {
            Remote::new(&self.server, []).map_err(anyhow::Error::msg)?
        } else {
            options.project()?.remote(&self.server)?
        };
        Ok(Vault::for_url(&remote.url())?)
    }

    pub async fn log_out(self, options: &Options) -> Result<Report> {
        let was_there = self.vault(options)?.forget().await?;
        if options.json {
            terminal::print_json(&serde_json::json!({"forgotten": was_there}))?;
        } else {
            writeln!(
                terminal::stdout(),
                "{}",
                if was_there { "Its tokens are forgotten." } else { "There was no login." }
            )?;
        }
        Ok(Report::Clean)
    }
}

#[derive(clap::Args)]
pub struct Login {
    #[command(flatten)]
    server: Server,
    /// A client that is already registered; its secret, if any, goes in STIPULE_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// Where you host a Client ID Metadata Document
    #[arg(long, value_name = "URL", conflicts_with = "client_id")]
    client_metadata_url: Option<String>,
    /// A scope to ask for, beside those that the server asks for; may be repeated
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// The port of the redirect, http://127.0.0.1:PORT/callback [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Let the server name an authorization server at a private address
    #[arg(long)]
    private_network: bool,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
}

impl Login {
    pub async fn run(self, options: &Options) -> Result<Report> {
        let Self { server, client_id, client_metadata_url, scopes, port, private_network, no_browser } = self;
        let listener = TcpListener::bind(("127.0.0.1", port.unwrap_or(0)))
            .await
            .context("cannot listen for the redirect")?;
        let origin = format!("http://{}", listener.local_addr()?);
        let client_secret = std::env::var("STIPULE_CLIENT_SECRET").ok().filter(|_| client_id.is_some());
        let introduction = LoginOptions {
            client_id,
            client_secret,
            client_metadata_url,
            scopes,
            on_private_network: private_network,
        };
        let login =
            stipule_oauth::Login::begin(server.vault(options)?, &format!("{origin}{CALLBACK}"), introduction)
                .await?;

        anstream::eprintln!(
            "Log in at\n\n  {}\n\nIf your browser is on another machine, paste here the address that it ends on.",
            inert(login.url())
        );
        // The address is the authorization server's, and a browser would open other kinds too.
        if !no_browser && stipule_mcp::is_confidential(login.url()) {
            let url = login.url().to_owned();
            std::thread::spawn(move || webbrowser::open(&url));
        }
        let redirected_to = tokio::select! {
            path = await_redirect(&listener) => origin + &path?,
            Some(url) = await_paste() => url,
            () = tokio::time::sleep(PATIENCE) => anyhow::bail!("nobody logged in within ten minutes"),
        };
        let scopes = login.finish(&redirected_to).await?;
        if options.json {
            terminal::print_json(&serde_json::json!({"scopes": scopes}))?;
        } else {
            writeln!(terminal::stdout(), "Logged in. Running gateways take this up by themselves.")?;
        }
        Ok(Report::Clean)
    }
}

async fn await_paste() -> Option<String> {
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    loop {
        let line = lines.next_line().await.ok()??;
        if line.contains(CALLBACK) {
            return Some(line.trim().to_owned());
        }
    }
}

/// The path and query that the browser comes back with. It may open other connections, and ask for an icon.
async fn await_redirect(listener: &TcpListener) -> Result<String> {
    let (found, mut redirects) = mpsc::unbounded_channel();
    loop {
        let stream = tokio::select! {
            accepted = listener.accept() => accepted?.0,
            Some(path) = redirects.recv() => return Ok(path),
        };
        let found = found.clone();
        tokio::spawn(async move {
            let path = std::sync::OnceLock::new();
            let service = service_fn(|request| {
                path.get_or_init(|| request.uri().to_string());
                async {
                    Ok::<_, Infallible>(hyper::Response::new(
                        "You can close this tab, and go back to the terminal.".to_owned(),
                    ))
                }
            });
            let _ =
                http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
            path.into_inner().filter(|path| path.starts_with(CALLBACK)).map(|path| found.send(path))
        });
    }
}
