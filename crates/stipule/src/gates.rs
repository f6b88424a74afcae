//! What an operator does across contracts.

use crate::{
    Contract, DecideError, Decided, Gate, OpenWrite, Proposal, Receipt, ResolveError, States, StoreError,
};

/// Gates on several states. A proposal or a write is looked for in each.
pub struct Gates(pub Vec<Gate>);

impl States {
    /// A gate with no rules on each state, which is all that an operator's decisions need.
    pub async fn gates(&self) -> Result<Gates, StoreError> {
        let gate = |store| Gate::builder(Contract::default(), store).build();
        Ok(Gates(self.list().await?.into_iter().map(gate).collect()))
    }
}

impl Gates {
    /// [`Gate::decide`], in the state that has the proposal. If it is in none that can be used, and one
    /// cannot be, that is the error.
    pub async fn decide(
        &self,
        proposal: &str,
        decision: Decided,
        by: &str,
    ) -> Result<Result<Proposal, DecideError>, StoreError> {
        let mut outcome = Ok(Err(DecideError::NotWaiting));
        for gate in &self.0 {
            match gate.decide(proposal, decision, by).await {
                Ok(Err(DecideError::NotWaiting)) => {}
                Err(unusable) => outcome = Err(unusable),
                found => return found,
            }
        }
        outcome
    }

    /// [`Gate::resolve`], in the same way.
    pub async fn resolve(
        &self,
        receipt: &Receipt,
        done: bool,
        by: &str,
    ) -> Result<Result<OpenWrite, ResolveError>, StoreError> {
        let mut outcome = Ok(Err(ResolveError::NotOpen));
        for gate in &self.0 {
            match gate.resolve(receipt, done, by).await {
                Ok(Err(ResolveError::NotOpen)) => {}
                Err(unusable) => outcome = Err(unusable),
                found => return found,
            }
        }
        outcome
    }
}
