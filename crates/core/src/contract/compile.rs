//! From a tool's entry to its [`Rules`], noting every mistake on the way.

mod references;

use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use stipule_json::pointer::{self, child};
use stipule_schema::{Schema, Step};

use super::Mistake;
use super::file::{self, OneOrMany, Scalar};
use super::rules::{
    self, Alias, Bind, Check, ErrorRule, Establish, FactKeys, Provenance, Rate, Reads, Rule, Rules,
};
use crate::expr::{Expr, Macros, SyntaxError, Template};
use crate::{RuleId, Status};

const BEFORE_THE_CALL: [&str; 6] = ["args", "caller", "now", "call", "said", "facts"];
const AFTER_THE_CALL: [&str; 3] = ["result", "text", "is_error"];
const ALSO_RESERVED: [&str; 5] = ["item", "user", "results", "any", "all"];
const DEFAULT_SETTLE_AFTER: Duration = Duration::from_secs(30);

/// What the names in an entry may refer to.
pub struct Surroundings<'a> {
    /// The JSON Pointer to the entry.
    pub at: String,
    /// What its rule ids start with.
    pub label: String,
    /// Every fact that some tool establishes or the application supplies.
    pub facts: &'a IndexSet<String>,
    /// What `define` names.
    pub macros: &'a Macros,
    /// The arguments must fit one of these. Empty if no server has said.
    pub schemas: Vec<&'a Schema>,
    /// Facts that the server's defaults require.
    pub inherited: Vec<String>,
}

/// Compiles `define`. The names in an entry are checked where it is used, since that decides what they mean.
pub fn macros(
    define: &IndexMap<String, Scalar>,
    facts: &IndexSet<String>,
    mistakes: &mut Vec<Mistake>,
) -> Macros {
    let mut macros = Macros::default();
    for (name, source) in define {
        let place = || Mistake::new(child("/define", name), format!("`{name}` is the name of a fact"));
        mistakes.extend(bad_name(place(), name).or_else(|| facts.contains(name).then(|| place().in_key())));
        mistakes
            .extend(macros.define(name, &source.text()).err().map(|error| syntax_mistake(place(), error)));
    }
    macros
}

/// The mistake, if an expression could not use `name` for a variable.
pub fn bad_name(place: Mistake, name: &str) -> Option<Mistake> {
    let is_word = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let is_reserved =
        BEFORE_THE_CALL.iter().chain(&AFTER_THE_CALL).chain(&ALSO_RESERVED).any(|reserved| *reserved == name);
    let help = if is_reserved { "it is reserved; choose another" } else { "use letters, digits and `_`" };
    (is_reserved || !is_word)
        .then(|| Mistake { message: format!("`{name}` cannot be a name"), ..place }.in_key().help(help))
}

fn syntax_mistake(place: Mistake, error: SyntaxError) -> Mistake {
    let help = error.did_you_mean.map(|meant| format!("did you mean `{meant}`?"));
    Mistake { message: error.message, help, ..place }.in_token(error.token)
}

pub struct Compiler<'a> {
    around: Surroundings<'a>,
    mistakes: &'a mut Vec<Mistake>,
    visible: Vec<String>,
    added_arguments: Vec<String>,
    reads: Reads,
    listed: Vec<(RuleId, String)>,
}

impl<'a> Compiler<'a> {
    pub fn new(around: Surroundings<'a>, mistakes: &'a mut Vec<Mistake>) -> Self {
        Self {
            around,
            mistakes,
            visible: Vec::new(),
            added_arguments: Vec::new(),
            reads: Reads::default(),
            listed: Vec::new(),
        }
    }

    /// An outcome's `done`, and what it reads.
    pub fn outcome(mut self, done: &Scalar) -> Option<(Expr, Reads)> {
        self.reveal(["facts", "caller", "now", "said"]);
        Some((self.expr("/done", done)?, self.reads))
    }

