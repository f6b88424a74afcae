//! Calls a second through the gateway, beside other gateways.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::load::{Load, with_id};
use crate::rig::{Process, Upstream, command};
use crate::{Options, median};

const EVIDENCE: &str = "
tools:
  orders:
    effect: read
    establishes:
      order: {each: result.orders, key: item.id}
  small:
    effect: write
    repeat: safe
    requires: {order: args.id}
    checks:
      - {that: 'args.limit <= order.total && order.status == \"paid\"', else: 'Not paid, or over {order.total}.'}
";
const DURABLE: &str = "tools: {small: {effect: write}}";

struct Contender {
    name: String,
    process: Process,
    load: Load,
}

impl Contender {
    fn new(name: impl Into<String>, process: Process, tool: &str, is_modern: bool) -> Self {
        let load = Load { is_modern, ..Load::new(process.port, tool) };
        Self { name: name.into(), process, load }
    }

    fn mcp_proxy(upstream: Upstream, tool: &str, is_modern: bool) -> Result<Self> {
        let mut contender =
            Self::new("mcp-proxy", Process::mcp_proxy(upstream)?, &format!("b_{tool}"), is_modern);
        contender.load.path = "/";
        Ok(contender)
    }

    async fn with_facts(upstream: Upstream, count: fn(u64) -> u64, argument: fn(u64) -> u64) -> Result<Self> {
        let mut contender = Self::new(
            format!("stipule, {} facts", count(0)),
            Process::stipule(upstream, false, EVIDENCE, None)?,
            "small",
            false,
        );
        Load { tool: "orders".to_owned(), arguments: with_id(count), ..contender.load.clone() }
            .once()
            .await?;
        contender.load.arguments = with_id(argument);
        Ok(contender)
    }

    async fn with_jwt(upstream: Upstream, issuer: &Process) -> Result<Self> {
        let (origin, url) = (format!("http://127.0.0.1:{}", issuer.port), "https://bench.example/mcp");
        let gateway = Process::stipule(
            upstream,
            false,
            &format!("access: {{url: '{url}', jwt: {{issuer: '{origin}'}}}}"),
            None,
        )?;
        let claims = serde_json::json!({"iss": origin, "aud": url, "sub": "agent", "scope": "stipule:call", "exp": u32::MAX, "more": "x".repeat(400)});
        let token = reqwest::Client::new()
            .post(origin + "/sign")
            .body(claims.to_string())
            .send()
            .await?
            .text()
            .await?;
        let mut contender = Self::new("stipule, with a JWT", gateway, "small", false);
        contender.load.headers = format!("authorization: Bearer {token}\r\n");
        Ok(contender)
    }

