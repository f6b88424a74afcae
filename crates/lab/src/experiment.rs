//! An experiment's file, with all that it names read and compiled.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::json;
use stipule::{Contract, Definition, Raw};
use stipule_core::contract::{Document, Mistake};
use stipule_json::pointer::child;
use stipule_project::{Project, read};

use crate::Archive;
use crate::file::{Api, Arm, Compare, File};
use crate::grade::Grader;
use crate::trace::Slot;

/// The name of the servers' own words, when there are no variants.
const OWN_WORDS: &str = "baseline";
/// The most runs in one experiment.
const MAX_RUNS: u64 = 1_000_000;

/// An experiment, ready to check, run and report on.
pub struct Experiment {
    pub(crate) file: File,
    path: PathBuf,
    /// The contract's path and text.
    contract: Option<(PathBuf, String)>,
    pub(crate) words: IndexMap<String, Words>,
    pub(crate) conditions: Vec<Condition>,
    /// By question, then by name.
    pub(crate) graders: IndexMap<String, Vec<(String, Grader)>>,
}

/// A variant, read.
#[derive(Default)]
pub(crate) struct Words {
    /// None for the servers' own.
    pub definitions: Option<Vec<Definition>>,
    pub lie: Option<Grader>,
}

/// What a run's model is given.
pub(crate) struct Condition {
    pub name: String,
    pub variant: String,
    pub has_contract: bool,
    /// The condition that it is compared with.
    pub control: Option<String>,
}

/// One run that the experiment calls for.
pub(crate) struct Job<'a> {
    pub slot: Slot,
    pub condition: &'a Condition,
    pub ask: &'a str,
}

impl Experiment {
    /// Reads the experiment at `path`, and reports all its mistakes together.
    pub fn open(path: &Path) -> Result<Self> {
        let (file, document) = Document::parse::<File>(&path.to_string_lossy(), &read(path)?);
        document.report(file.iter().flat_map(mistakes))?;
        let (file, mut mistakes) = (file.context("the file is not an experiment")?, Vec::new());

        let mut compile = |at: String, grader| {
            let compiled = Grader::compile(grader, file.judge.is_some());
            compiled.map_err(|reason| mistakes.push(Mistake::new(at, reason).in_key())).ok()
        };
        let mut words = IndexMap::new();
        for (name, variant) in &file.variants {
            let place = path.with_file_name(&variant.file);
            let definitions =
                Definition::parse_list(&read(&place)?).with_context(|| place.display().to_string())?;
            let lie = variant.lie.as_ref().and_then(|lie| compile(child("/variants", name) + "/lie", lie));
            words.insert(name.clone(), Words { definitions: Some(definitions), lie });
        }
        if words.is_empty() {
            words.insert(OWN_WORDS.to_owned(), Words::default());
        }
        let graders = file.questions.iter().map(|(name, question)| {
            let at = child("/questions", name) + "/graders";
            let all = question
                .graders
                .iter()
                .filter_map(|(name, grader)| Some((name.clone(), compile(child(&at, name), grader)?)));
            (name.clone(), all.collect())
        });
        let graders = graders.collect();
        document.report(mistakes)?;

        let contract = file.contract.as_ref().map(|name| path.with_file_name(name));
        let contract = contract.map(|path| read(&path).map(|text| (path, text))).transpose()?;
        Ok(Self {
            conditions: conditions(file.compare, &words),
            file,
            path: path.to_owned(),
            contract,
            words,
            graders,
        })
    }

    /// Where its runs are stored, unless another folder is named.
    pub fn usual_archive(&self) -> PathBuf {
        self.path.with_extension("runs")
    }

    /// The names of its arms.
    pub fn arms(&self) -> impl Iterator<Item = &str> {
        self.file.arms.keys().map(String::as_str)
    }

    /// Its servers, with the contract's rules or with none.
    pub(crate) fn project(&self, has_contract: bool, run_folder: &Path) -> Project {
        let (path, mut contract) = match &self.contract {
            Some((path, text)) => (path, Contract::parse(&path.to_string_lossy(), text)),
            None => (&self.path, Contract::default()),
        };
        contract.file.servers.extend(self.file.servers.clone());
        if !has_contract {
            let mut servers = std::mem::take(&mut contract.file).servers;
            servers.values_mut().for_each(|server| server.defaults = None);
            contract.file.servers = servers;
        }
        let variables = vec![("RUN_FOLDER".to_owned(), run_folder.to_string_lossy().into_owned())];
        Project::new(contract, Some(path.clone())).with_variables(variables)
    }

