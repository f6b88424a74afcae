//! Reads the journals of one or more states as one, in order of time.

use anyhow::{Context, Result};
use stipule::{Entry, States, Store};

use crate::options::Options;

const PAGE: usize = 1000;

pub struct Journals {
    /// Where to look for more, if no contract was named.
    states: Option<States>,
    /// Each state, and the number of the last entry taken from it.
    cursors: Vec<(Store, u64)>,
}

impl Journals {
    /// The journal of the contract that the options name or that is in this folder, or else all of them.
    pub fn open(options: &Options) -> Result<Self> {
        Ok(if options.has_contract() {
            Self { states: None, cursors: vec![(options.project_and_state()?.1, 0)] }
        } else {
            Self { states: Some(options.states()?), cursors: Vec::new() }
        })
    }

    pub fn are_several(&self) -> bool {
        self.cursors.len() > 1
    }

    /// The next entries, each with its state. There are none only when every journal has been read to its end.
    pub async fn next_page(&mut self) -> Result<Vec<(Store, Entry)>> {
        self.find_new_states().await?;
        let mut pages = Vec::new();
        for (store, after) in &self.cursors {
            pages.push(store.journal(*after, PAGE).await.with_context(|| store.name().to_owned())?);
        }
        // Entries later than the end of a full page wait, since its next page may have earlier ones.
        let latest = |page: &Vec<(u64, Entry)>| page.iter().map(|(_, entry)| entry.at).max();
        let horizon = pages.iter().filter(|page| page.len() == PAGE).filter_map(latest).min();
        let mut entries = Vec::new();
        for ((store, after), page) in self.cursors.iter_mut().zip(pages) {
            for (number, entry) in
                page.into_iter().take_while(|(_, entry)| horizon.is_none_or(|at| entry.at <= at))
            {
                *after = number;
                entries.push((store.clone(), entry));
            }
        }
        if self.are_several() {
            entries.sort_by_key(|(_, entry)| entry.at);
        }
        Ok(entries)
    }

    async fn find_new_states(&mut self) -> Result<()> {
        let Some(states) = &self.states else { return Ok(()) };
        for store in states.list().await? {
            if !self.cursors.iter().any(|(known, _)| known.is_same_state(&store)) {
                self.cursors.push((store, 0));
            }
        }
        Ok(())
    }
}
