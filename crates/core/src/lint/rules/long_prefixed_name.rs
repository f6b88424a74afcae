use crate::lint::rule::Check;
use crate::lint::rules::rejected_name::MAX_NAME;
use crate::lint::subject::{Subject, Tool};
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "long-prefixed-name",
    severity: Severity::Warning,
    summary: "A client's prefix pushes a tool's name past 64 characters.",
    rationale: "Clients send a tool to the model as `mcp__SERVER__NAME`, and providers reject that when it \
        is too long. SERVER is taken to be the longer of the contract's `name` and the server's, \
        or `stipule` with no contract.",
    remedy: "Derive a tool with a shorter name, or register the gateway under a shorter one.",
    example: Example::of(r#"[{"name": "list_all_open_refund_requests_for_the_current_customer_account"}]"#),
    check: Check::Tool(check),
};

fn check(tool: &Tool<'_>, subject: &Subject<'_>) -> Vec<String> {
    let own = subject.file().map_or("stipule", |_| subject.server_of(tool.plan));
    let contract = subject.catalog.contract().file.name.as_deref().unwrap_or_default();
    let prefix = format!("mcp__{}__", std::cmp::max_by_key(contract, own, |name| name.len()));
    let length = prefix.len() + tool.name().len();
    let message =
        || format!("after `{prefix}` its name has {length} characters, and providers take {MAX_NAME}");
    Vec::from_iter((tool.name().len() <= MAX_NAME && length > MAX_NAME).then(message))
}
