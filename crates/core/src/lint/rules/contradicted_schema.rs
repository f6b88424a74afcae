use serde_json::Value;
use stipule_schema::Field;

use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "contradicted-schema",
    severity: Severity::Warning,
    summary: "An argument's description disagrees with its schema.",
    rationale: "A model believes the words, and nothing in a call shows it that they are false. The rule \
        compares a stated default, a stated range or maximum, and an opening \"optional\" or \
        \"required\".",
    remedy: "Correct whichever is wrong with `args.NAME.schema`.",
    example: Example::of(
        r#"[{
  "name": "search",
  "inputSchema": {"properties": {
    "limit": {"type": "integer", "default": 10, "description": "Defaults to 50."}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

const DEFAULT_CUES: [&str; 5] = ["defaults to ", "default is ", "default: ", "default to ", "(default "];
const UNITS: [&str; 7] = ["sec", "min", "hour", "day", "kb", "mb", "%"];
const MAXIMUM_CUES: [&str; 7] =
    ["(max ", "max: ", "maximum: ", "maximum is ", "maximum of ", "at most ", "(1-"];

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let messages = tool.fields.iter().flat_map(|field| {
        let text = field.description().to_lowercase();
        let clashes = [necessity(field, &text), default(field, &text), maximum(field, &text)];
        clashes.into_iter().flatten().map(|clash| format!("the description of `{}` {clash}", field.path))
    });
    messages.collect()
}

fn necessity(field: &Field<'_>, text: &str) -> Option<String> {
    let opens_with = |labels: &[&str]| labels.iter().any(|label| text.starts_with(label));
    if field.is_required && field.depth > 0 && opens_with(&["optional", "(optional)"]) {
        Some("calls it optional, and the schema requires it".to_owned())
    } else if !field.is_required && field.depth == 1 && opens_with(&["required.", "required:", "(required)"])
    {
        Some("calls it required, and the schema does not".to_owned())
    } else {
        None
    }
}

fn default(field: &Field<'_>, text: &str) -> Option<String> {
    let (actual, stated) = (field.keywords("default").next()?, word_after(text, &DEFAULT_CUES)?);
    let differs = match actual {
        Value::Number(_) => Some(stated.parse::<f64>().ok()?) != actual.as_f64(),
        Value::Bool(actual) => stated.parse::<bool>().ok()? != *actual,
        // Only a listed value can be told from the start of a phrase.
        _ => {
            let is_stated =
                |value: &Value| value.as_str().is_some_and(|value| value.eq_ignore_ascii_case(stated));
            actual.is_string() && field.choices().any(is_stated) && !is_stated(actual)
        }
    };
    differs.then(|| format!("gives the default as {stated}, and the schema as {actual}"))
}

fn maximum(field: &Field<'_>, text: &str) -> Option<String> {
    let (actual, stated) = (field.keywords("maximum").next()?, word_after(text, &MAXIMUM_CUES)?);
    // A looser schema refuses nothing that the words invite.
    (stated.parse::<f64>().ok()? > actual.as_f64()?)
        .then(|| format!("allows {stated}, and the schema at most {actual}"))
}

/// The word after the one cue in `text`. With several, they depend on something.
fn word_after<'t>(text: &'t str, cues: &[&str]) -> Option<&'t str> {
    let mut rests = cues.iter().flat_map(|cue| text.split(cue).skip(1));
    let mut words = rests.next().filter(|_| rests.next().is_none())?.split_whitespace();
    let word = words.next()?;
    let bare = word.trim_matches(['.', ',', ';', ')', '`', '"', '\'']);
    // "5 minutes" may well be the schema's 300.
    let is_converted =
        bare == word && words.next().is_some_and(|unit| UNITS.iter().any(|start| unit.starts_with(start)));
    (!is_converted).then_some(bare)
}
