//! A contract as its callers meet it.

use stipule_schema::{Edit, Schema, Strictness};

use crate::{Catalog, Definition, Plan, Time};

/// The definitions that any caller may be shown at `now`.
///
/// A listing requires an argument's new name, to steer the model. The gate takes a live alias in
/// its place, so here either will do.
pub fn interface(catalog: &Catalog, now: Time) -> Vec<Definition> {
    let of_plan = |plan: &Plan| {
        let aliases = plan.rules().flat_map(|rules| &rules.old_arguments).filter(|alias| alias.works_at(now));
        let edits: Vec<_> = aliases.map(|alias| Edit::StandIn(&alias.new, &alias.old)).collect();
        let mut definitions = catalog.entries(plan, now);
        for definition in definitions.iter_mut().filter(|_| !edits.is_empty()) {
            let schema =
                definition.input_schema().map(|shown| Schema::compile(shown.clone(), Strictness::Closed));
            if let Some(Ok(schema)) = schema {
                definition.0.insert("inputSchema".into(), schema.edited(&edits));
            }
        }
        definitions
    };
    catalog.plans().filter(|plan| plan.is_listed()).flat_map(|plan| of_plan(plan)).collect()
}
