use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use stipule_core::lint::{Example, Finding, RULES, Rule};

use super::lint;

const INTRODUCTION: &str = "\
# Lint rules

The rules of [`stipule check`](check.md), which also says how to silence one. In the examples, the JSON is the
tool list of a server named `shop`, and the YAML is part of its contract.

This page is generated from `crates/core/src/lint/rules`. To refresh it, run
`UPDATE=1 cargo test -p stipule-core lint`.

| Rule | Severity | Finds |
|---|---|---|
";

/// An example's `…` stands for more text than the manual has room for.
fn findings_in_example(rule: &Rule, ignore: &str) -> Vec<Finding> {
    let Example { tools, contract, prompt } = rule.example;
    let tools = tools.replace('…', &"It also searches the archive. ".repeat(150));
    let mut findings = lint(&tools, &format!("{contract}\nignore: [{ignore}]"), prompt);
    findings.retain(|finding| finding.rule == rule.id);
    findings
}

#[test]
fn each_rule_has_a_file_named_for_its_id() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/lint/rules");
    let files = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let expected: BTreeSet<String> = RULES.iter().map(|rule| rule.id.replace('-', "_") + ".rs").collect();
    assert_eq!(files.collect::<BTreeSet<_>>(), expected);
    assert_eq!(expected.len(), RULES.len());
}

#[test]
fn each_rule_has_a_kebab_case_id_and_whole_sentences() {
    for rule in RULES {
        let is_word = |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
        assert!(rule.id.split('-').all(is_word), "{}", rule.id);
        for text in [rule.summary, rule.rationale, rule.remedy] {
            assert!(text.starts_with(char::is_uppercase) && text.ends_with('.'), "{text}");
        }
    }
}

#[test]
fn each_rule_fires_on_its_example_unless_silenced() {
    for rule in RULES {
        let severities: Vec<_> = findings_in_example(rule, "").iter().map(|found| found.severity).collect();
        assert_eq!(severities, [rule.severity], "{}", rule.id);
        assert_eq!(findings_in_example(rule, rule.id), []);
        assert_eq!(findings_in_example(rule, &format!("{{rule: {}, tools: [other]}}", rule.id)).len(), 1);
    }
}

fn manual() -> Result<String, std::fmt::Error> {
    let mut page = INTRODUCTION.to_owned();
    for Rule { id, severity, summary, .. } in RULES {
        writeln!(page, "| [`{id}`](#{id}) | {severity} | {summary} |")?;
    }
    for rule @ Rule { id, summary, rationale, remedy, example, .. } in RULES {
        writeln!(page, "\n## {id}\n\n{summary}\n\n{rationale}\n")?;
        for (language, text) in
            [("json", example.tools), ("yaml", example.contract), ("text", example.prompt)]
        {
            if !text.is_empty() {
                writeln!(page, "```{language}\n{text}\n```\n")?;
            }
        }
        for Finding { severity, tool, message, .. } in findings_in_example(rule, "") {
            let tool = tool.map(|tool| format!("`{tool}`: ")).unwrap_or_default();
            writeln!(page, "> {severity}: {tool}{message}\n")?;
        }
        writeln!(page, "{remedy}")?;
    }
    Ok(page)
}

#[test]
fn the_manual_is_current() {
    let (path, page) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/lints.md"), manual().unwrap());
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page,
        "docs/lints.md is stale; set UPDATE=1 to rewrite it"
    );
}
