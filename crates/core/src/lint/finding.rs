//! What `check` reports.

use std::fmt;

use serde::Serialize;

use super::Rule;
use crate::contract::Diagnostics;

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// Calls fail because of it.
    Error,
    /// It misleads a model, costs tokens, or will fail later or elsewhere.
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One thing for an owner to mend.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    /// The id of the rule that found it.
    pub rule: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// The tool that it concerns.
    pub tool: Option<String>,
    /// The file to mend it in.
    pub file: Option<String>,
    /// The line there, from one.
    pub line: Option<usize>,
    /// The column, from one, of a mistake in the contract.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
}

impl Finding {
    /// Stands for the rule in a mistake that keeps a contract from compiling. It cannot be silenced.
    pub const MISTAKE: &str = "contract-mistake";

    pub(super) fn new(
        rule: &Rule,
        message: String,
        tool: Option<&str>,
        place: Option<(&str, usize)>,
    ) -> Self {
        let (tool, (file, line)) = (tool.map(str::to_owned), place.unzip());
        let file = file.map(str::to_owned);
        Self { rule: rule.id, severity: rule.severity, message, tool, file, line, column: None }
    }

    /// A contract's mistakes, as findings.
    pub fn of_mistakes(mistakes: &Diagnostics) -> impl Iterator<Item = Self> {
        mistakes.list.iter().map(|mistake| {
            let mut steps = stipule_json::pointer::steps(&mistake.at);
            Self {
                rule: Self::MISTAKE,
                severity: Severity::Error,
                message: match &mistake.help {
                    Some(help) => format!("{}; {help}", mistake.message),
                    None => mistake.message.clone(),
                },
                tool: steps.next().filter(|section| section == "tools").and_then(|_| steps.next()),
                file: Some(mistakes.path.clone()),
                line: Some(mistake.line),
                column: Some(mistake.column),
            }
        })
    }
}
