//! What calls have established, and whether it still holds.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use stipule_json::{Object, Raw};

use super::locks::{self, Access};
use super::txn::{StartAgain, Stored};
use super::{OpenWrite, Scan, Txn, Version, format1, keys};
use crate::catalog::{Basis, FactSource};
use crate::time::DAY;
use crate::{Binding, Catalog, Receipt, Time};

/// No fact is kept longer, however busy its task.
pub(crate) const MAX_AGE: Duration = DAY.saturating_mul(30);

/// Most tasks have a live fact among their first few, so that is looked at before the rest.
const GLANCE: usize = 16;

const OF_ANOTHER_SERVER: &str = "another server gave it";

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
    /// The server and the rules that gave it. The application's own facts have none, nor do those of format 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) basis: Option<Basis>,
    /// The store's epoch when its call began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) epoch: Option<u64>,
    /// It records that a run took place, so it counts in a tally even once it is discredited.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_event: bool,
    /// Another read of the same key, later or at the same time, did not bear it out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) withdrawn: bool,
    /// That read was answered, and showed that it no longer holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_refuted: bool,
    /// It was established by an error, such as that there is no such thing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) by_error: bool,
    /// Its write happened, but no result is known to have met the contract. It counts in a tally, and proves nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_doubtful: bool,
    /// It is doubtful because its write may not have happened at all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_supposed: bool,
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
        Self {
            name: name.to_owned(),
            key,
            value,
            tool: tool.to_owned(),
            receipt,
            at,
            bound: Vec::new(),
            seen: None,
            live_until: None,
            basis: None,
            epoch: None,
            is_event: false,
            withdrawn: false,
            is_refuted: false,
            by_error: false,
            is_doubtful: false,
            is_supposed: false,
        }
    }
}

/// Keeps a value of `null` apart from no value.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Raw>, D::Error> {
    Raw::deserialize(deserializer).map(Some)
}

pub(crate) enum Standing {
    Live(Fact),
    /// It may or may not hold, so it can only count against a call. Why, in words for a model.
    Doubtful(&'static str, Fact),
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

/// One task's facts, as one catalog judges them.
#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub task: &'a str,
    pub catalog: &'a Catalog,
}

impl Facts<'_> {
    pub fn look_up(self, txn: &mut Txn<'_>, name: &str, key: &str) -> Result<Standing, StartAgain> {
        let fact = txn.get(&keys::fact(self.task, name, key));
        self.judge(txn, name, key, fact)
    }

    /// Whether a server in force has shown the task this key, however long ago.
    pub fn has_seen(self, txn: &mut Txn<'_>, name: &str, key: &str) -> bool {
        txn.value::<Fact>(&keys::fact(self.task, name, key)).is_some_and(|fact| {
            let is_in_force = fact.basis.as_ref().is_none_or(|basis| self.catalog.has_entry(&basis.entry));
            is_in_force && !fact.by_error && !fact.is_doubtful
        })
    }

    /// Every fact of one kind.
    pub fn of_kind(self, txn: &mut Txn<'_>, name: &str) -> Result<Vec<Standing>, StartAgain> {
        // A commit cannot expect a range, so it expects this: a whole write may come and go meanwhile.
        txn.version(&keys::tally(self.task, name));
        Ok(self.judge_range(txn, keys::facts(self.task, name), usize::MAX)?.0)
    }

    /// Every live fact, oldest first.
    pub fn all_live(self, txn: &mut Txn<'_>) -> Result<Vec<Fact>, StartAgain> {
        let (standings, _) = self.judge_range(txn, keys::all_facts(self.task), usize::MAX)?;
        let mut facts: Vec<Fact> = standings.into_iter().filter_map(Standing::into_live).collect();
        facts.sort_by_key(|fact| fact.at);
        Ok(facts)
    }

    /// Whether there is a live fact of this kind.
    pub fn any_live(self, txn: &mut Txn<'_>, name: &str) -> Result<bool, StartAgain> {
        let is_live = |standing: &Standing| matches!(standing, Standing::Live(_));
        let (first, more) = self.judge_range(txn, keys::facts(self.task, name), GLANCE)?;
        Ok(first.iter().any(is_live)
            || (more && !txn.is_rehearsal() && self.of_kind(txn, name)?.iter().any(is_live)))
    }

    fn judge_range(
        self,
        txn: &mut Txn<'_>,
        prefix: String,
        limit: usize,
    ) -> Result<(Vec<Standing>, bool), StartAgain> {
        let (facts, more) = txn.range::<Fact>(Scan::under(prefix, limit));
        let standings = facts
            .into_iter()
            .filter(|fact| !fact.value.is_tombstone())
            .map(|fact| self.judge(txn, &fact.value.name.clone(), &fact.value.key.clone(), Some(fact)));
        Ok((standings.collect::<Result<_, _>>()?, more))
    }

