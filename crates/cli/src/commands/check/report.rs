//! Findings for people: errors in full, and warnings by rule.

use std::io::{self, Write};

use stipule::Diagnostics;
use stipule_core::lint::{Finding, RULES, Rule, Severity};

use crate::terminal::{self, BOLD, DIM, GREEN, RED, YELLOW, counted, inert};

const WARNINGS_PER_RULE: usize = 5;

pub struct Checked {
    pub tools: usize,
    pub files: usize,
}

pub fn print(
    findings: &[Finding],
    mistakes: Option<&Diagnostics>,
    checked: &Checked,
    all: bool,
) -> io::Result<()> {
    let mut out = terminal::stdout();
    if let Some(mistakes) = mistakes {
        writeln!(out, "{}\n", mistakes.render(true))?;
    }
    for severity in [Severity::Error, Severity::Warning] {
        for rule in RULES {
            let group =
                findings.iter().filter(|finding| finding.rule == rule.id && finding.severity == severity);
            // Each error has to be seen, and so does each use of a name that is about to become one.
            let limit = if all || rule.severity == Severity::Error { usize::MAX } else { WARNINGS_PER_RULE };
            print_group(&mut out, rule, &group.collect::<Vec<_>>(), limit)?;
        }
    }
    print_totals(&mut out, findings, checked)?;
    out.flush()
}

fn print_group(out: &mut impl Write, rule: &Rule, group: &[&Finding], limit: usize) -> io::Result<()> {
    let Some(Finding { severity, .. }) = group.first() else { return Ok(()) };
    let style = if *severity == Severity::Error { RED } else { YELLOW };
    writeln!(out, "{style}{severity}[{}]{style:#}: {BOLD}{}{BOLD:#}", rule.id, rule.summary)?;
    for finding in group.iter().take(limit) {
        write!(out, "  ")?;
        if let Some((file, line)) = finding.file.as_ref().zip(finding.line) {
            write!(out, "{DIM}{}:{line}:{DIM:#} ", inert(file))?;
        }
        if let Some(tool) = &finding.tool {
            write!(out, "{BOLD}{}{BOLD:#}: ", inert(tool))?;
        }
        writeln!(out, "{}", inert(&finding.message))?;
    }
    if group.len() > limit {
        writeln!(out, "  {DIM}and {} more; --all lists them{DIM:#}", group.len() - limit)?;
    }
    writeln!(out, "  {DIM}= help: {}{DIM:#}\n", rule.remedy)
}

fn print_totals(out: &mut impl Write, findings: &[Finding], checked: &Checked) -> io::Result<()> {
    let mut scope = counted(checked.tools, "tool");
    if checked.files > 0 {
        scope = format!("{scope} and {}", counted(checked.files, "file"));
    }
    let errors = findings.iter().filter(|finding| finding.severity == Severity::Error).count();
    match findings.len() {
        0 => writeln!(out, "{GREEN}No findings{GREEN:#} in {scope}."),
        all => {
            writeln!(out, "{} and {} in {scope}.", counted(errors, "error"), counted(all - errors, "warning"))
        }
    }
}