    /// A route's `args`, over its `slots`.
    pub fn route(mut self, slots: &[&str], args: &IndexMap<String, Scalar>) -> Vec<(String, Expr)> {
        let misnamed: Vec<_> =
            slots.iter().filter_map(|slot| bad_name(self.mistake("/forms", ""), slot)).collect();
        self.mistakes.extend(misnamed);
        self.reveal(["caller", "now"].into_iter().chain(slots.iter().copied()));
        for name in args.keys() {
            self.known_argument(
                self.mistake(&child("/args", name), "").in_key(),
                &[Step::Member(name.clone())],
            );
        }
        self.members("/args", args)
    }

    /// The order here is the order of a call, since each step adds to what later ones may name.
    pub fn tool(mut self, entry: &file::Tool) -> Rules {
        let mut rules = self.settings(entry);
        self.added_arguments = entry
            .args
            .iter()
            .filter(|(_, rules)| rules.schema.is_some())
            .map(|(name, _)| name.clone())
            .collect();

        self.reveal(["args"]);
        rules.read_when = self.rule("/read_when", entry.read_when.as_ref());

        self.visible.clear();
        self.reveal(["caller", "now"]);
        rules.allow = self.rule("/allow", entry.allow.as_ref());

        self.reveal(BEFORE_THE_CALL);
        self.visible.append(&mut self.around.inherited);
        for (fact, keys) in &entry.requires {
            rules.requires.extend(self.fact_keys("/requires", fact, keys, "any"));
            self.reveal([fact.as_str()]);
        }
        for (name, argument) in &entry.args {
            self.argument(name, argument, &mut rules);
        }
        rules.checks =
            entry.checks.iter().enumerate().filter_map(|(index, check)| self.check(index, check)).collect();
        rules.changes = entry
            .changes
            .iter()
            .filter_map(|(fact, keys)| self.fact_keys("/changes", fact, keys, "all"))
            .collect();
        rules.key = self.rule("/key", entry.key.as_ref());
        rules.approve = self.rule("/approve", entry.approve.as_ref());
        rules.reconcile = entry.reconcile.as_ref().and_then(|reconcile| self.reconcile(reconcile));

        self.reveal(AFTER_THE_CALL);
        self.result(&entry.result, &mut rules);
        for (fact, ways) in &entry.establishes {
            for (suffix, way) in ways.located() {
                rules.establishes.push(self.establish(&(child("/establishes", fact) + &suffix), fact, way));
            }
        }
        Rules { reads: self.reads, listed: self.listed, ..rules }
    }

    fn settings(&mut self, entry: &file::Tool) -> Rules {
        if entry.attempts == Some(0) {
            self.mistakes.push(self.mistake("/attempts", "`attempts` must be at least 1"));
        }
        Rules {
            effect: entry.effect,
            description: entry.description.clone(),
            expose: entry.expose,
            closed: entry.closed,
            old_names: self.aliases("/was", &self.around.label.clone(), entry.was.as_ref()),
            repeat: entry.repeat,
            window: self.duration("/window", entry.window.as_ref()),
            timeout: self.duration("/timeout", entry.timeout.as_ref()),
            retries: entry.retries,
            attempts: entry.attempts.map(|attempts| (self.id("/attempts"), attempts)),
            rate: entry.rate.as_ref().and_then(|rate| self.rate(rate)),
            ..Rules::default()
        }
    }