    /// One arm's runs, in an order that stays balanced wherever it is cut short.
    pub(crate) fn jobs(&self, name: &str, arm: &Arm, archive: &Archive) -> impl Iterator<Item = Job<'_>> {
        let cells = self
            .file
            .questions
            .iter()
            .flat_map(|question| self.conditions.iter().map(move |condition| (question, condition)));
        let cells: Vec<_> = cells
            .map(|((question, asked), condition)| {
                let setting = self.setting(arm, condition, &asked.ask, archive);
                (
                    Slot {
                        arm: name.to_owned(),
                        condition: condition.name.clone(),
                        question: question.clone(),
                        number: 0,
                        setting,
                    },
                    condition,
                    &*asked.ask,
                )
            })
            .collect();
        (1..=self.file.runs).flat_map(move |number| {
            cells.clone().into_iter().map(move |(slot, condition, ask)| Job {
                slot: Slot { number, ..slot },
                condition,
                ask,
            })
        })
    }

    /// Changes with anything that the model is given, so that runs under an earlier setting are never mixed in.
    fn setting(&self, arm: &Arm, condition: &Condition, ask: &str, archive: &Archive) -> String {
        let definitions = self.words.get(&condition.variant).and_then(|words| words.definitions.as_ref());
        let definitions =
            definitions.map_or_else(|| json!(archive.servers_words), |definitions| json!(definitions));
        // As it was read, so that comments and line endings do not count.
        let rules = condition.has_contract.then(|| self.project(true, Path::new("")).contract);
        let rules = rules.as_ref().map(|contract| &contract.file).map(|file| {
            let defaults: Vec<_> = file.servers.values().map(|server| &server.defaults).collect();
            without_unset(json!([file.tools, file.define, file.mode, file.repair, file.feedback, defaults]))
        });
        let model = json!([arm.api, arm.model, arm.thinking, arm.effort, arm.max_tokens, arm.extra]);
        let File { system, turns, allow_writes, .. } = &self.file;
        digest(&json!([model, system, turns, allow_writes, ask, definitions, rules]))
    }
}

/// An optional key that a later release adds then changes no digest, until it is used.
fn without_unset(value: serde_json::Value) -> serde_json::Value {
    use serde_json::Value;
    let is_unset = |value: &Value| value.is_null() || *value == json!([]);
    match value {
        Value::Array(items) => items.into_iter().map(without_unset).collect(),
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !is_unset(value))
            .map(|(key, value)| (key, without_unset(value)))
            .collect(),
        other => other,
    }
}

pub(crate) fn digest(value: &impl serde::Serialize) -> String {
    format!("{:.12}", blake3::hash(Raw::of(value).json().as_bytes()).to_hex())
}

fn conditions(compare: Compare, words: &IndexMap<String, Words>) -> Vec<Condition> {
    let baseline = words.keys().next();
    let of_variant = |variant: &String| {
        let condition =
            |name, has_contract, control| Condition { name, variant: variant.clone(), has_contract, control };
        match compare {
            Compare::Words => {
                vec![condition(variant.clone(), true, baseline.filter(|name| *name != variant).cloned())]
            }
            Compare::Contract => {
                vec![
                    condition(variant.clone(), false, None),
                    condition(format!("{variant}+contract"), true, Some(variant.clone())),
                ]
            }
        }
    };
    words.keys().flat_map(of_variant).collect()
}

/// What its form alone does not rule out.
fn mistakes(file: &File) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let mut unless = |holds: bool, at: &str, message: &str| {
        mistakes.extend((!holds).then(|| Mistake::new(at, message).in_key()))
    };
    let cells = file.arms.len() * file.questions.len() * file.variants.len().max(1) * 2;
    unless(
        file.contract.is_some() == file.servers.is_empty(),
        "/servers",
        "give either `contract` or `servers`",
    );
    unless(
        file.compare == Compare::Words || file.contract.is_some(),
        "/compare",
        "there is no `contract` to switch",
    );
    unless(
        file.budget.tokens.is_some() || file.budget.money.is_some(),
        "/budget",
        "give `tokens` or `money`",
    );
    unless(
        file.runs > 0 && cells as u64 * u64::from(file.runs) <= 2 * MAX_RUNS,
        "/runs",
        "there must be from one run to a million in all",
    );
    unless(file.turns > 0, "/turns", "there must be at least one turn");
    unless(!file.arms.is_empty(), "/arms", "there must be at least one arm");
    unless(!file.questions.is_empty(), "/questions", "there must be at least one question");
    for (name, question) in &file.questions {
        unless(
            !question.graders.is_empty(),
            &(child("/questions", name) + "/graders"),
            "there must be at least one grader",
        );
    }
    let arms = file.arms.iter().map(|(name, arm)| (child("/arms", name), arm));
    for (at, arm) in arms.chain(file.judge.iter().map(|judge| ("/judge".to_owned(), judge))) {
        let prices = arm
            .price
            .iter()
            .flat_map(|price| [Some(price.input), price.cache_read, price.cache_write, Some(price.output)]);
        unless(
            arm.price.is_some() || file.budget.money.is_none(),
            &at,
            "a budget in money needs this model's `price`",
        );
        unless(
            prices.flatten().all(|price| price >= 0.0),
            &format!("{at}/price"),
            "a price cannot be negative",
        );
        unless(
            arm.thinking.is_none() || arm.api == Api::Anthropic,
            &format!("{at}/thinking"),
            "this API has only `effort`",
        );
        unless(
            arm.concurrency > 0 && arm.requests_per_minute != Some(0),
            &at,
            "`concurrency` and `requests_per_minute` must be at least 1",
        );
        let ours = arm.extra.keys().any(|key| {
            key.starts_with("max_") || ["n", "stream", "messages", "input", "tools"].contains(&&**key)
        });
        unless(!ours, &format!("{at}/extra"), "the lab sets the conversation and its limits itself");
    }
    // They become the names of files.
    for (section, names) in [
        ("/arms", Vec::from_iter(file.arms.keys())),
        ("/questions", Vec::from_iter(file.questions.keys())),
        ("/variants", Vec::from_iter(file.variants.keys())),
    ] {
        for name in names {
            let is_plain = (1..=60).contains(&name.len())
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter));
            unless(is_plain, &child(section, name), "a name is up to 60 letters, digits, `_`, `-` and `.`");
        }
    }
    mistakes
}