    fn judge(
        self,
        txn: &mut Txn<'_>,
        name: &str,
        key: &str,
        fact: Option<Stored<Fact>>,
    ) -> Result<Standing, StartAgain> {
        let changed = last_change(txn, name, key);
        let holders = [
            locks::blocker(txn, &keys::lock(&keys::resource(name, Some(key))), Access::Shared)?,
            locks::blocker(txn, &keys::lock(&keys::resource(name, None)), Access::Shared)?,
        ];
        let fact = fact.map(Stored::into_dated).filter(|fact| !fact.is_tombstone());
        if let Some(write) = holders.into_iter().flatten().next() {
            return Ok(Standing::Held(write, fact));
        }
        let Some(fact) = fact else { return Ok(Standing::Missing) };
        if Some(changed) > fact.seen {
            return Ok(Standing::Stale("it has changed since it was read", fact));
        }
        let source = self.source(txn, &fact);
        let ttl = source.ok().flatten().and_then(|source| source.ttl);
        if fact.live_until.into_iter().chain(ttl.map(|ttl| fact.at + ttl)).any(|until| until <= txn.now) {
            return Ok(Standing::Stale("it was read too long ago", fact));
        }
        let sources = self.catalog.fact_sources(name);
        let may_be_outdated = fact.epoch.is_some_and(|epoch| epoch != txn.epoch())
            && sources.iter().any(|source| source.is_read);
        let why = match source {
            _ if fact.withdrawn => "a later or overlapping read did not bear it out",
            Err(why) => why,
            _ if may_be_outdated => "the gate may have missed a later read",
            _ if fact.is_supposed => "its write failed, and may or may not have happened",
            _ if fact.is_doubtful => "its write gave no result that can be trusted",
            _ => return Ok(Standing::Live(fact)),
        };
        // Format 1 did not mark events, but they are the facts that no read gives.
        let is_event =
            fact.is_event || (fact.basis.is_none() && sources.iter().all(|source| !source.is_read));
        if !is_event && (fact.is_refuted || source.is_err_and(|why| why == OF_ANOTHER_SERVER)) {
            return Ok(Standing::Stale(why, fact));
        }
        Ok(Standing::Doubtful(why, Fact { is_event, ..fact }))
    }

    /// The rule in force that would have given this fact, or why none would. The application's facts need none.
    fn source(&self, txn: &mut Txn<'_>, fact: &Fact) -> Result<Option<&FactSource>, &'static str> {
        // A catalog with no tools, as the console has, judges no call and only shows the facts.
        if fact.tool.is_empty() || self.catalog.is_empty() {
            return Ok(None);
        }
        let assumed = fact.basis.is_none().then(|| format1::basis(txn, self.catalog, fact)).flatten();
        let basis = fact.basis.as_ref().or(assumed.as_ref());
        let alike =
            self.catalog.fact_sources(&fact.name).iter().filter(|source| Some(&source.basis) == basis);
        match alike.min_by_key(|source| (source.tool != fact.tool, source.ttl.unwrap_or(Duration::MAX))) {
            Some(source) => Ok(Some(source)),
            None if basis.is_some_and(|basis| !self.catalog.has_entry(&basis.entry)) => {
                Err(OF_ANOTHER_SERVER)
            }
            None => Err("the rules for it have changed since it was read"),
        }
    }
}

impl Fact {
    /// Stands for a read that failed before any had shown this key, so that a slower one is not believed.
    pub(crate) fn tombstone(name: &str, key: &str) -> Self {
        let fact = Self::new(name, key.to_owned(), None, "", Receipt(String::new()), Time(0));
        Self { withdrawn: true, by_error: true, ..fact }
    }

    pub(crate) fn is_tombstone(&self) -> bool {
        self.receipt.0.is_empty()
    }
}

impl Stored<Fact> {
    /// The fact with `seen` filled in, so that it keeps its age wherever it is stored next.
    pub fn into_dated(self) -> Fact {
        Fact { seen: self.value.seen.or(Some(self.version)), ..self.value }
    }
}

/// The version at which a write last changed this resource, or all of its kind.
pub(crate) fn last_change(txn: &mut Txn<'_>, name: &str, key: &str) -> Version {
    txn.version(&keys::resource(name, Some(key))).max(txn.version(&keys::resource(name, None)))
}

/// Facts as expressions see them: a map by key.
pub(crate) fn by_key<'a>(facts: impl IntoIterator<Item = &'a Fact>) -> Raw {
    let member = |fact: &Fact| (fact.key.as_str().into(), fact.value.clone().unwrap_or(Raw::NULL));
    Object::from_distinct(facts.into_iter().map(member)).into()
}