    fn argument(&mut self, name: &str, argument: &file::Argument, rules: &mut Rules) {
        let at = child("/args", name);
        let path = self.argument_path(&at, name, true);
        if path.len() > 1 && (argument.schema.is_some() || argument.bind.is_some() || argument.was.is_some())
        {
            let mistake = self.mistake(&at, "only `from` can be set on a path").in_key();
            self.mistakes.push(mistake.help("to change a nested schema, patch its top-level argument"));
        }
        if argument.bind.is_some()
            && (argument.from.is_some() || argument.was.is_some() || argument.schema.is_some())
        {
            self.mistakes.push(
                self.mistake(&at, "the model never sends a bound argument, so it takes no other rule")
                    .in_key(),
            );
        }
        rules.patches.extend(argument.schema.clone().map(|patch| (name.to_owned(), patch.into())));
        rules.binds.extend(
            self.rule(&format!("{at}/bind"), argument.bind.as_ref())
                .map(|rule| Bind { argument: name.to_owned(), rule }),
        );
        rules.old_arguments.extend(self.aliases(&format!("{at}/was"), name, argument.was.as_ref()));

        let (at, Some(sources)) = (format!("{at}/from"), &argument.from) else { return };
        let mut provenance =
            Provenance { id: self.id(&at), path, facts: Vec::new(), user: false, results: false };
        for (suffix, source) in sources.located() {
            match source.as_str() {
                "user" => provenance.user = true,
                "results" => provenance.results = true,
                fact => {
                    self.known_fact(self.mistake(&format!("{at}{suffix}"), ""), fact);
                    provenance.facts.push(fact.to_owned());
                }
            }
        }
        if sources.located().is_empty() {
            self.mistakes.push(self.mistake(&at, "`from` needs at least one source"));
        }
        rules.provenance.push(provenance);
    }

    /// Reads `flights[].flight_number`, unless an argument has that very name.
    fn argument_path(&mut self, at: &str, text: &str, is_key: bool) -> Vec<Step> {
        let is_one_name = self.around.schemas.iter().any(|schema| schema.names().contains(&text));
        let parts =
            if is_one_name { vec![text] } else { text.trim_start_matches('/').split(['.', '/']).collect() };
        let steps = parts.into_iter().flat_map(|part| {
            let name = if is_one_name { part } else { part.trim_end_matches("[]") };
            let first = if name.parse::<usize>().is_ok() && !is_key {
                Step::Items
            } else {
                Step::Member(name.to_owned())
            };
            std::iter::once(first).chain(vec![Step::Items; (part.len() - name.len()) / 2])
        });
        let path: Vec<Step> = steps.collect();
        let place = self.mistake(at, "");
        self.known_argument(if is_key { place.in_key() } else { place }, &path);
        path
    }

    /// A `field`, as a JSON Pointer.
    fn field(&mut self, at: &str, field: Option<&String>) -> Option<String> {
        let path = self.argument_path(&format!("{at}/field"), field?, false);
        let names =
            path.iter().map_while(|step| if let Step::Member(name) = step { Some(name) } else { None });
        Some(names.fold(String::new(), |field, name| child(&field, name)))
    }

    fn fact_keys(&mut self, section: &str, fact: &str, keys: &file::Keys, every: &str) -> Option<FactKeys> {
        let at = child(section, fact);
        self.known_fact(self.mistake(&at, "").in_key(), fact);
        let (key_at, key, when, message) = match keys {
            file::Keys::Always(key) => (at.clone(), key, None, None),
            file::Keys::Sometimes(keys) => {
                (format!("{at}/key"), &keys.key, keys.when.as_ref(), keys.otherwise.as_ref())
            }
        };
        if message.is_some() && section != "/requires" {
            self.mistakes.push(self.mistake(&format!("{at}/else"), "`else` goes with `requires`").in_key());
        }
        let (when, message) = (
            self.optional(&format!("{at}/when"), when),
            message.and_then(|message| self.template(&at, message)),
        );
        let keys = if key.text() == every { None } else { Some(self.expr(&key_at, key)?) };
        Some(FactKeys { id: self.id(&at), fact: fact.to_owned(), keys, when, message })
    }

    fn check(&mut self, index: usize, check: &file::Check) -> Option<Check> {
        let at = child("/checks", index);
        let id = self.id_as(&at, &check.name.as_ref().map_or(at.clone(), |name| child("/checks", name)));
        let (expr, message) =
            (self.expr(&format!("{at}/that"), &check.that), self.template(&at, &check.otherwise));
        let field = self.field(&at, check.field.as_ref());
        Some(Check { rule: Rule { id, expr: expr? }, message: message?, field })
    }

