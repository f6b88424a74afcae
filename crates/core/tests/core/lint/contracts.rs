use super::{lint, messages};

const TOOLS: &str = r#"[{"name": "a"}, {"name": "b"}, {"name": "c"}]"#;

#[test]
fn a_cycle_is_reported_once_and_not_for_the_tools_behind_it() {
    let contract = "tools:
  a: {effect: read, requires: {y: any}}
  b: {effect: read, requires: {y: any}, establishes: {x: {}}}
  c: {effect: read, requires: {x: any}, establishes: {y: {}}}";
    let expected = "it can never run: it requires `x` from `b`, which requires `y` from `c`";
    assert_eq!(messages("prerequisite-cycle", TOOLS, contract), [expected]);

    let with_a_way_in = contract.replace("requires: {y: any}}", "establishes: {y: {}}}");
    let conditional = contract.replace("{x: any}", "{x: {key: any, when: 'caller.id == \"guest\"'}}");
    for contract in [with_a_way_in, conditional] {
        assert_eq!(messages("prerequisite-cycle", TOOLS, &contract), [""; 0]);
    }
}

#[test]
fn a_derived_tool_makes_a_hidden_tools_fact_obtainable() {
    let contract = "tools:
  a: {effect: read, expose: false, establishes: {x: {}}}
  b: {effect: read, requires: {x: any}}
  narrow: {calls: a}";
    assert_eq!(messages("unobtainable-fact", TOOLS, contract), [""; 0]);
}

#[test]
fn an_outcome_needs_only_what_done_needs() {
    for (done, is_reachable) in [
        ("size(facts.x) > 0", true),
        ("size(facts.y) == 0", true),
        ("size(facts.x) > 0 || size(facts.y) > 0", true),
        ("size(facts.x) > 0 && size(facts.y) > 0", false),
        ("size(facts.y) > 0 && size(facts.x) > 0", false),
        ("facts.y.first.paid", false),
    ] {
        let contract = format!(
            "tools:
  a: {{effect: read, establishes: {{x: {{}}}}}}
  b: {{effect: read, establishes: {{y: {{}}}}}}
outcomes:
  goal: {{tools: [a], done: '{done}'}}"
        );
        assert_eq!(messages("unreachable-outcome", TOOLS, &contract).is_empty(), is_reachable, "{done}");
    }
}

#[test]
fn a_path_is_followed_from_a_fact_to_its_output_schema() {
    let tools = r#"[
        {"name": "get_order", "outputSchema": {"properties": {"total": {}, "extra": {"type": "object"}}}},
        {"name": "refund"}
    ]"#;
    let contract = "tools:
  get_order:
    effect: read
    result: {empty: result.extra.anything, errors: [{when: has(result.error), status: NOT_FOUND}]}
    establishes: {order: {}}
  refund:
    effect: write
    requires: {order: any}
    checks:
      - {that: order.totl > 0, else: Nothing is left.}";
    let findings = lint(tools, contract, "");
    assert_eq!(findings.len(), 1, "{findings:?}");
    assert_eq!(
        findings[0].message,
        "`order.totl`: the output schema has no `totl` there; did you mean `total`?"
    );
    assert_eq!(findings[0].line, Some(12));
}

#[test]
fn an_error_rule_is_a_catch_all_if_it_reads_nothing_of_the_error_on_a_tool_that_runs_once() {
    for (entry, when, status, expected) in [
        ("effect: write", "is_error", "UNAVAILABLE", 1),
        ("effect: irreversible", "true", "TOOL_ERROR", 1),
        ("effect: write", "failed && caller.id != ''", "TOOL_ERROR", 1),
        ("effect: write", "is_error", "OUTCOME_UNKNOWN", 0),
        ("effect: write", "failed && text.contains('declined')", "TOOL_ERROR", 0),
        ("effect: write", "result.code == 404", "NOT_FOUND", 0),
        ("effect: write, repeat: safe", "is_error", "UNAVAILABLE", 0),
        ("effect: read", "is_error", "UNAVAILABLE", 0),
    ] {
        let contract = format!(
            "define: {{failed: is_error}}
tools:
  a: {{{entry}, result: {{errors: [{{when: \"{when}\", status: {status}}}]}}}}"
        );
        assert_eq!(messages("catch-all-error", TOOLS, &contract).len(), expected, "{contract}");
    }
}
