//! `from`: a value must have been seen in this task, never guessed.

use stipule_json::{Json, pointer};
use stipule_schema::{Problem, Step};

use super::Dispatch;
use super::evidence::Shortfall;
use crate::catalog::Level;
use crate::contract::rules::Provenance;
use crate::expr::key_text;
use crate::state::facts::Facts;
use crate::state::tokens::Tokens;
use crate::state::{Scan, Txn, keys};

impl Dispatch<'_, '_> {
    pub(super) fn provenance(&mut self, level: &Level, shortfall: &mut Shortfall) {
        if level.rules.provenance.is_empty() {
            return;
        }
        let arguments = self.ticket.arguments.clone();
        let tree = arguments.tree().unwrap_or_default();
        let mut heard = Heard::default();
        for rule in &level.rules.provenance {
            let mut values = Vec::new();
            gather(&tree, &rule.path, String::new(), &mut values);
            for (field, value) in values {
                if !self.has_seen(rule, &value, &mut heard) && !self.txn.is_rehearsal() {
                    let sources: Vec<String> =
                        rule.facts.iter().flat_map(|fact| self.sources(fact, true)).collect();
                    shortfall.unconfirmed.extend(rule.user.then(|| (field.clone(), value)));
                    shortfall.add(
                        &rule.id,
                        level.schema.mask(Problem::at(field, reason(rule, &sources))),
                        sources,
                    );
                }
            }
        }
    }

    /// The cheap sources come first. A rehearsal stops at the first that it has yet to load.
    fn has_seen(&mut self, rule: &Provenance, value: &str, heard: &mut Heard) -> bool {
        let (session, facts) = (&self.call.session, self.facts());
        let txn = &mut *self.txn;
        rule.facts.iter().any(|fact| facts.has_seen(txn, fact, value))
            || (rule.user && txn.value::<()>(&keys::confirmed(facts.task, value)).is_some())
            || txn.is_rehearsal()
            || (rule.user && {
                let messages = heard.messages.get_or_insert_with(|| {
                    session.said(txn).iter().map(|text| Tokens::of_text(text)).collect()
                });
                messages.iter().any(|message| message.cover(value))
            })
            || (rule.results
                && heard
                    .results
                    .get_or_insert_with(|| results(txn, facts))
                    .iter()
                    .any(|result| result.cover(value)))
    }
}

/// The tokens of the results that the servers in force have given the task.
fn results(txn: &mut Txn<'_>, facts: Facts<'_>) -> Vec<Tokens> {
    let rows = txn.rows(Scan::under(keys::results(facts.task), usize::MAX));
    let in_force = rows
        .iter()
        .filter(|(row, _)| keys::entry_of_result(row).is_none_or(|entry| facts.catalog.has_entry(entry)));
    in_force.filter_map(|(key, row)| txn.decode(key, row)).map(|stored| stored.value).collect()
}

#[derive(Default)]
struct Heard {
    messages: Option<Vec<Tokens>>,
    results: Option<Vec<Tokens>>,
}

/// Every scalar at or below `path`, with its pointer. A value that is absent or null claims nothing.
fn gather(value: &Json<'_>, path: &[Step], at: String, found: &mut Vec<(String, String)>) {
    match (value, path) {
        (Json::Null, _) => {}
        (Json::Array(items), _) => {
            let rest = path.strip_prefix(&[Step::Items]).unwrap_or(path);
            items
                .iter()
                .enumerate()
                .for_each(|(index, item)| gather(item, rest, pointer::child(&at, index), found));
        }
        (Json::Object(members), []) => {
            members.iter().for_each(|(name, member)| gather(member, path, pointer::child(&at, name), found))
        }
        (_, [Step::Member(name), rest @ ..]) => {
            value
                .get(name)
                .into_iter()
                .for_each(|member| gather(member, rest, pointer::child(&at, name), found));
        }
        // A union may take one item where it takes a list.
        (_, [Step::Items, rest @ ..]) => gather(value, rest, at, found),
        (scalar, []) => found.push((at, key_text(scalar.clone()))),
    }
}

fn reason(rule: &Provenance, tools: &[String]) -> String {
    let facts = if tools.is_empty() {
        format!("a known {}", rule.facts.join(" or "))
    } else {
        format!("a result of {}", tools.join(" or "))
    };
    let sources =
        [(!rule.facts.is_empty(), &*facts), (rule.results, "an earlier result"), (rule.user, "the user")];
    let sources: Vec<&str> =
        sources.into_iter().filter(|(named, _)| *named).map(|(_, source)| source).collect();
    format!("this value did not come from {}, and must not be guessed", sources.join(" or from "))
}
