//! What some tools can establish between them, starting from nothing.

use foldhash::{HashMap, HashSet};

use crate::Plan;

pub(super) fn established_by(plan: &Plan) -> impl Iterator<Item = &str> {
    plan.rules().flat_map(|rules| &rules.establishes).map(|rule| rule.fact.as_str())
}

/// The first of `plans` to establish each fact.
pub(super) fn sources<'a>(plans: impl IntoIterator<Item = &'a Plan>) -> HashMap<&'a str, &'a Plan> {
    let mut sources = HashMap::default();
    for plan in plans {
        established_by(plan).for_each(|fact| _ = sources.entry(fact).or_insert(plan));
    }
    sources
}

/// The facts that some order of calls to `plans` establishes, if those that are `given` need no call.
pub(super) fn reachable<'a>(plans: &[&'a Plan], given: impl Fn(&str) -> bool) -> HashSet<&'a str> {
    let mut facts = HashSet::default();
    let mut blocked: HashMap<&str, Vec<&Plan>> = HashMap::default();
    let mut to_try = plans.to_vec();
    while let Some(plan) = to_try.pop() {
        match plan.always_required().find(|fact| !facts.contains(fact) && !given(fact)) {
            Some(missing) => blocked.entry(missing).or_default().push(plan),
            None => {
                for fact in established_by(plan) {
                    facts.insert(fact);
                    to_try.extend(blocked.remove(fact).unwrap_or_default());
                }
            }
        }
    }
    facts
}
