use foldhash::HashMap;
use foldhash::quality::FixedState;
use std::collections::BTreeSet;
use std::hash::BuildHasher;

use crate::lint::prose::{is_among, words};

use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "near-identical-tools",
    severity: Severity::Warning,
    summary: "Two tools give a model nothing to choose between them by.",
    rationale: "It picks one by chance. Tools are alike if their descriptions have the same words. With \
        the same arguments, they are also alike if their names differ only by synonyms, or their \
        descriptions by one word that is in neither name.",
    remedy: "Hide one, or give each a `description` that says when to use it.",
    example: Example::of(
        r#"[
  {"name": "get_order", "description": "Get an order by its id."},
  {"name": "lookup", "description": "Fetches the order by id."}
]"#,
    ),
    check: Check::Catalog(check),
};

const FILLERS: &str = "a all an and any for given in is it its of please s specified the this tool with";
const SYNONYMS: [&str; 5] = [
    "get fetch fetche retrieve lookup read",
    "search searche find query",
    "delete remove",
    "create add",
    "update edit modify",
];
/// In a shorter description, one word is too much of the meaning to overlook.
const MIN_WORDS_TO_SPARE_ONE: usize = 8;

/// Tools meet in a table of likenesses, since comparing each pair would take quadratic time.
fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let mut first_with: HashMap<Likeness, &str> = HashMap::default();
    let flaws = subject.tools.iter().filter_map(|tool| {
        let mut twin = None;
        for likeness in likenesses(tool) {
            let first = *first_with.entry(likeness).or_insert(tool.name());
            twin = twin.or((first != tool.name()).then_some((first, likeness)));
        }
        let message = match twin? {
            (twin, Likeness::Description(_)) => format!("its description says the same as that of `{twin}`"),
            (twin, Likeness::Name { .. }) => {
                format!("`{twin}` has the same arguments, and a name that means the same")
            }
            (twin, Likeness::Gist { .. }) => {
                format!("`{twin}` has the same arguments, and nearly the same description")
            }
        };
        Some(subject.flaw(tool.plan, "", message))
    });
    flaws.collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Likeness {
    Description(u64),
    Name {
        arguments: u64,
        name: u64,
    },
    /// The description's words, less at most one.
    Gist {
        arguments: u64,
        words: u64,
    },
}

fn likenesses(tool: &Tool<'_>) -> Vec<Likeness> {
    let hasher = FixedState::default();
    let arguments = hasher.hash_one(BTreeSet::from_iter(tool.schema.names()));
    let name: Vec<String> = stipule_schema::words(tool.name()).into_iter().map(stem).collect();
    let said: Vec<String> =
        words(tool.description).filter(|word| !is_among(word, FILLERS)).map(stem).collect();
    // A sum, so that one word can be taken out of it in constant time.
    let sum = said.iter().fold(0, |sum: u64, word| sum.wrapping_add(hasher.hash_one(word)));

    let mut likenesses =
        Vec::from_iter((!said.is_empty()).then(|| Likeness::Description(hasher.hash_one(&said))));
    likenesses.push(Likeness::Name { arguments, name: hasher.hash_one(&name) });
    if said.len() >= MIN_WORDS_TO_SPARE_ONE {
        let spared = said.iter().filter(|word| !name.contains(word)).map(|word| hasher.hash_one(word));
        likenesses.extend(
            spared.chain([0]).map(|word| Likeness::Gist { arguments, words: sum.wrapping_sub(word) }),
        );
    }
    likenesses
}

fn stem(word: String) -> String {
    let word = word.strip_suffix('s').unwrap_or(&word);
    let synonyms = SYNONYMS.into_iter().find(|synonyms| is_among(word, synonyms));
    synonyms.and_then(|synonyms| synonyms.split(' ').next()).unwrap_or(word).to_owned()
}
