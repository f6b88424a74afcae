use stipule_schema::Field;

use crate::lint::prose::{self, is_among, mentions, sentences};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "number-without-unit",
    severity: Severity::Warning,
    summary: "A duration, distance or sum of money does not give its unit.",
    rationale: "A timeout of 30 is valid in seconds and in milliseconds, so no schema catches the wrong \
        guess.",
    remedy: "Give the unit in the argument's description.",
    example: Example::of(
        r#"[{
  "name": "fetch",
  "inputSchema": {"properties": {
    "timeout": {"type": "number", "description": "How long to wait."}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

/// The words that end the name of each kind of quantity, and the words that give its unit.
const QUANTITIES: [(&str, &str); 5] = [
    (
        "age backoff delay duration expiry interval latency period sleep time timeout timestamp ttl wait",
        "ms msec milli millisecond microsecond nanosecond s sec second min minute hour day \
        week month year epoch unix",
    ),
    ("altitude distance radius", "px pixel mm cm m km meter metre kilometer kilometre inches feet mile"),
    ("amount balance budget cost fee price", "cent dollar euro usd eur gbp currency credit token unit"),
    ("filesize memory", "byte kb mb gb kib mib gib"),
    ("angle rotation", "degree radian"),
];

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let numbers = tool.fields.iter().filter(|field| {
        field.parts.iter().any(|part| part.has_type("number") || part.has_type("integer"))
            && field.choices().next().is_none()
    });
    let is_obsolete = |field: &Field<'_>| {
        prose::words(field.description()).next().is_some_and(|word| is_among(&word, "deprecated ignored"))
    };
    let bare = numbers.filter(|field| lacks_unit(field, tool) && !is_obsolete(field));
    bare.map(|field| format!("`{}` is a number with no unit", field.path)).collect()
}

fn lacks_unit(field: &Field<'_>, tool: &Tool<'_>) -> bool {
    let name = stipule_schema::words(field.name);
    // The last word says what a name is of: `timeout_count` is no duration, and `wait_for` is one.
    let head = name.iter().rfind(|word| *word != "for").map_or("", String::as_str);
    let Some((_, units)) = QUANTITIES.into_iter().find(|(names, _)| is_among(head, names)) else {
        return false;
    };
    let about_it = sentences(tool.description).filter(|sentence| mentions(sentence, field.name));
    let said = about_it.chain([field.description()]).flat_map(prose::words);
    let mut siblings = tool.fields.iter().flat_map(|other| stipule_schema::words(other.name));
    let is_unit = |word: String| {
        let word = word.trim_start_matches(|letter: char| letter.is_ascii_digit());
        is_among(word, units) || word.strip_suffix('s').is_some_and(|singular| is_among(singular, units))
    };
    !said.chain(name.iter().cloned()).any(is_unit)
        && !siblings.any(|word| is_among(&word, "currency unit units"))
}
