//! `test`: steps against a contract, each with the verdict that it should get.

mod expect;
mod file;
mod scene;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use stipule::Catalog;
use stipule_core::RuleId;
use stipule_core::contract::Document;

pub use self::file::TestFile;
use self::scene::Scene;
use crate::Report;
use crate::options::Options;
use crate::terminal::{self, DIM, GREEN, RED, YELLOW, counted, inert, inert_lines};
use stipule_project::{DEFAULT_CONTRACT, Project, read};

#[derive(clap::Args)]
pub struct Test {
    /// Files of tests [default: the contract's name with .test.yaml]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Send the calls to the real servers, in place of the canned results. Writes do happen
    #[arg(long)]
    live: bool,
}

#[derive(Default, Serialize)]
struct Results {
    tests: Vec<Ran>,
    unexercised: Vec<Unexercised>,
}

#[derive(Serialize)]
struct Ran {
    name: String,
    file: String,
    passed: bool,
    /// The line of the step that failed, or else of the test.
    line: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
}

#[derive(Serialize)]
struct Unexercised {
    rule: RuleId,
    file: String,
    line: usize,
}

/// A contract under test, and the rules that have acted so far.
struct Subject {
    project: Project,
    catalog: Arc<Catalog>,
    exercised: IndexSet<RuleId>,
}

impl Test {
    pub async fn run(mut self, options: &Options) -> Result<Report> {
        if self.files.is_empty() {
            let default = options
                .contract
                .as_deref()
                .unwrap_or(Path::new(DEFAULT_CONTRACT))
                .with_extension("test.yaml");
            if !default.exists() {
                bail!("there is no {}; write one, or name the files of tests", default.display());
            }
            self.files.push(default);
        }
        let (mut results, mut subjects) = (Results::default(), IndexMap::new());
        for path in &self.files {
            let (file, document) = Document::parse::<TestFile>(&path.to_string_lossy(), &read(path)?);
            document.report(file.iter().flat_map(TestFile::mistakes))?;
            let file = file.unwrap_or_default();
            let contract =
                options.contract.clone().unwrap_or_else(|| contract_beside(path, file.contract.as_deref()));
            let subject = match subjects.entry(contract) {
                indexmap::map::Entry::Occupied(known) => known.into_mut(),
                indexmap::map::Entry::Vacant(new) => {
                    let subject = self.subject(new.key()).await?;
                    new.insert(subject)
                }
            };
            for (index, case) in
                file.tests.iter().enumerate().filter(|(_, case)| !self.live || case.live != Some(false))
            {
                let failure =
                    Scene::play(&subject.project, &subject.catalog, case, self.live, &mut subject.exercised)
                        .await?;
                let at = failure
                    .as_ref()
                    .map_or(format!("/tests/{index}"), |(step, _)| format!("/tests/{index}/steps/{step}"));
                let (name, file, line) =
                    (case.name.clone(), document.path().to_owned(), document.line_of(&at));
                results.tests.push(Ran {
                    name,
                    file,
                    passed: failure.is_none(),
                    line,
                    message: failure.map(|(_, message)| message),
                });
            }
        }
        for Subject { catalog, exercised, .. } in subjects.values() {
            let document = &catalog.contract().document;
            let idle = catalog.rules().iter().filter(|(rule, _)| !exercised.contains(rule));
            results.unexercised.extend(idle.map(|(rule, at)| Unexercised {
                rule: rule.clone(),
                file: document.path().to_owned(),
                line: document.line_of(at),
            }));
        }
        results.unexercised.sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
        if options.json {
            terminal::print_json(&results)?
        } else {
            results.print()?
        }
        Ok(Report::of(results.tests.iter().any(|test| !test.passed)))
    }

    async fn subject(&self, contract: &Path) -> Result<Subject> {
        let project = Project::at(contract)?;
        let catalog = if self.live {
            let (catalog, mistakes) =
                Catalog::compile(Arc::clone(&project.contract), &project.live_tools().await?);
            mistakes.map(|()| catalog.into())?
        } else {
            project.offline_catalog(|_| {})?
        };
        Ok(Subject { project, catalog, exercised: IndexSet::new() })
    }
}

/// The contract that a file of tests names, or else `NAME.yaml` for `NAME.test.yaml`, or else `stipule.yaml`.
fn contract_beside(tests: &Path, named: Option<&str>) -> PathBuf {
    let namesake = tests
        .to_str()
        .and_then(|path| path.strip_suffix(".test.yaml"))
        .map(|stem| PathBuf::from(format!("{stem}.yaml")));
    let nearby = [namesake, Some(tests.with_file_name(DEFAULT_CONTRACT))]
        .into_iter()
        .flatten()
        .find(|path| path.exists());
    named.map(|name| tests.with_file_name(name)).or(nearby).unwrap_or_else(|| DEFAULT_CONTRACT.into())
}

impl Results {
    fn print(&self) -> std::io::Result<()> {
        let mut out = terminal::stdout();
        for Ran { name, file, line, message, .. } in &self.tests {
            match message {
                None => writeln!(out, "{GREEN}ok{GREEN:#}      {}", inert(name))?,
                Some(message) => writeln!(
                    out,
                    "{RED}FAILED{RED:#}  {}\n        {}:{line}: {}",
                    inert(name),
                    inert(file),
                    inert_lines(message, 8)
                )?,
            }
        }
        if !self.unexercised.is_empty() {
            writeln!(
                out,
                "\n{YELLOW}No test exercised {}:{YELLOW:#}",
                counted(self.unexercised.len(), "rule")
            )?;
        }
        for Unexercised { rule, file, line } in &self.unexercised {
            writeln!(out, "  {}  {DIM}{}:{line}{DIM:#}", inert(rule), inert(file))?;
        }
        let passed = self.tests.iter().filter(|test| test.passed).count();
        writeln!(out, "\n{passed} passed, {} failed", self.tests.len() - passed)?;
        out.flush()
    }
}
