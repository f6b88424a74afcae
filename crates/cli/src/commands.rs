mod call;
mod check;
mod console;
mod demo;
mod diff;
mod export;
mod init;
mod lab;
mod lock;
mod log;
mod login;
mod operate;
mod replay;
mod route;
mod run;
mod serve;
mod test;

use std::io::Write;

use anyhow::Result;
use clap::CommandFactory;
use stipule::Decided;
use stipule_core::contract::Document;
use stipule_core::contract::file::File;
use tokio::runtime::{Builder, Runtime};

use crate::options::Options;
use crate::{Cli, Report};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Be the gateway on stdio, for one client
    Run(run::Run),
    /// Be the gateway on Streamable HTTP, at /mcp
    Serve(serve::Serve),
    /// Make one call through the gate
    Call(call::Call),
    /// Show the same bad calls with and without the gate
    Demo,
    /// Write a starting contract and its lock, from a command, a URL or a client's configuration
    Init(init::Init),
    /// Record the servers' definitions, which are then the only ones that a model sees
    Lock(crate::options::Target),
    /// Show what changed between two versions of the tools, and what that breaks
    Diff(diff::Diff),
    /// Lint the contract and its tools, and find stale names and invalid calls in prompts
    Check(check::Check),
    /// Run contract tests: calls, canned results and expected verdicts
    Test(test::Test),
    /// Judge recorded conversations, to see what the contract would refuse
    Replay(replay::Replay),
    /// Print the definitions that a model is shown, in a provider's format
    Export(export::Export),
    /// Bind a user's sentence to a call, by the contract's routes
    Route(route::Route),
    /// List the calls that wait for approval, and the writes whose outcome is unknown
    Pending,
    /// Let a proposed call run once
    Approve(operate::Decide),
    /// Refuse a proposed call
    Deny(operate::Decide),
    /// Say whether a write with an unknown outcome happened
    Resolve(operate::Resolve),
    /// Print the journal
    Log(log::Log),
    /// Show the queue, refusals, tasks and the contract in a browser
    Console(console::Console),
    /// Log in to a server that uses OAuth
    Login(login::Login),
    /// Forget a server's login
    Logout(login::Server),
    /// Measure what a tool's words, or its contract, do to a model
    #[command(subcommand)]
    Lab(lab::Lab),
    /// Print the JSON Schema of a kind of file, for editors, or the HTTP API's OpenAPI document
    Schema {
        #[arg(value_parser = ["contract", "tests", "experiment", "openapi"], default_value = "contract")]
        format: String,
    },
    /// Print a script that completes commands in a shell
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    DemoServer,
}

impl Command {
    pub fn is_gateway(&self) -> bool {
        matches!(self, Self::Run(_) | Self::Serve(_))
    }

    pub fn runtime(&self) -> std::io::Result<Runtime> {
        let threads = if let Self::Serve(serve) = self { serve.threads() } else { 1 };
        if threads == 1 {
            Builder::new_current_thread().enable_all().build()
        } else {
            Builder::new_multi_thread().worker_threads(threads).enable_all().build()
        }
    }

    pub async fn run(self, options: &Options) -> Result<Report> {
        match self {
            Self::Run(run) => run.run(options).await,
            Self::Serve(serve) => serve.run(options).await,
            Self::Call(call) => call.run(options).await,
            Self::Demo => demo::run().await,
            Self::Init(init) => init.run(options).await,
            Self::Lock(target) => lock::run(options, &target).await,
            Self::DemoServer => demo::serve(),
            Self::Schema { format } => {
                let schema = match &*format {
                    "tests" => Document::json_schema::<test::TestFile>(),
                    "experiment" => Document::json_schema::<stipule_lab::file::File>(),
                    "openapi" => stipule_gateway::http::openapi(),
                    _ => Document::json_schema::<File>(),
                };
                crate::terminal::print_json(&schema).map(|()| Report::Clean)
            }
            Self::Diff(diff) => diff.run(options).await,
            Self::Check(check) => check.run(options).await,
            Self::Test(test) => test.run(options).await,
            Self::Replay(replay) => replay.run(options).await,
            Self::Export(export) => export.run(options).await,
            Self::Route(route) => route.run(options),
            Self::Lab(lab) => lab.run(options).await,
            Self::Pending => operate::pending(options).await,
            Self::Approve(decide) => decide.run(options, Decided::Approved).await,
            Self::Deny(decide) => decide.run(options, Decided::Denied).await,
            Self::Resolve(resolve) => resolve.run(options).await,
            Self::Log(log) => log.run(options).await,
            Self::Console(console) => console.run(options).await,
            Self::Login(login) => login.run(options).await,
            Self::Logout(server) => server.log_out(options).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "stipule", &mut script);
                Ok(std::io::stdout().write_all(&script).map(|()| Report::Clean)?)
            }
        }
    }
}
