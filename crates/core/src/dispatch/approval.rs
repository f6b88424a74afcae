//! `approve`: a call is proposed, and commits only when it is sent again after a person's yes.

use stipule_json::Raw;

use super::{Dispatch, Flow, Force, unevaluable};
use crate::contract::rules::Rules;
use crate::expr::Expr;
use crate::state::{Decided, Fact, Proposal, facts};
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
            &self.call.top.digest,
            &self.digest,
        ];
        let (key, id) = Proposal::name(&parts, self.call.randomness);

        let stored = self.txn.value::<Proposal>(&key);
        let standing = stored
            .filter(|proposal| proposal.decided == Some(Decided::Denied) || self.is_covered_by(proposal));
        let proposal = standing.unwrap_or_else(|| {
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
                entry: Some(self.call.origin().entry.clone()),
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
                .advising(format!(
                    "Tell the user, who can run `stipule approve {id}`. Once it is approved, send the same call again."
                ))
            },
        };
        Err(Verdict { proposal: Some(id), ..verdict.by(&rule) }.into())
    }

    /// Whether the person who decides `proposal` sees what this call now rests on.
    fn is_covered_by(&mut self, proposal: &Proposal) -> bool {
        let shown = &proposal.evidence;
        let is_unchanged =
            |fact: &Fact| Some(facts::last_change(self.txn, &fact.name, &fact.key)) <= fact.seen.or(Some(0));
        // Every fact is asked about, so that all their rows are loaded together.
        let is_fresh = shown.iter().map(is_unchanged).fold(true, |all, one| all & one);
        is_fresh
            && proposal.entry.as_ref().is_none_or(|entry| *entry == self.call.origin().entry)
            && shown.len() == self.evidence.len()
            && shown.iter().zip(&self.evidence).all(|(shown, now)| self.rules_see_the_same(shown, now))
    }

    fn rules_see_the_same(&self, shown: &Fact, now: &Fact) -> bool {
        let references = self.call.plan.rules().flat_map(deciding_exprs).flat_map(Expr::references);
        let [old, new] = [shown, now].map(|fact| fact.value.clone().unwrap_or(Raw::NULL));
        // Each run gives a fact with no `key` a new one.
        let is_same_fact =
            shown.name == now.name && (shown.key == now.key || now.key.starts_with(&now.receipt.0));
        is_same_fact
            && references
                .filter(|read| read.variable == now.name)
                .all(|read| read.text_in(&old) == read.text_in(&new))
    }

    pub(super) fn approving_rule(&self) -> Flow<Option<RuleId>> {
        for ((level, scope), doubts) in
            self.call.plan.levels.iter().zip(&self.ticket.scopes).zip(&self.doubts)
        {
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
                Some(rule) if doubts.scopes(scope).any(|scope| rule.expr.holds(&scope).unwrap_or(true)) => {
                    return Ok(Some(rule.id.clone()));
                }
                _ => {}
            }
        }
        Ok(None)
    }
}

/// The expressions that decide whether a call runs, and what is sent.
fn deciding_exprs(rules: &Rules) -> impl Iterator<Item = &Expr> {
    let checks = rules.checks.iter().map(|check| &check.rule);
    let binds = rules.binds.iter().map(|bind| &bind.rule);
    let keys =
        rules.requires.iter().chain(&rules.changes).flat_map(|entry| entry.keys.iter().chain(&entry.when));
    checks.chain(binds).chain(&rules.approve).chain(&rules.key).map(|rule| &rule.expr).chain(keys)
}
