use stipule_json::pointer::child;
use stipule_schema::did_you_mean;

use crate::Plan;
use crate::lint::prompt::{ExampleCall, Prompt};
use crate::lint::rule::{Check, PromptFlaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};
use crate::verdict::sentence;

pub(super) const RULE: Rule = Rule {
    id: "invalid-call",
    severity: Severity::Error,
    summary: "An example call in a prompt would be refused.",
    rationale: "A few-shot example teaches its mistake to every conversation. Arguments go through the \
        gate's own admission; rules that depend on a caller or on earlier calls are not applied. A \
        blank such as `<id>`, a variable or `...` stands for any value.",
    remedy: "Correct the example.",
    example: Example::of(
        r#"[{
  "name": "get_account",
  "inputSchema": {"properties": {
    "account_id": {"type": "string"}
  }}
}]"#,
    )
    .prompted(r#"For example: get_account(acount_id="A-17")"#),
    check: Check::Prompt(check),
};

fn check(prompt: &Prompt<'_>, subject: &Subject<'_>) -> Vec<PromptFlaw> {
    let flaws = prompt.calls.iter().filter_map(|call| {
        let (tool, reason) = match subject.called(&call.tool) {
            Some(plan) => (plan.name(), refusal(call, plan, subject)?),
            None if subject.catalog.unlisted_plan(&call.tool).is_some() => return None,
            None => {
                let meant = did_you_mean(&call.tool, subject.callable().map(Plan::name));
                let help = meant.map(|meant| format!(" Did you mean `{meant}`?")).unwrap_or_default();
                (call.tool.as_str(), format!("There is no such tool.{help}"))
            }
        };
        let (line, message) = (prompt.line_at(call.offset), format!("this call would be refused. {reason}"));
        Some(PromptFlaw { tool: tool.to_owned(), line, severity: RULE.severity, message })
    });
    flaws.collect()
}

fn refusal(call: &ExampleCall, plan: &Plan, subject: &Subject<'_>) -> Option<String> {
    if !plan.is_exposed() {
        return Some("The contract hides the tool.".to_owned());
    }
    plan.schema()?;
    // An expired name is `retired-name`'s finding.
    let expired =
        plan.rules().flat_map(|rules| &rules.old_arguments).filter(|alias| !alias.works_at(subject.now));
    let expired: Vec<_> = expired.map(|alias| Some(child("", &alias.old))).collect();
    let mut problems = subject.catalog.argument_problems(plan, &call.arguments.as_str().into(), subject.now);
    problems.retain(|problem| !call.excuses(problem) && !expired.contains(&problem.field));
    (!problems.is_empty()).then(|| problems.iter().map(sentence).collect::<Vec<_>>().join(" "))
}
