//! Mistakes that show only once an entry is held against the tools.

use stipule_json::pointer::child;

use super::{Builder, missing_effect, needs_effect};
use crate::Plan;
use crate::contract::Mistake;
use crate::contract::file::{self, Effect, Repeat};
use crate::dispatch::REPEAT_OF;

impl Builder<'_> {
    /// Keys that would be ignored, given the others.
    pub(super) fn check_settings(&mut self, plan: &Plan, entry: &file::Tool) {
        let (once, reads) = (plan.repeat() == Repeat::Once, plan.effect() == Effect::Read);
        let resends = matches!(entry.reconcile, Some(file::Reconcile::Resend(_)));
        let binds_call_key =
            plan.rules().flat_map(|rules| &rules.binds).any(|bind| bind.rule.expr.reads("call"));
        let has_repeat_of = plan.schema().is_some_and(|schema| schema.names().contains(&REPEAT_OF));
        let conflicts = [
            ("key", entry.key.is_some() && !once, "`key` needs `repeat: once`"),
            ("window", entry.window.is_some() && !once, "`window` needs `repeat: once`"),
            ("reconcile", entry.reconcile.is_some() && !once, "`reconcile` needs `repeat: once`"),
            (
                "reconcile",
                resends && !binds_call_key,
                "`resend` needs an argument bound from `call.key`, or it would run the write twice",
            ),
            (
                "retries",
                entry.retries.is_some() && plan.repeat() != Repeat::Safe,
                "only a `repeat: safe` call can be retried",
            ),
            (
                "read_when",
                entry.read_when.is_some() && entry.calls.is_some(),
                "a derived tool cannot make a read of the one that it calls",
            ),
            (
                "changes",
                !entry.changes.is_empty() && reads,
                "a read changes nothing; give it `effect: write`",
            ),
            (
                "effect",
                entry.effect.is_some_and(|own| own < plan.effect()),
                "a derived tool cannot have less effect than the one that it calls",
            ),
            (
                "repeat",
                entry.repeat.is_some_and(|own| own < plan.repeat()),
                "a derived tool cannot repeat more freely than the one that it calls",
            ),
            (
                "effect",
                has_repeat_of && plan.takes_repeat_of(),
                "the tool has its own `repeat_of` argument; give it a `key`",
            ),
        ];
        for (key, _, message) in
            conflicts.into_iter().filter(|(_, wrong, _)| *wrong && !plan.levels.is_empty())
        {
            self.mistakes.push(Mistake::new(child(&child("/tools", plan.name()), key), message).in_key());
        }
    }

    /// Entries with no plan. They are mistakes once every server has answered, and are checked as far as they can be.
    pub(super) fn missing_tools(&mut self, all_answered: bool) {
        let file = self.file;
        let defaults = || file.servers.values().filter_map(|server| server.defaults.as_ref());
        for (name, entry) in
            file.tools.iter().filter(|(name, _)| !self.catalog.plans.contains_key(*name)).collect::<Vec<_>>()
        {
            self.entry(
                name,
                entry,
                Vec::new(),
                defaults().flat_map(|defaults| defaults.requires.keys().cloned()).collect(),
            );
            if entry.effect.is_none()
                && needs_effect(entry)
                && defaults().all(|defaults| defaults.effect.is_none())
            {
                self.mistakes.push(missing_effect(name));
            }
            let at = child("/tools", name);
            let chain =
                std::iter::successors(entry.calls.as_ref(), |wide| file.tools.get(*wide)?.calls.as_ref());
            match &entry.calls {
                Some(_) if chain.take(file.tools.len()).any(|wide| wide == name) => {
                    self.mistakes
                        .push(Mistake::new(at + "/calls", format!("`{name}` ends up calling itself")));
                }
                _ if !all_answered => self.catalog.awaited.push(name.clone()),
                _ if entry.optional => {}
                Some(wide) if file.tools.contains_key(wide) => {}
                Some(wide) => self.unknown_tool(
                    Mistake::new(at + "/calls", format!("no server has a tool named `{wide}`")),
                    wide,
                ),
                None => self.unknown_tool(
                    Mistake::new(at, format!("no server has a tool named `{name}`")).in_key(),
                    name,
                ),
            }
        }
        if !all_answered {
            return;
        }
        for (name, entry) in &file.tools {
            let Some(file::Reconcile::Probe(probe)) = &entry.reconcile else { continue };
            let at = child("/tools", name) + "/reconcile";
            let Some(plan) = self.catalog.plans.get(&probe.call).cloned() else {
                self.unknown_tool(
                    Mistake::new(at + "/call", format!("no server has a tool named `{}`", probe.call)),
                    &probe.call,
                );
                continue;
            };
            if plan.effect() != Effect::Read {
                self.mistakes.push(
                    Mistake::new(format!("{at}/call"), format!("`{}` is not a read", probe.call))
                        .help("give it `effect: read`"),
                );
            }
            let Some(schema) = plan.schema().filter(|schema| !schema.takes_any_name()) else { continue };
            for argument in probe.args.keys().filter(|argument| !schema.names().contains(&argument.as_str()))
            {
                let mistake = Mistake::new(
                    child(&format!("{at}/args"), argument),
                    format!("unknown argument `{argument}`"),
                );
                self.mistakes.push(mistake.in_key().suggest(argument, schema.names()));
            }
        }
        for (name, outcome) in &file.outcomes {
            for (index, tool) in outcome.tools.iter().enumerate() {
                if !self.catalog.plans.contains_key(tool) && !file.tools.contains_key(tool) {
                    let at = child(&(child("/outcomes", name) + "/tools"), index);
                    self.unknown_tool(Mistake::new(at, format!("no server has a tool named `{tool}`")), tool);
                }
            }
        }
    }
}
