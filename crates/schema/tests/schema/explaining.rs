use serde_json::{Value, json};
use stipule_json::Json;
use stipule_schema::{MAX_PROBLEMS, Problem};

use crate::compile;

fn problems(field: Value, sent: &str) -> Vec<Problem> {
    let schema = compile(json!({"type": "object", "properties": {"f": field}}));
    schema.problems(&Json::parse(&format!(r#"{{"f":{sent}}}"#)).unwrap())
}

fn said(field: Value, sent: &str) -> Vec<String> {
    problems(field, sent)
        .into_iter()
        .map(|problem| format!("{}: {}", problem.field.unwrap(), problem.reason))
        .collect()
}

#[test]
fn each_problem_says_what_to_send() {
    for (field, sent, expected) in [
        (
            json!({"type": "array"}),
            r#""[1]""#,
            "must be an array, not a string that holds one; drop the quotes",
        ),
        (json!({"type": "integer"}), "1.0000000000000000001", "must be an integer, with no fraction"),
        (
            json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}),
            "true",
            "must be an integer or null, not a boolean",
        ),
        (json!({"oneOf": [{"const": "asc"}, {"const": "desc"}]}), "1", r#"must be one of "asc", "desc""#),
        (json!({"maxLength": 2}), r#""abc""#, "must have at most 2 characters, not 3"),
        (json!({"format": "date"}), r#""2027-02-30""#, "must be a real date, as YYYY-MM-DD"),
        (json!({"not": {"const": 1}}), "1", r#"must satisfy the schema's rule {"not":{"const":1}}"#),
        (
            json!({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}),
            r#"{"a":1,"b":1}"#,
            "must have only one of a, b",
        ),
    ] {
        assert_eq!(said(field, sent), [format!("/f: {expected}")]);
    }
}

#[test]
fn inside_a_union_the_nearest_branch_names_the_field() {
    let form = |kind: &str, name: &str| json!({"properties": {"type": {"const": kind}, name: {"type": "string"}}, "required": ["type", name]});
    let union = json!({"oneOf": [form("page", "page_id"), form("database", "database_id")]});
    assert_eq!(
        said(union.clone(), r#"{"type":"database","database_id":7}"#),
        ["/f/database_id: must be a string, not a number"]
    );
    assert_eq!(said(union.clone(), r#"{"database_id":"d"}"#), ["/f/type: missing required argument"]);
    assert_eq!(
        said(union, r#"{"type":"pages","page_id":"p"}"#),
        [r#"/f/type: must be one of "page", "database""#]
    );
}

#[test]
fn examples_come_from_the_schema_and_are_valid() {
    let example = |field| problems(field, "[]").remove(0).example;
    assert_eq!(example(json!({"type": "integer", "minimum": 1, "examples": [0, 5]})), Some(json!(5)));
    assert_eq!(example(json!({"enum": ["a", "b"]})), Some(json!("a")));
    assert_eq!(example(json!({"type": "string", "format": "uuid"})), None);
}

#[test]
fn formats_are_read_as_servers_read_them() {
    let passes =
        |format: &str, text: &str| problems(json!({"format": format}), &json!(text).to_string()).is_empty();
    assert!(passes("uuid", "1429989fe8ac4effbc8f57f56486db54"));
    assert!(passes("uuid", "1429989f-e8ac-4eff-bc8f-57f56486db54"));
    assert!(!passes("uuid", "1429989f-e8ac4eff"));
    assert!(passes("uri", "https://example.com/a b|ü"));
    assert!(!passes("uri", "example.com"));
}

#[test]
fn lookahead_works_and_backtracking_is_bounded() {
    let decimal = json!({"pattern": r"^(?!^[-+.]*$)[+-]?0*\d*\.?\d*$"});
    assert!(problems(decimal.clone(), r#""12.50""#).is_empty());
    assert_eq!(problems(decimal, r#""+.""#).len(), 1);
    let explosive = json!({"pattern": r"^(?:(?=a)a+|a)+\1?(b)$"});
    assert_eq!(problems(explosive, &json!("a".repeat(80)).to_string()).len(), 1);
}

#[test]
fn all_problems_come_at_once_up_to_ten() {
    let numbers = json!({"items": {"type": "number"}});
    assert_eq!(problems(numbers.clone(), r#"["a",1,"b"]"#).len(), 2);
    assert_eq!(problems(numbers, &json!(vec!["a"; 500]).to_string()).len(), MAX_PROBLEMS);
}
