//! A contract as its callers meet it.

use stipule_schema::{Edit, Schema, Strictness};

use crate::contract::rules::Alias;
use crate::{Catalog, Definition, Plan, Time};

/// The definitions that any caller of each contract may be shown at `now`. An alias that `new` ends
/// before its promised day counts as gone already.
pub fn interfaces(old: &Catalog, new: &Catalog, now: Time) -> [Vec<Definition>; 2] {
    let cut_short = |plan: &Plan| {
        let promised = old.plan(plan.name())?;
        let is_early = |alias: &&Alias| {
            aliases(promised)
                .any(|before| before.old == alias.old && before.works_at(now) && before.until > alias.until)
        };
        aliases(plan).filter(is_early).filter_map(Alias::ends).max()
    };
    [interface(old, |_| now), interface(new, |plan| cut_short(plan).map_or(now, |end| end.max(now)))]
}

fn aliases(plan: &Plan) -> impl Iterator<Item = &Alias> {
    plan.rules().flat_map(|rules| rules.old_names.iter().chain(&rules.old_arguments))
}

/// A listing requires an argument's new name, to steer the model. The gate takes a live alias in
/// its place, so here either will do.
fn interface(catalog: &Catalog, time_for: impl Fn(&Plan) -> Time) -> Vec<Definition> {
    let of_plan = |plan: &Plan| {
        let now = time_for(plan);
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
