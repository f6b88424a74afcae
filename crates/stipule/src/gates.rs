//! What an operator does across contracts.

use serde::Serialize;

use crate::view::Item;
use crate::{
    Contract, DecideError, Decided, Gate, OpenWrite, Proposal, Receipt, ResolveError, States, StoreError,
};

/// Gates on several states. A proposal or a write is looked for in each.
pub struct Gates(pub Vec<Gate>);

/// An item, and the contract in whose state it is.
#[derive(Serialize)]
pub struct Found<'a> {
    /// The proposal or the write.
    #[serde(flatten)]
    pub item: Item,
    /// The [name](crate::Store::name) of its state.
    pub contract: &'a str,
}

/// What waits for a person in several states. Each list is oldest first.
#[derive(Default, Serialize)]
pub struct AllPending<'a> {
    /// Calls that wait for approval.
    pub proposals: Vec<Found<'a>>,
    /// Writes whose outcome is unknown.
    pub unknown: Vec<Found<'a>>,
    /// Writes that are running.
    pub running: Vec<Found<'a>>,
    /// The gates whose states could be read.
    #[serde(skip)]
    pub readable: Vec<&'a Gate>,
    /// The name of each other state, and why it could not.
    #[serde(skip)]
    pub unreadable: Vec<(&'a str, StoreError)>,
}

impl States {
    /// A gate with no rules on each state, which is all that an operator's decisions need.
    pub async fn gates(&self) -> Result<Gates, StoreError> {
        let gate = |store| Gate::builder(Contract::default(), store).build();
        Ok(Gates(self.list().await?.into_iter().map(gate).collect()))
    }
}

impl Gates {
    /// [`Gate::pending`], from every state that can be read.
    pub async fn pending(&self) -> AllPending<'_> {
        let mut all = AllPending::default();
        for gate in &self.0 {
            let contract = gate.store().name();
            let found = |items: Vec<Item>| items.into_iter().map(|item| Found { item, contract });
            match gate.pending().await {
                Ok(pending) => {
                    all.proposals.extend(found(pending.proposals));
                    all.unknown.extend(found(pending.unknown));
                    all.running.extend(found(pending.running));
                    all.readable.push(gate);
                }
                Err(error) => all.unreadable.push((contract, error)),
            }
        }
        for items in [&mut all.proposals, &mut all.unknown, &mut all.running] {
            items.sort_by_key(|found| found.item.at);
        }
        all
    }

    /// [`Gate::decide`], in the state that has the proposal. If it is in none that can be used, and one
    /// cannot be, that is the error.
    pub async fn decide(
        &self,
        proposal: &str,
        decision: Decided,
        by: &str,
    ) -> Result<Result<Proposal, DecideError>, StoreError> {
        self.find(DecideError::NotWaiting, |gate| gate.decide(proposal, decision, by)).await
    }

    /// [`Gate::resolve`], in the same way.
    pub async fn resolve(
        &self,
        receipt: &Receipt,
        done: bool,
        by: &str,
    ) -> Result<Result<OpenWrite, ResolveError>, StoreError> {
        self.find(ResolveError::NotOpen, |gate| gate.resolve(receipt, done, by)).await
    }

    /// Asks each gate in turn, until one that can be used gives another answer than `absent`.
    async fn find<'a, T, E, F>(&'a self, absent: E, ask: impl Fn(&'a Gate) -> F) -> F::Output
    where
        E: PartialEq,
        F: Future<Output = Result<Result<T, E>, StoreError>>,
    {
        let mut unusable = None;
        for gate in &self.0 {
            match ask(gate).await {
                Ok(Err(error)) if error == absent => {}
                Err(error) => unusable = Some(error),
                found => return found,
            }
        }
        unusable.map_or(Ok(Err(absent)), Err)
    }
}
