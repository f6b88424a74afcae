//! What the console keeps of the journal, so that each look reads only the entries that are new. All of it is bounded.

use std::collections::{BTreeMap, VecDeque};

use indexmap::IndexMap;
use stipule::{Entry, Event, Stage, Status, Store, StoreError, Time};

const PAGE: usize = 500;
const MAX_CAUSES: usize = 2000;
const MAX_TASKS: usize = 500;
/// Of each list of entries.
pub(super) const MAX_KEPT: usize = 100;
pub(super) const MONTH: Minute = 30 * 24 * 60;

/// Since 1970.
pub(super) type Minute = i64;

pub(super) fn minute(time: Time) -> Minute {
    time.0 / 60_000
}

/// What a group of refusals has in common.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct Cause {
    pub stage: Stage,
    pub status: Status,
    /// Whether `mode: observe` let them through.
    pub is_observed: bool,
    pub tool: String,
    pub rules: String,
    pub fields: String,
}

/// How often something has happened, and its latest entry.
#[derive(Default)]
pub(super) struct Tally {
    pub by_minute: BTreeMap<Minute, usize>,
    pub latest: Entry,
}

impl Tally {
    pub fn since(&self, first: Minute) -> usize {
        self.by_minute.range(first..).map(|(_, count)| count).sum()
    }

    fn add(&mut self, entry: &Entry) {
        *self.by_minute.entry(minute(entry.at)).or_default() += 1;
        self.latest.clone_from(entry);
    }
}

/// Lists are newest first.
#[derive(Default)]
pub(super) struct Digest {
    last_read: u64,
    pub refusals: IndexMap<Cause, Tally>,
    /// By tool, name and caller.
    pub old_names: IndexMap<(String, Option<String>, String), Tally>,
    /// By tool and rules.
    pub breaches: IndexMap<(String, String), Tally>,
    pub reports: VecDeque<Entry>,
    pub drift: VecDeque<Entry>,
    pub reloads: VecDeque<Entry>,
    /// By caller and task.
    pub tasks: IndexMap<(String, String), VecDeque<Entry>>,
}

impl Digest {
    pub async fn catch_up(&mut self, store: &Store, now: Time) -> Result<(), StoreError> {
        while let page @ [.., (last, _)] = &*store.journal(self.last_read, PAGE).await? {
            page.iter().for_each(|(_, entry)| self.take(entry));
            self.last_read = *last;
            if page.len() < PAGE {
                break;
            }
            // Calls share this thread.
            tokio::task::yield_now().await;
        }
        for tally in
            self.refusals.values_mut().chain(self.old_names.values_mut()).chain(self.breaches.values_mut())
        {
            tally.by_minute = tally.by_minute.split_off(&(minute(now) - MONTH));
        }
        Ok(())
    }

    /// The latest reload, if it failed.
    pub fn failed_reload(&self) -> Option<&Entry> {
        self.reloads.front().filter(|entry| entry.event == Event::ReloadFailed)
    }

    fn take(&mut self, entry: &Entry) {
        let (tool, rules) = (|| entry.tool.clone(), || entry.rules.join(", "));
        match (entry.event, entry.status.zip(entry.stage)) {
            (Event::Recorded | Event::Count, _) => return,
            (Event::Refused | Event::Failed | Event::Observed, Some((status, stage))) => {
                let is_observed = entry.event == Event::Observed;
                let cause = Cause {
                    stage,
                    status,
                    is_observed,
                    tool: tool(),
                    rules: rules(),
                    fields: entry.fields.join(", "),
                };
                tally(&mut self.refusals, cause, entry);
                if status == Status::Internal {
                    tally(&mut self.breaches, (tool(), rules()), entry);
                }
            }
            (Event::Alias, _) => {
                tally(&mut self.old_names, (tool(), entry.detail.clone(), entry.caller.clone()), entry)
            }
            (Event::Reported, _) => keep(&mut self.reports, entry),
            (Event::Drift, _) => {
                // Each start and each replica reports it again.
                self.drift.retain(|earlier| earlier.tool != entry.tool);
                keep(&mut self.drift, entry);
            }
            (Event::Reloaded | Event::ReloadFailed, _) => keep(&mut self.reloads, entry),
            _ => {}
        }
        if !entry.task.is_empty() {
            make_room(&mut self.tasks, MAX_TASKS, |entries| entries.front().map(|latest| latest.at));
            keep(self.tasks.entry((entry.caller.clone(), entry.task.clone())).or_default(), entry);
        }
    }
}

/// A model can make up any number of fields, so the causes seen least give way.
fn tally<K: std::hash::Hash + Eq>(tallies: &mut IndexMap<K, Tally>, key: K, entry: &Entry) {
    make_room(tallies, MAX_CAUSES, |tally| (tally.since(0).min(3), tally.latest.at));
    tallies.entry(key).or_default().add(entry);
}

fn make_room<K, V, W: Ord>(map: &mut IndexMap<K, V>, most: usize, worth: impl Fn(&V) -> W) {
    if map.len() > most {
        map.sort_by_cached_key(|_, value| std::cmp::Reverse(worth(value)));
        map.truncate(most - most / 5);
    }
}

fn keep(entries: &mut VecDeque<Entry>, entry: &Entry) {
    entries.truncate(MAX_KEPT - 1);
    entries.push_front(entry.clone());
}