    fn result(&mut self, result: &file::ResultRules, rules: &mut Rules) {
        for (index, error) in result.errors.iter().enumerate() {
            let at = child("/result/errors", index);
            if !error.status.can_name_an_error() {
                self.mistakes.push(self.mistake(
                    &format!("{at}/status"),
                    format!("`{}` is not a status for an error", error.status),
                ));
            }
            let field = self.field(&at, error.field.as_ref());
            let retry_after = self.optional(&format!("{at}/retry_after"), error.retry_after.as_ref());
            let message = error.otherwise.as_ref().and_then(|message| self.template(&at, message));
            let rule =
                self.expr(&format!("{at}/when"), &error.when).map(|expr| Rule { id: self.id(&at), expr });
            rules.errors.extend(rule.map(|rule| ErrorRule {
                rule,
                status: error.status,
                field,
                retry_after,
                message,
            }));
        }
        for (suffix, postcondition) in result.ensures.located() {
            let at = format!("/result/ensures{suffix}");
            let (expr, note) = match postcondition {
                file::Postcondition::Bare(that) => (self.expr(&at, that), None),
                file::Postcondition::Explained(rule) => {
                    (self.expr(&format!("{at}/that"), &rule.that), rule.otherwise.clone())
                }
            };
            rules.ensures.extend(expr.map(|expr| (Rule { id: self.id(&at), expr }, note)));
        }
        rules.empty = self.rule("/result/empty", result.empty.as_ref());
        rules.partial = self.rule("/result/partial", result.partial.as_ref());
        let at = "/result/returns";
        rules.returns = match &result.returns {
            Some(file::Returns::Value(value)) => self.rule(at, Some(value)).map(rules::Returns::Value),
            Some(file::Returns::Members(members)) => {
                Some(rules::Returns::Members(self.id(at), self.members(at, members)))
            }
            None => None,
        };
    }

    fn establish(&mut self, at: &str, fact: &str, way: &file::Establish) -> Establish {
        self.mistakes.extend(bad_name(self.mistake(&child("/establishes", fact), ""), fact));
        let each = self.optional(&format!("{at}/each"), way.each.as_ref());
        let outer = self.visible.len();
        self.reveal(way.each.as_ref().map(|_| "item"));
        let [key, value, when] = [("key", &way.key), ("value", &way.value), ("when", &way.when)]
            .map(|(name, source)| self.optional(&format!("{at}/{name}"), source.as_ref()));
        self.visible.truncate(outer);
        let statuses = way.status.as_ref().map_or(vec![Status::Ok], |listed| {
            listed.located().into_iter().map(|(_, status)| *status).collect()
        });
        let ttl = self.duration(&format!("{at}/ttl"), way.ttl.as_ref());
        Establish { id: self.id(at), fact: fact.to_owned(), key, each, value, when, ttl, statuses }
    }

    fn reconcile(&mut self, reconcile: &file::Reconcile) -> Option<rules::Reconcile> {
        let file::Reconcile::Probe(probe) = reconcile else { return Some(rules::Reconcile::Resend) };
        let args = self.members("/reconcile/args", &probe.args);
        // It may be judged long after the write, by another process, when only these are at hand.
        let outer = std::mem::take(&mut self.visible);
        self.reveal(["args", "call", "now"].into_iter().chain(AFTER_THE_CALL));
        let done = self.expr("/reconcile/done", &probe.done);
        self.visible = outer;
        let settle_after = self
            .duration("/reconcile/settle_after", probe.settle_after.as_ref())
            .unwrap_or(DEFAULT_SETTLE_AFTER);
        Some(rules::Reconcile::Probe(rules::Probe {
            tool: probe.call.clone(),
            args,
            done: done?,
            settle_after,
        }))
    }

