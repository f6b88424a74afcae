use indexmap::IndexSet;
use serde_json::Value;
use stipule_schema::words;

use crate::lint::prose::{is_among, listed};
use crate::lint::rule::Check;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "omnibus-tool",
    severity: Severity::Warning,
    summary: "One tool does several jobs, chosen by a flag.",
    rationale: "Its schema cannot say which arguments go with which job, and one `effect` has to cover \
        reading and deleting alike.",
    remedy: "Derive one tool for each job, with `calls` and a `bind` on the flag, and hide the \
        original.",
    example: Example::of(
        r#"[{
  "name": "orders",
  "inputSchema": {"properties": {
    "action": {"enum": ["list", "create", "delete"]}
  }}
}]"#,
    ),
    check: Check::Tool(check),
};

const FLAGS: &str = "action cmd command method mode op operation subcommand";
const VERBS: &str = "add cancel close create delete edit find get insert list move new open patch post put \
    read remove rename restart search select send set start stop update write";

fn check(tool: &Tool<'_>, _: &Subject<'_>) -> Vec<String> {
    let messages = tool.arguments().filter_map(|flag| {
        words(flag.name).into_iter().find(|word| is_among(word, FLAGS))?;
        let jobs: IndexSet<&str> = flag.choices().filter_map(Value::as_str).collect();
        let verbs = jobs.iter().filter_map(|job| words(job).into_iter().find(|word| is_among(word, VERBS)));
        (verbs.collect::<IndexSet<_>>().len() > 1)
            .then(|| format!("`{}` chooses between different jobs: {}", flag.name, listed(jobs)))
    });
    messages.collect()
}
