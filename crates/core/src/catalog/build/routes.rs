//! Compiles the routes, once the tools that they call are known.

use stipule_json::pointer::child;

use super::Builder;
use crate::contract::Mistake;
use crate::contract::file;
use crate::route::{Form, Route};

impl Builder<'_> {
    pub(super) fn routes(&mut self, all_answered: bool) {
        for (name, entry) in &self.file.routes {
            let (at, before) = (child("/routes", name), self.mistakes.len());
            let forms = self.forms(&at, entry);
            let slots: Vec<&str> = forms.first().map(|form| form.slot_names().collect()).unwrap_or_default();
            // With a form unread, its slots would be reported as unknown variables.
            if self.mistakes.len() > before {
                continue;
            }
            let plan = self.catalog.plan(&entry.call).cloned();
            match &plan {
                None if all_answered => {
                    let mistake = Mistake::new(
                        format!("{at}/call"),
                        format!("no server has a tool named `{}`", entry.call),
                    );
                    self.unknown_tool(mistake, &entry.call);
                }
                Some(plan) if !plan.is_exposed() => {
                    self.mistakes
                        .push(Mistake::new(format!("{at}/call"), format!("`{}` is not exposed", entry.call)));
                }
                _ => {}
            }
            let schemas = plan.iter().filter_map(|plan| plan.schema()).map(|schema| &**schema).collect();
            let args = self.compiler(at.clone(), name, schemas, Vec::new()).route(&slots, &entry.args);
            if self.mistakes.len() == before {
                let id = crate::RuleId::from(format!("routes.{name}"));
                self.catalog.rules.push((id.clone(), at));
                self.catalog.routes.push(Route {
                    id,
                    name: name.clone(),
                    forms,
                    tool: entry.call.clone(),
                    args,
                });
            }
        }
    }

    fn forms(&mut self, at: &str, entry: &file::Route) -> Vec<Form> {
        let mut forms: Vec<Form> = Vec::new();
        let names =
            |form: &Form| form.slot_names().map(str::to_owned).collect::<std::collections::BTreeSet<_>>();
        for (suffix, text) in entry.forms.located() {
            let form = Form::parse(text).and_then(|form| match forms.first() {
                Some(first) if names(first) != names(&form) => {
                    Err("each form of a route needs the same slots".to_owned())
                }
                _ => Ok(form),
            });
            match form {
                Ok(form) => forms.push(form),
                Err(reason) => self.mistakes.push(Mistake::new(format!("{at}/forms{suffix}"), reason)),
            }
        }
        if entry.forms.located().is_empty() {
            self.mistakes.push(Mistake::new(format!("{at}/forms"), "a route needs at least one form"));
        }
        forms
    }
}
