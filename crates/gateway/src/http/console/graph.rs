//! The contract as a graph. Facts stand in the middle, with the tools that need none on their left.

use indexmap::{IndexMap, IndexSet};
use maud::{Markup, html};
use stipule::Effect;
use stipule::view::inert;
use stipule_core::contract::file::{File, Tool};

use super::parts::{name, table};

const WIDTH: usize = 250;
const GAP: usize = 160;
const ROW: usize = 52;
const HEIGHT: usize = 38;

/// How a tool bears on a fact.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Establishes,
    Requires,
    TakesKeyFrom,
    Changes,
}

impl Link {
    const ALL: [Self; 4] = [Self::Establishes, Self::Requires, Self::TakesKeyFrom, Self::Changes];

    fn class_and_words(self) -> (&'static str, &'static str) {
        match self {
            Self::Establishes => ("establishes", "Establishes"),
            Self::Requires => ("requires", "Requires"),
            Self::TakesKeyFrom => ("from", "Takes a key from"),
            Self::Changes => ("changes", "Makes stale"),
        }
    }

    fn is_need(self) -> bool {
        matches!(self, Self::Requires | Self::TakesKeyFrom)
    }
}

struct Node<'a> {
    name: String,
    effect: &'static str,
    links: IndexSet<(Link, &'a str)>,
}

impl<'a> Node<'a> {
    /// A derived tool has the links of those that it calls too.
    fn new(name: String, entry: &'a Tool, file: &'a File) -> Self {
        let levels = || {
            std::iter::successors(Some(entry), |entry| file.tools.get(entry.calls.as_ref()?))
                .take(file.tools.len() + 1)
        };
        let links = levels().flat_map(|level| {
            let sources = level
                .args
                .values()
                .filter_map(|argument| argument.from.as_ref())
                .flat_map(|from| from.located());
            let sources = sources
                .map(|(_, fact)| (Link::TakesKeyFrom, fact))
                .filter(|(_, fact)| !["user", "results"].contains(&fact.as_str()));
            let keyed = level.establishes.keys().map(|fact| (Link::Establishes, fact));
            let keyed = keyed.chain(level.requires.keys().map(|fact| (Link::Requires, fact)));
            keyed.chain(level.changes.keys().map(|fact| (Link::Changes, fact))).chain(sources)
        });
        let effect = match levels().filter_map(|level| level.effect).max() {
            Some(Effect::Read) => "read",
            Some(Effect::Write) => "write",
            Some(Effect::Irreversible) => "irreversible",
            None => "",
        };
        Self { name, effect, links: links.map(|(link, fact)| (link, fact.as_str())).collect() }
    }
}

pub(super) fn page(file: &File) -> Markup {
    let defaults = file
        .servers
        .iter()
        .filter_map(|(name, server)| Some((format!("all tools of {name}"), server.defaults.as_ref()?)));
    let exposed = file
        .tools
        .iter()
        .filter(|(_, entry)| entry.expose != Some(false))
        .map(|(name, entry)| (name.clone(), entry));
    let nodes: Vec<Node<'_>> =
        defaults.chain(exposed).map(|(name, entry)| Node::new(name, entry, file)).collect();
    let row = |node: &Node<'_>| {
        html! {
            td { (name(&node.name)) }
            td { (node.effect) }
            @for kind in Link::ALL { td { @for (_, fact) in node.links.iter().filter(|(link, _)| *link == kind) { (name(fact)) " " } } }
        }
    };
    let headings: Vec<&str> =
        ["Tool", "Effect"].into_iter().chain(Link::ALL.map(|link| link.class_and_words().1)).collect();
    html! {
        h1 { "Tools and facts" }
        @if nodes.iter().any(|node| !node.links.is_empty()) {
            p.legend { @for (class, words) in Link::ALL.map(Link::class_and_words) { span.(class) { (words) } } }
            (drawing(&nodes))
        }
        (table(&headings, nodes.iter().map(row), "No tool has a contract, so only their schemas are enforced."))
    }
}

fn drawing(nodes: &[Node<'_>]) -> Markup {
    let facts: IndexSet<&str> = nodes.iter().flat_map(|node| &node.links).map(|(_, fact)| *fact).collect();
    let mut linked: Vec<&Node<'_>> = nodes.iter().filter(|node| !node.links.is_empty()).collect();
    // Beside its facts, a tool crosses the fewest lines.
    linked.sort_by_key(|node| {
        node.links.iter().filter_map(|(_, fact)| facts.get_index_of(fact)).sum::<usize>() * 100
            / node.links.len()
    });
    let (right, left): (Vec<_>, Vec<_>) =
        linked.into_iter().partition(|node| node.links.iter().any(|(link, _)| link.is_need()));
    let height = left.len().max(right.len()).max(facts.len()) * ROW;
    let middle = |index: usize, of: usize| (2 * index + 1) * height / (2 * of);
    let rows: IndexMap<&str, usize> =
        facts.iter().enumerate().map(|(index, fact)| (*fact, middle(index, facts.len()))).collect();
    let (fact_x, right_x) = (WIDTH + GAP, 2 * (WIDTH + GAP));
    html! {
        svg.graph role="img" aria-label="The table below, as a graph" viewBox={"-2 0 " (right_x + WIDTH + 4) " " (height)} {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto" { path d="M0 0 8 4 0 8z" {} }
            @for (column, x, own_side, fact_side) in [(&left, 0, WIDTH, fact_x), (&right, right_x, right_x, fact_x + WIDTH)] {
                @for (index, node) in column.iter().enumerate() {
                    @let y = middle(index, column.len());
                    g.node.(node.effect) {
                        @for (link, fact) in &node.links { (edge(*link, (own_side, y), (fact_side, rows.get(fact).copied().unwrap_or(y)))) }
                        (label(x, y, 6, &node.name))
                        text.effect x=(x + WIDTH - 10) y=(y) { (node.effect) }
                    }
                }
            }
            @for (fact, y) in &rows { g.fact { (label(fact_x, *y, HEIGHT / 2, fact)) } }
        }
    }
}

fn label(x: usize, y: usize, radius: usize, name: &str) -> Markup {
    html! {
        rect x=(x) y=(y - HEIGHT / 2) width=(WIDTH) height=(HEIGHT) rx=(radius) { title { (name) } }
        text x=(x + 14) y=(y) { (inert(stipule_schema::clipped(name, 20)).to_string()) }
    }
}

/// Each kind of link has a lane of its own, so that two between the same ends both show.
fn edge(link: Link, tool: (usize, usize), fact: (usize, usize)) -> Markup {
    let ((x0, y0), (x1, y1)) = if link.is_need() { (fact, tool) } else { (tool, fact) };
    let (lane, bend) = (|y: usize| y + 7 * link as usize - 10, x0.midpoint(x1));
    let (y0, y1) = (lane(y0), lane(y1));
    html! { path.(link.class_and_words().0) d=(format!("M{x0} {y0}C{bend} {y0} {bend} {y1} {x1} {y1}")) marker-end="url(#arrow)" {} }
}