    async fn with_keys(upstream: Upstream, state: Option<&str>, keys: u64) -> Result<Self> {
        let contender = Self::new(
            format!("stipule, {keys} keys"),
            Process::stipule(upstream, false, DURABLE, state)?,
            "small",
            false,
        );
        contender.load.run(Duration::MAX, keys).await?;
        Ok(contender)
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let backend = Process::backend(None)?;
    let http = Some(backend.port);
    let unchecked = [
        ("small, HTTP upstream, 2025-11-25", http, "small", false),
        ("small, HTTP upstream, 2026-07-28", http, "small", true),
        ("64 KB result, HTTP upstream", http, "large", false),
        ("small, stdio upstream", None, "small", false),
        ("64 KB result, stdio upstream", None, "large", false),
    ];
    for (case, upstream, tool, is_modern) in unchecked.into_iter().filter(|(case, ..)| options.wants(case)) {
        let mut contenders = vec![
            Contender::new("stipule", Process::stipule(upstream, is_modern, "", None)?, tool, is_modern),
            Contender::mcp_proxy(upstream, tool, is_modern)?,
        ];
        contenders.extend(
            upstream
                .map(Process::nginx)
                .transpose()?
                .map(|nginx| Contender::new("nginx", nginx, tool, is_modern)),
        );
        race(case, &contenders, options).await?;
    }
    if let Some(case) = Some("JWTs").filter(|case| options.wants(case)) {
        let issuer = Process::issuer()?;
        let open = Contender::new("stipule", Process::stipule(http, false, "", None)?, "small", false);
        race(
            case,
            &[Contender::with_jwt(http, &issuer).await?, open, Contender::mcp_proxy(http, "small", false)?],
            options,
        )
        .await?;
    }
    if let Some(case) = Some("requires and checks").filter(|case| options.wants(case)) {
        let many = Contender::with_facts(http, |_| 100_000, |id| id * 7919 % 100_000).await?;
        race(
            case,
            &[
                many,
                Contender::with_facts(http, |_| 10, |id| id % 10).await?,
                Contender::mcp_proxy(http, "small", false)?,
            ],
            options,
        )
        .await?;
    }
    let postgres = options.postgres.as_deref().map(|url| ("durable writes, PostgreSQL", Some(url)));
    for (case, state) in
        [("durable writes, SQLite", None)].into_iter().chain(postgres).filter(|(case, _)| options.wants(case))
    {
        let full = Contender::with_keys(http, state, options.keys).await?;
        race(
            case,
            &[full, Contender::with_keys(http, state, 0).await?, Contender::mcp_proxy(http, "small", false)?],
            options,
        )
        .await?;
        if let Some(url) = state {
            println!(
                "  {:<26}{:>9.0} single-row inserts a second",
                "pgbench, 32 clients",
                pgbench(url, options)?
            );
        }
    }
    Ok(())
}

/// Prints each contender's medians, and how many times its calls a second the first one makes.
async fn race(case: &str, contenders: &[Contender], options: &Options) -> Result<()> {
    let mut samples = vec![(Vec::new(), Vec::new()); contenders.len()];
    for round in 0..=options.rounds {
        for (Contender { name, process, load }, (rates, costs)) in contenders.iter().zip(&mut samples) {
            let (began, cpu) = (Instant::now(), process.cpu());
            // The first round only warms up.
            let rate = load
                .run(options.round / if round == 0 { 4 } else { 1 }, u64::MAX)
                .await
                .with_context(|| name.clone())?;
            if round > 0 {
                rates.push(rate);
                costs.push((process.cpu() - cpu) * 1e6 / (rate * began.elapsed().as_secs_f64()));
            }
        }
    }
    println!("\n{case:<28}{:>9}{:>12}{:>9}{:>9}", "calls/s", "CPU µs/call", "RSS MB", "ratio");
    let mut first = None;
    for (contender, (rates, costs)) in contenders.iter().zip(samples) {
        let (rate, memory) = (median(rates), contender.process.memory().unwrap_or(f64::NAN));
        println!(
            "  {:<26}{rate:>9.0}{:>12.1}{memory:>9.1}{:>8.2}x",
            contender.name,
            median(costs),
            *first.get_or_insert(rate) / rate
        );
    }
    Ok(())
}

fn pgbench(url: &str, options: &Options) -> Result<f64> {
    let table =
        "DROP TABLE IF EXISTS bench_inserts; CREATE TABLE bench_inserts (key text PRIMARY KEY, value text)";
    command("psql", [url, "-qc", table]).output()?;
    let script = tempfile::NamedTempFile::new()?;
    std::fs::write(&script, "INSERT INTO bench_inserts VALUES (md5(random()::text), repeat('x', 300))")?;
    let seconds = (options.round * options.rounds as u32).as_secs().max(1).to_string();
    let output = command(
        "pgbench",
        ["-n", "-M", "prepared", "-c", "32", "-T", &seconds, "-f", &script.path().to_string_lossy(), url],
    )
    .output()?;
    command("psql", [url, "-qc", "DROP TABLE bench_inserts"]).output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    report
        .lines()
        .find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok())
        .context("pgbench gave no figure")
}
