//! Compares what a call came to with what it should have.

use stipule::{Answer, Status};
use stipule_json::{Json, Raw, pointer};

use super::file::{Expect, Expectation};

/// Says how `answer` differs from what was expected, if it does. `sent` is what the server got.
pub fn compare(expect: Option<&Expect>, answer: &Answer, sent: Option<&Raw>) -> Result<(), String> {
    let expected = match expect {
        Some(Expect::Details(details)) => Expectation::clone(details),
        Some(Expect::Status(status)) => Expectation { status: Some(*status), ..Expectation::default() },
        None => Expectation::default(),
    };
    let (verdict, text) = (answer.verdict.as_deref(), answer.result.shown());
    let differ = |what: &str, expected: &dyn std::fmt::Display, actual: &dyn std::fmt::Display| {
        let detail = verdict.and_then(|verdict| verdict.detail.as_deref()).unwrap_or(&text);
        Err(format!("expected {what}{expected}, got {actual}\n{}", stipule_schema::clipped(detail, 600)))
    };
    let status = expected.status.unwrap_or(Status::Ok);
    if status != answer.status() {
        return differ("", &status, &answer.status());
    }
    if let Some(stage) = expected.stage.filter(|stage| *stage != answer.stage()) {
        return differ("stage ", &stage, &answer.stage());
    }
    let fields: Vec<&str> = verdict
        .iter()
        .flat_map(|verdict| &verdict.problems)
        .filter_map(|problem| problem.field.as_deref())
        .collect();
    if let Some(field) = expected
        .field
        .filter(|field| !fields.iter().any(|named| named == field || pointer::dotted(named) == *field))
    {
        return differ("a problem with ", &field, &Raw::of(&fields));
    }
    let rules = verdict.map_or(&[][..], |verdict| &verdict.rules);
    if let Some(rule) = expected.rule.filter(|rule| !rules.iter().any(|acted| **acted == *rule)) {
        return differ("the rule ", &rule, &Raw::of(rules));
    }
    let call_first = verdict.map_or(&[][..], |verdict| &verdict.call_first);
    if let Some(tools) = expected.call_first.filter(|tools| !same_set(tools, call_first)) {
        return differ("call_first ", &Raw::of(&tools), &Raw::of(call_first));
    }
    if let Some(words) = expected.text.filter(|words| !text.contains(words)) {
        return differ("the words ", &Raw::of(&words), &"others");
    }
    for (what, expected, actual) in [
        ("to send ", expected.sent, sent.cloned().unwrap_or_default()),
        ("the result ", expected.result, answer.result.value()),
    ] {
        if let Some(expected) = expected.filter(|expected| actual.tree().ok() != Some(Json::from(expected))) {
            return differ(what, &expected, &actual);
        }
    }
    Ok(())
}

pub fn same_set(a: &[String], b: &[String]) -> bool {
    a.iter().all(|item| b.contains(item)) && b.iter().all(|item| a.contains(item))
}