    fn aliases(&mut self, at: &str, new: &str, was: Option<&OneOrMany<file::Was>>) -> Vec<Alias> {
        let aliases = was.map(OneOrMany::located).unwrap_or_default().into_iter().map(|(suffix, was)| {
            let until = was.until.as_ref().and_then(|day| {
                let parsed = day.parse().ok().filter(|_| day.len() == "2027-06-30".len());
                parsed.or_else(|| {
                    self.note(
                        self.mistake(&format!("{at}{suffix}/until"), "expected a date such as 2027-06-30"),
                    )
                })
            });
            Alias { id: self.id(&format!("{at}{suffix}")), old: was.name.clone(), new: new.to_owned(), until }
        });
        aliases.collect()
    }

    fn rate(&mut self, text: &str) -> Option<Rate> {
        let parsed = text.split_once('/').and_then(|(calls, period)| {
            let period = period.trim();
            let period = humantime::parse_duration(period)
                .or_else(|_| humantime::parse_duration(&format!("1{period}")));
            Some((
                calls.trim().parse().ok().filter(|calls| *calls > 0)?,
                period.ok().filter(|period| !period.is_zero())?,
            ))
        });
        let (calls, period) = parsed
            .or_else(|| self.note(self.mistake("/rate", "expected a rate such as `10/min` or `100/8h`")))?;
        Some(Rate { id: self.id("/rate"), calls, period })
    }

    fn duration(&mut self, at: &str, text: Option<&String>) -> Option<Duration> {
        let parsed = humantime::parse_duration(text?).ok();
        parsed.or_else(|| self.note(self.mistake(at, "expected a duration such as `30s`, `10m` or `2h`")))
    }

    fn members(&mut self, at: &str, members: &IndexMap<String, Scalar>) -> Vec<(String, Expr)> {
        members
            .iter()
            .filter_map(|(name, source)| Some((name.clone(), self.expr(&child(at, name), source)?)))
            .collect()
    }

    fn rule(&mut self, at: &str, source: Option<&Scalar>) -> Option<Rule> {
        let expr = self.optional(at, source)?;
        // A constant is a setting, which no test could make go the other way.
        let id = if expr.references().is_empty() { self.name(at) } else { self.id(at) };
        Some(Rule { id, expr })
    }

    fn optional(&mut self, at: &str, source: Option<&Scalar>) -> Option<Expr> {
        self.expr(at, source?)
    }

    fn expr(&mut self, at: &str, source: &Scalar) -> Option<Expr> {
        let expr = Expr::compile(&source.text(), self.around.macros)
            .map_err(|error| self.syntax_error(at, error))
            .ok()?;
        expr.references().iter().for_each(|reference| self.reference(at, reference));
        Some(expr)
    }

    fn template(&mut self, rule_at: &str, source: &str) -> Option<Template> {
        let at = format!("{rule_at}/else");
        let template = Template::compile(source, self.around.macros)
            .map_err(|error| self.syntax_error(&at, error))
            .ok()?;
        template
            .expressions()
            .flat_map(Expr::references)
            .for_each(|reference| self.reference(&at, reference));
        Some(template)
    }

    fn syntax_error(&mut self, at: &str, error: SyntaxError) {
        self.mistakes.push(syntax_mistake(self.mistake(at, ""), error));
    }

    fn reveal<'n>(&mut self, names: impl IntoIterator<Item = &'n str>) {
        self.visible.extend(names.into_iter().map(str::to_owned));
    }

    fn mistake(&self, at: &str, message: impl Into<String>) -> Mistake {
        Mistake::new(format!("{}{at}", self.around.at), message)
    }

    /// Gives `None`, for the part that could not be compiled.
    fn note<T>(&mut self, mistake: Mistake) -> Option<T> {
        self.mistakes.push(mistake);
        None
    }

    fn name(&self, at: &str) -> RuleId {
        format!("{}.{}", self.around.label, pointer::dotted(at)).into()
    }

    fn id(&mut self, at: &str) -> RuleId {
        self.id_as(at, at)
    }

    fn id_as(&mut self, at: &str, named: &str) -> RuleId {
        let id = self.name(named);
        self.listed.push((id.clone(), format!("{}{at}", self.around.at)));
        id
    }
}
