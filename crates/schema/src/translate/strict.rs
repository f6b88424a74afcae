//! What keeps a schema out of a provider's strict mode.

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::shape::{Body, Others, Plain, Shape, ShapeId, Shapes};
use super::{Dialect, Loss};

const MAX_NESTING: usize = 10;

/// What OpenAI counts in a strict schema.
#[derive(Default)]
pub(super) struct Size {
    pub properties: usize,
    pub enum_values: usize,
    /// In names and listed values.
    pub characters: usize,
    /// The most characters in one list of more than 250 values.
    pub longest_enum: usize,
}

fn obstacle(path: &str, reason: &str) -> Loss {
    Loss { path: path.to_owned(), reason: format!("not strict: {reason}") }
}

pub(super) fn check(shapes: &Shapes, dialect: Dialect) -> Result<(), Loss> {
    if dialect == Dialect::Gemini {
        return Err(obstacle("", "there is no such mode"));
    }
    let all: Vec<&Shape> =
        shapes.reachable(shapes.root).into_iter().filter_map(|id| shapes.get(id)).collect();
    for shape in &all {
        if let Body::Plain(plain) = &shape.body
            && let Some(reason) = looseness(plain)
        {
            return Err(obstacle(&shape.path, reason));
        }
    }
    match dialect {
        Dialect::OpenAi if nesting(shapes, shapes.root, 0, &mut HashMap::default()) > MAX_NESTING => {
            Err(obstacle("", "it is nested more than 10 deep"))
        }
        Dialect::OpenAi => check_nulls(shapes, &all),
        _ if shapes.is_recursive() => Err(obstacle("", "it is recursive")),
        _ => Ok(()),
    }
}

fn looseness(plain: &Plain) -> Option<&'static str> {
    if plain.types.is_empty() {
        Some("it takes any value")
    } else if plain.is("object") && !matches!(plain.others, Others::None) {
        Some("it takes any names")
    } else if plain.is("array") && !plain.prefix_items.is_empty() {
        Some("it is a tuple")
    } else if plain.is("array") && plain.items.is_none() {
        Some("it takes any items")
    } else {
        None
    }
}

/// Null is to stand for "left out", so it must mean nothing else. Where it clears a field, a model
/// that had to send it would wipe that field on every call.
fn check_nulls(shapes: &Shapes, all: &[&Shape]) -> Result<(), Loss> {
    let plains = || {
        all.iter().filter_map(
            |shape| if let Body::Plain(plain) = &shape.body { Some((shape, plain)) } else { None },
        )
    };
    let has_choice = all.iter().any(|shape| match &shape.body {
        Body::Union(branches) => {
            let alternatives = shapes.alternatives(branches.iter().map(|slot| slot.shape).collect());
            alternatives.iter().filter(|plain| plain.slots().next().is_some()).count() > 1
        }
        Body::Plain(_) => false,
    });
    // The way back does not choose between branches, so they must agree.
    let properties = plains().flat_map(|(_, plain)| &plain.properties);
    let null_in_a_branch: HashSet<&str> = properties
        .filter(|one| has_choice && one.is_required && one.takes_null)
        .map(|one| &*one.name)
        .collect();
    for (shape, plain) in plains() {
        for optional in plain.properties.iter().filter(|property| !property.is_required) {
            if (optional.takes_null && optional.slot.default != Some(Value::Null))
                || null_in_a_branch.contains(&*optional.name)
            {
                let path = [&*shape.path, &optional.name].join(".");
                return Err(obstacle(path.trim_start_matches('.'), "null and leaving it out may differ"));
            }
        }
    }
    Ok(())
}

/// How many objects and arrays lie inside one another below `id`, not counting recursion.
fn nesting(shapes: &Shapes, id: ShapeId, above: usize, known: &mut HashMap<ShapeId, usize>) -> usize {
    if let Some(&depth) = known.get(&id) {
        return depth;
    }
    if above > MAX_NESTING {
        return above;
    }
    known.insert(id, 0);
    let children = shapes.children(id);
    let own = usize::from(
        !children.is_empty() && matches!(shapes.get(id), Some(Shape { body: Body::Plain(_), .. })),
    );
    let depth =
        own + children.into_iter().map(|child| nesting(shapes, child, above + own, known)).max().unwrap_or(0);
    known.insert(id, depth);
    depth
}

pub(super) fn check_size(size: &Size, dialect: Dialect) -> Result<(), Loss> {
    let limits = [
        (size.properties, 5_000, "properties"),
        (size.enum_values, 1_000, "listed values"),
        (size.characters, 120_000, "characters of names and values"),
        (size.longest_enum, 15_000, "characters in one long list of values"),
    ];
    match limits.into_iter().find(|(count, limit, _)| dialect == Dialect::OpenAi && count > limit) {
        Some((_, limit, what)) => Err(obstacle("", &format!("it has more than {limit} {what}"))),
        None => Ok(()),
    }
}
