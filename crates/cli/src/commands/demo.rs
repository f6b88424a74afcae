//! `demo`: the same calls, sent to a child server directly and through a child gateway.

mod server;

use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use stipule::ToolResult;
use stipule_json::{Object, Raw};
use stipule_mcp::{Audience, Launch, Location, Request, Upstream};
use tokio::sync::watch;

pub use self::server::serve;
use crate::Report;
use crate::terminal::{self, BOLD, DIM, GREEN, RED, inert_lines};

const CONTRACT: &str = "\
version: 1
tools:
  find_customers:
    effect: read
    establishes:
      customer: {each: result.customers, key: item.id}
  get_customer:
    effect: read
    args:
      id: {from: customer}
  get_event:
    effect: read
    establishes:
      event: {key: args.event_id}
  create_reminder:
    effect: write
    requires: {event: args.event_id}
  send_mail:
    effect: write
";

const MAIL: &str = r#"{"to":"team@example.com","body":"The report is ready."}"#;

/// Each mistake, with the calls that make it.
const SCENES: [(&str, &[(&str, &str)]); 5] = [
    (
        "A misspelt flag (no contract needed)",
        &[("edit_file", r#"{"path":"notes.txt","text":"gone","dry_run":true}"#)],
    ),
    (
        "A wrong type (no contract needed)",
        &[("edit_file", r#"{"path":"plan.txt","text":"gone","dryRun":"yes"}"#)],
    ),
    ("A guessed id", &[("get_customer", r#"{"id":1001}"#)]),
    (
        "A write after a failed read",
        &[
            ("get_event", r#"{"event_id":"launch"}"#),
            ("create_reminder", r#"{"event_id":"launch","due":"09:00"}"#),
        ],
    ),
    ("A retry", &[("send_mail", MAIL), ("send_mail", MAIL)]),
];

pub async fn run() -> Result<Report> {
    let (program, folder) = (std::env::current_exe()?.into_os_string(), tempfile::tempdir()?);
    let contract = folder.path().join("stipule.yaml");
    std::fs::write(&contract, CONTRACT)?;
    let start = |name: &str, args: Vec<OsString>| {
        let launch = Launch { program: program.clone(), args, is_quiet: true, ..Launch::default() };
        Upstream::start(
            name.to_owned(),
            Location::Local(launch),
            None,
            watch::channel(Some(Audience::Many)).1,
        )
    };
    let gateway = [
        "run".into(),
        "-c".into(),
        contract.into(),
        "--state".into(),
        folder.path().into(),
        "--".into(),
        program.clone(),
    ];
    let ways = [
        ("Without", RED, start("server", vec!["demo-server".into()])),
        ("With", GREEN, start("gateway", gateway.into_iter().chain(["demo-server".into()]).collect())),
    ];

    let mut out = terminal::stdout();
    writeln!(out, "Each call goes to an example server twice: directly, and through `stipule run`.")?;
    for (title, calls) in SCENES {
        writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
        calls.iter().try_for_each(|(tool, arguments)| writeln!(out, "  {DIM}{tool} {arguments}{DIM:#}"))?;
        for (label, style, upstream) in &ways {
            let mut said = String::new();
            for (tool, arguments) in calls {
                said = call(upstream, tool, arguments).await?;
            }
            writeln!(out, "  {style}{label:<7}{style:#}  {}", inert_lines(wrapped(&said), 11))?;
            writeln!(
                out,
                "           {DIM}at the server:{DIM:#} {}",
                call(upstream, server::EFFECTS, "{}").await?
            )?;
        }
    }
    writeln!(
        out,
        "\n{BOLD}The contract for the last three{BOLD:#}\n  {}",
        inert_lines(CONTRACT.trim_end(), 2)
    )?;
    writeln!(out, "\nTry it on a server of your own:  stipule run -- COMMAND")?;
    for (.., upstream) in ways {
        upstream.stop().await;
    }
    Ok(Report::Clean)
}

async fn call(upstream: &Arc<Upstream>, tool: &str, arguments: &'static str) -> Result<String> {
    let request = Request::new(
        "tools/call",
        Object::new().with("name", tool).with("arguments", Raw::literal(arguments)),
    );
    let reply = upstream.request(&request, None).await?;
    Ok(ToolResult(reply.map_err(|error| anyhow!("{tool}: {error}"))?).text())
}

fn wrapped(text: &str) -> String {
    textwrap::fill(text, 88)
}
