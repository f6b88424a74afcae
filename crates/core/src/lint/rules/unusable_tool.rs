use crate::lint::rule::{Check, Flaw};
use crate::lint::subject::Subject;
use crate::lint::{Example, Rule, Severity};

pub(super) const RULE: Rule = Rule {
    id: "unusable-tool",
    severity: Severity::Error,
    summary: "A tool cannot be served, most often because its schema is invalid.",
    rationale: "The gate cannot check its calls, so it leaves the tool out of the list and refuses them.",
    remedy: "Mend the server's definition, or accept the loss with `expose: false`.",
    example: Example::of(
        r#"[{
  "name": "refund",
  "inputSchema": {"properties": {
    "amount": {"type": "decimal"}
  }}
}]"#,
    ),
    check: Check::Catalog(check),
};

fn check<'a>(subject: &Subject<'a>) -> Vec<Flaw<'a>> {
    let file = &subject.catalog.contract().file;
    let flaws = subject.catalog.faults().iter().filter_map(|fault| {
        // Its rules were never compiled, so only the file says whether it is hidden.
        let plan = subject.plan(&fault.tool)?;
        let defaults = file.servers.get(subject.server_of(plan)).and_then(|server| server.defaults.as_ref());
        let expose = file.tools.get(&fault.tool).into_iter().chain(defaults).find_map(|entry| entry.expose);
        (expose != Some(false))
            .then(|| subject.flaw(plan, "", format!("it cannot be served: {}", fault.reason)))
    });
    flaws.collect()
}
