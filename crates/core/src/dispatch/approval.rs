//! `approve`: a call is proposed, and commits only when it is sent again after a person's yes.

use super::{Dispatch, Flow, Force, unevaluable};
use crate::state::{Decided, Proposal};
use crate::{Question, RuleId, Status, Verdict};

impl Dispatch<'_, '_> {
    /// The approval that the call spends, if it needs one.
    pub(super) fn approval(&mut self) -> Flow<Option<Proposal>> {
        if self.force == Force::Regardless || self.call.dry_run.is_some() {
            return Ok(None);
        }
        let Some(rule) = self.approving_rule()? else { return Ok(None) };
        let (session, plan) = (&self.call.session, &self.call.plan);
        let parts = [
            &session.caller.id,
            &session.task.label(),
            plan.name(),
            &plan.fingerprint,
            &self.call.top.identity,
            &self.identity,
        ];
        let (key, id) = Proposal::name(&parts, self.call.randomness);

        let proposal = self.txn.value::<Proposal>(&key).unwrap_or_else(|| {
            let proposal = Proposal {
                id,
                tool: plan.name().to_owned(),
                caller: session.caller.id.clone(),
                task: session.task.clone(),
                arguments: self.ticket.arguments.clone(),
                evidence: self.evidence.clone(),
                at: self.txn.now,
                decided: None,
                key,
            };
            proposal.store(self.txn);
            proposal
        });
        let id = proposal.id.clone();
        let verdict = match proposal.decided {
            Some(Decided::Approved) => return Ok(Some(proposal)),
            Some(Decided::Denied) => {
                Verdict::refusal(Status::PermissionDenied, format!("A person denied proposal {id}."))
            }
            None => Verdict {
                question: Some(Question::Approve(Box::new(proposal))),
                ..Verdict::refusal(
                    Status::ApprovalRequired,
                    format!("A person must first approve proposal {id}."),
                )
            },
        };
        Err(Verdict { proposal: Some(id), ..verdict.by(&rule) }.into())
    }

    fn approving_rule(&self) -> Flow<Option<RuleId>> {
        for (level, scope) in self.call.plan.levels.iter().zip(&self.ticket.scopes) {
            match &level.rules.approve {
                None if level.approves_by_default => {
                    return Ok(Some(format!("{}.approve", level.name).into()));
                }
                // With its evidence missing, as under `mode: observe`, only a person can tell.
                Some(rule) if super::evidence::lacks_evidence(level, &rule.expr, scope) => {
                    return Ok(Some(rule.id.clone()));
                }
                Some(rule) if rule.expr.holds(scope).map_err(|error| unevaluable(&rule.id, &error))? => {
                    return Ok(Some(rule.id.clone()));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}
