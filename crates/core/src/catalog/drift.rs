//! The lock at run time: the model sees what is locked, and a call must suit what is live as well.

use std::sync::Arc;

use foldhash::HashMap;
use stipule_json::pointer;
use stipule_schema::Edit;

use super::plan::{edited, input_schema};
use super::{Catalog, Fault, Plan, ServerTools};
use crate::contract::Diagnostics;
use crate::diff::{Change, input_breaks, lapsed_defaults};
use crate::{Contract, Definition, Lock, Stage, Status, Verdict};

impl Catalog {
    /// [`compile`](Self::compile) from the lock's definitions, held to those of the `live` servers.
    pub fn compile_locked(
        contract: Arc<Contract>,
        lock: &Lock,
        live: &[ServerTools],
    ) -> (Self, Result<(), Diagnostics>) {
        let locked = live.iter().map(|server| ServerTools {
            name: server.name.clone(),
            tools: lock.servers.get(&server.name).cloned(),
        });
        let (mut catalog, mistakes) = Self::compile(contract, &locked.collect::<Vec<_>>());
        for (index, server) in live.iter().enumerate() {
            catalog.hold_to(index, server);
        }
        (catalog, mistakes)
    }

    /// How the servers' tools differ from the lock.
    pub fn drift(&self) -> &[Fault] {
        &self.drift
    }

    fn hold_to(&mut self, index: usize, server: &ServerTools) {
        let live: Option<HashMap<&str, &Definition>> =
            server.tools.as_ref().map(|tools| tools.iter().map(|tool| (tool.name(), tool)).collect());
        let passes_unlisted = self.unlisted.iter().any(|taker| taker.server == index);
        // The plans were made a moment ago, and nobody else has them yet.
        for plan in self.plans.values_mut().filter_map(Arc::get_mut).filter(|plan| plan.server() == index) {
            let Some(live) = &live else {
                plan.unusable.get_or_insert_with(|| {
                    Verdict::refusal(Status::Unavailable, "Its server is not answering.").at(Stage::Selection)
                });
                continue;
            };
            let reason = match live.get(plan.definition().name()) {
                None if passes_unlisted
                    && *plan.definition() == Definition::unspecified(plan.definition().name()) =>
                {
                    continue;
                }
                None => plan.withhold("its server no longer has it".to_owned()),
                Some(now) if *now == plan.definition() => continue,
                Some(now) => plan.hold_to(now).unwrap_or_else(|broken| plan.withhold(broken)),
            };
            self.drift.push(Fault { tool: plan.name().to_owned(), reason });
        }

        let prefix = self.contract.file.servers.get(&server.name).map_or("", |entry| &entry.prefix);
        for definition in server.tools.iter().flatten() {
            let name = format!("{prefix}{}", definition.name());
            if !self.plans.contains_key(&name) && !self.old_names.contains_key(&name) {
                let verdict = withheld("It is new, and waits for its owner to lock it.");
                self.plans.insert(name.clone(), Plan::refusing(&name, index, definition, verdict).into());
                self.drift.push(Fault {
                    tool: name,
                    reason: "it is new, and is withheld until the next `stipule lock`".to_owned(),
                });
            }
        }
    }
}

impl Plan {
    /// Takes in a live definition that differs from the locked one, and says how, or else what broke.
    fn hold_to(&mut self, live: &Definition) -> Result<String, String> {
        if live.input_schema() == self.definition().input_schema() {
            return Ok("its definition has changed; the model still sees the locked one".to_owned());
        }
        let breaks = input_breaks(self.definition(), live);
        if !breaks.is_empty() {
            let told =
                |change: &Change| format!("{} ({})", change.message, change.path.as_deref().unwrap_or("/"));
            return Err(breaks.iter().map(told).collect::<Vec<_>>().join("; "));
        }
        let schema = input_schema(live)?;
        // The model and the rules both go by a locked default, so one that the server has dropped must be spelt out.
        let lapsed = lapsed_defaults(&*input_schema(self.definition())?, &schema);
        let names = lapsed.iter().map(|path| match &*pointer::steps(path).collect::<Vec<_>>() {
            [name] => Ok(name.clone()),
            _ => Err(format!("the default has changed ({path})")),
        });
        let names = names.collect::<Result<Vec<_>, _>>()?;
        let schema =
            edited(&schema, &names.iter().map(|name| Edit::Require(name)).collect::<Vec<_>>(), false)?;
        self.live = self.levels.last().map(|level| level.mended(&schema)).transpose()?;
        Ok("its input schema has changed; a call must pass both the locked and the live one".to_owned())
    }

    fn withhold(&mut self, reason: String) -> String {
        self.unusable = Some(Verdict {
            detail: Some(reason.clone()),
            ..withheld("Its server has changed it in a way that breaks calls.")
        });
        format!("it is unavailable, since it broke: {reason}")
    }
}

fn withheld(reason: &str) -> Verdict {
    Verdict::refusal(Status::Unavailable, reason)
        .at(Stage::Selection)
        .by(&"lock".into())
        .advising("Do not retry; tell the user.")
}
