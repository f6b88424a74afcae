//! What calls have established, and whether it still holds.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::{Object, Raw};

use super::locks::{self, Access};
use super::txn::{StartAgain, Stored};
use super::{OpenWrite, Txn, Version, keys};
use crate::time::DAY;
use crate::{Binding, Receipt, Time};

/// No fact is kept longer, however busy its task.
pub(crate) const MAX_AGE: Duration = DAY.saturating_mul(30);

/// Most tasks have a live fact among their first few, so that is looked at before the rest.
const GLANCE: usize = 16;

/// Something that a call established.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fact {
    /// Its kind.
    pub name: String,
    /// Which one it is.
    pub key: String,
    /// Its value. A large one is left out if no rule reads it.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub value: Option<Raw>,
    /// The tool that established it.
    pub tool: String,
    /// The run that established it.
    pub receipt: Receipt,
    /// When.
    pub at: Time,
    /// How the gate computed arguments for that run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub bound: Vec<Binding>,
    /// The store's clock when the read began. A write's own facts date from the commit that stored them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) seen: Option<Version>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) live_until: Option<Time>,
    /// A later read of the same key did not bear it out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) withdrawn: bool,
    /// It was established by an error, such as that there is no such thing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) by_error: bool,
    /// Its write happened, but no result is known to have met the contract. It counts in a tally, and proves nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_doubtful: bool,
}

impl Fact {
    pub(crate) fn new(
        name: &str,
        key: String,
        value: Option<Raw>,
        tool: &str,
        receipt: Receipt,
        at: Time,
    ) -> Self {
        let (name, tool) = (name.to_owned(), tool.to_owned());
        Self {
            name,
            key,
            value,
            tool,
            receipt,
            at,
            bound: Vec::new(),
            seen: None,
            live_until: None,
            withdrawn: false,
            by_error: false,
            is_doubtful: false,
        }
    }
}

/// Keeps a value of `null` apart from no value.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Raw>, D::Error> {
    Raw::deserialize(deserializer).map(Some)
}

pub(crate) enum Standing {
    Live(Fact),
    /// It would be live, were it not doubtful.
    Doubtful(Fact),
    Missing,
    /// Why, in words for a model.
    Stale(&'static str, Fact),
    /// A running or unknown write holds its resource.
    Held(Box<OpenWrite>, Option<Fact>),
}

impl Standing {
    pub fn into_live(self) -> Option<Fact> {
        if let Self::Live(fact) = self { Some(fact) } else { None }
    }
}

pub(crate) fn look_up(txn: &mut Txn<'_>, task: &str, name: &str, key: &str) -> Result<Standing, StartAgain> {
    let fact = txn.get(&keys::fact(task, name, key));
    judge(txn, name, key, fact)
}

fn judge(
    txn: &mut Txn<'_>,
    name: &str,
    key: &str,
    fact: Option<Stored<Fact>>,
) -> Result<Standing, StartAgain> {
    let (one, all) = (keys::resource(name, Some(key)), keys::resource(name, None));
    let changed = txn.version(&one).max(txn.version(&all));
    let holders = [
        locks::blocker(txn, &keys::lock(&one), Access::Shared)?,
        locks::blocker(txn, &keys::lock(&all), Access::Shared)?,
    ];
    if let Some(write) = holders.into_iter().flatten().next() {
        return Ok(Standing::Held(write, fact.map(|stored| stored.value)));
    }
    let Some(Stored { value: fact, version }) = fact else { return Ok(Standing::Missing) };
    Ok(if fact.withdrawn {
        Standing::Stale("a later read did not bear it out", fact)
    } else if changed > fact.seen.unwrap_or(version) {
        Standing::Stale("it has changed since it was read", fact)
    } else if fact.live_until.is_some_and(|until| until <= txn.now) {
        Standing::Stale("it was read too long ago", fact)
    } else if fact.is_doubtful {
        Standing::Doubtful(fact)
    } else {
        Standing::Live(fact)
    })
}

fn judge_range(txn: &mut Txn<'_>, prefix: String, limit: usize) -> Result<(Vec<Standing>, bool), StartAgain> {
    let (facts, more) = txn.scan_up_to::<Fact>(prefix, limit);
    let standings = facts
        .into_iter()
        .map(|fact| judge(txn, &fact.value.name.clone(), &fact.value.key.clone(), Some(fact)));
    Ok((standings.collect::<Result<_, _>>()?, more))
}

/// Every fact of one kind in a task.
pub(crate) fn of_kind(txn: &mut Txn<'_>, task: &str, name: &str) -> Result<Vec<Standing>, StartAgain> {
    // A commit cannot expect a range, so it expects this: a whole write may come and go meanwhile.
    txn.version(&keys::tally(task, name));
    Ok(judge_range(txn, keys::facts(task, name), usize::MAX)?.0)
}

/// Every live fact in a task, oldest first.
pub(crate) fn all_live(txn: &mut Txn<'_>, task: &str) -> Result<Vec<Fact>, StartAgain> {
    let (standings, _) = judge_range(txn, keys::all_facts(task), usize::MAX)?;
    let mut facts: Vec<Fact> = standings.into_iter().filter_map(Standing::into_live).collect();
    facts.sort_by_key(|fact| fact.at);
    Ok(facts)
}

/// Whether the task has a live fact of this kind.
pub(crate) fn any_live(txn: &mut Txn<'_>, task: &str, name: &str) -> Result<bool, StartAgain> {
    let is_live = |standing: &Standing| matches!(standing, Standing::Live(_));
    let (first, more) = judge_range(txn, keys::facts(task, name), GLANCE)?;
    Ok(first.iter().any(is_live)
        || (more && !txn.is_rehearsal() && of_kind(txn, task, name)?.iter().any(is_live)))
}

/// Facts as expressions see them: a map by key.
pub(crate) fn by_key(facts: impl IntoIterator<Item = Fact>) -> Raw {
    Object::from_distinct(facts.into_iter().map(|fact| (fact.key.into(), fact.value.unwrap_or(Raw::NULL))))
        .into()
}

/// Stores a fact, unless a read that began later has already done so.
pub(crate) fn establish(txn: &mut Txn<'_>, task: &str, fact: &Fact) {
    let key = keys::fact(task, &fact.name, &fact.key);
    let overtaken = fact.seen.is_some_and(|seen| {
        txn.version(&key) > seen
            && txn.get::<Fact>(&key).is_some_and(|stored| stored.value.seen.unwrap_or(stored.version) > seen)
    });
    if !overtaken {
        txn.put(key, fact, Some(txn.now + MAX_AGE));
    }
}

/// Ends a fact's life. It is kept, because its key has still been seen.
pub(crate) fn withdraw(txn: &mut Txn<'_>, task: &str, name: &str, key: &str, seen: Version) {
    if let Some(fact) = txn.value::<Fact>(&keys::fact(task, name, key)) {
        let seen = Some(fact.seen.unwrap_or(0).max(seen));
        txn.put(
            keys::fact(task, name, key),
            &Fact { withdrawn: true, seen, ..fact },
            Some(txn.now + MAX_AGE),
        );
    }
}
