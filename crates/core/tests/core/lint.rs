mod catalogue;
mod contracts;
mod definitions;
mod prompts;

use stipule_core::lint::{Finding, Linter};
use stipule_core::{Catalog, Contract, Definition, ServerTools};

const TODAY: &str = "2027-01-02";

/// The findings for a server named `shop`, under a contract that has no mistakes.
fn lint(tools: &str, contract: &str, prompt: &str) -> Vec<Finding> {
    let source = format!("version: 1\nservers: {{shop: {{definitions: tools.json}}}}\n{contract}");
    let servers = [ServerTools::new("shop", Definition::parse_list(tools).unwrap())];
    let (catalog, mistakes) = Catalog::compile(Contract::parse("stipule.yaml", &source).into(), &servers);
    mistakes.map_err(|mistakes| mistakes.to_string()).unwrap();
    let names = ["shop".to_owned()];
    let linter = Linter::new(&catalog, &names, &[], TODAY.parse().unwrap());
    [linter.catalog(), linter.prompt("prompt.md", prompt)].concat()
}

fn messages(rule: &str, tools: &str, contract: &str) -> Vec<String> {
    let findings = lint(tools, contract, "").into_iter();
    findings.filter(|finding| finding.rule == rule).map(|finding| finding.message).collect()
}
