//! What compiles and is still wrong: in a contract, in the definitions that a model is shown, and in prompts.

mod finding;
mod ignore;
mod prerequisites;
mod prompt;
mod prose;
mod rule;
mod rules;
mod subject;

pub use self::finding::{Finding, Severity};
pub use self::ignore::{Ignore, IgnoreFor};
use self::prompt::Prompt;
use self::rule::Check;
pub use self::rule::{Example, Rule};
pub use self::rules::RULES;
use self::subject::Subject;
use crate::{Catalog, Time};

/// Runs every rule that is not silenced.
pub struct Linter<'a> {
    subject: Subject<'a>,
    ignored: Vec<&'a Ignore>,
}

impl<'a> Linter<'a> {
    /// `servers` names the catalog's servers, in order. `ignored` adds to the contract's own `ignore`.
    pub fn new(catalog: &'a Catalog, servers: &'a [String], ignored: &'a [Ignore], now: Time) -> Self {
        let ignored = catalog.contract().file.ignore.iter().chain(ignored).collect();
        Self { subject: Subject::new(catalog, servers, now), ignored }
    }

    /// The findings in the contract and the definitions, rule by rule.
    pub fn catalog(&self) -> Vec<Finding> {
        let (subject, mut findings) = (&self.subject, Vec::new());
        for rule in self.rules() {
            match rule.check {
                Check::Catalog(check) => findings.extend(check(subject).into_iter().map(|flaw| {
                    let line = subject.line_of(&flaw.at);
                    Finding::new(rule, flaw.message, flaw.tool, subject.file().zip(line))
                })),
                Check::Tool(check) => findings.extend(subject.tools.iter().flat_map(|tool| {
                    check(tool, subject).into_iter().map(|message| {
                        let place = subject.file().zip(subject.line_of_tool(tool));
                        Finding::new(rule, message, Some(tool.name()), place)
                    })
                })),
                Check::Prompt(_) => {}
            }
        }
        self.unsilenced(findings)
    }

    /// The findings in one prompt or few-shot file, line by line. `path` is only for the findings.
    pub fn prompt(&self, path: &str, text: &str) -> Vec<Finding> {
        let prompt = Prompt::new(text, &|name| self.subject.called(name).is_some());
        let mut findings = Vec::new();
        for rule in self.rules() {
            let Check::Prompt(check) = rule.check else { continue };
            findings.extend(check(&prompt, &self.subject).into_iter().map(|flaw| Finding {
                severity: flaw.severity,
                ..Finding::new(rule, flaw.message, Some(&flaw.tool), Some((path, flaw.line)))
            }));
        }
        findings.sort_by_key(|finding| finding.line);
        self.unsilenced(findings)
    }

    fn rules(&self) -> impl Iterator<Item = &'static Rule> {
        RULES.iter().filter(|rule| !self.is_silenced(rule.id, None))
    }

    fn unsilenced(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        findings.retain(|finding| !self.is_silenced(finding.rule, finding.tool.as_deref()));
        findings.dedup();
        findings
    }

    fn is_silenced(&self, rule: &str, tool: Option<&str>) -> bool {
        self.ignored.iter().any(|ignore| ignore.silences(rule, tool))
    }
}
