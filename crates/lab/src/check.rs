//! Proves that only the words differ, and that the proof can fail.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use serde_json::{Value, json};
use stipule::{Catalog, Definition, Lock, ServerTools};
use stipule_core::contract::file::Effect;
use stipule_json::pointer::child;
use stipule_schema::without_descriptions;

use crate::Experiment;

/// What the check found, and what a run needs to know about the servers.
#[derive(Serialize)]
pub struct Checked {
    /// The variants that were compared.
    pub variants: Vec<String>,
    /// Where one differs in more than its words.
    pub differences: Vec<Difference>,
    /// The parameter whose retyping the check caught, if there is any parameter.
    pub caught: Option<String>,
    #[serde(skip)]
    pub(crate) servers: Vec<ServerTools>,
    /// The tools that are not known to only read: each a server's position and its own name.
    #[serde(skip)]
    pub(crate) writes: BTreeSet<(usize, String)>,
}

/// One place where a variant differs in more than its words.
#[derive(Serialize)]
pub struct Difference {
    /// The variant.
    pub variant: String,
    /// A JSON Pointer that starts with the tool's name.
    pub path: String,
    /// How it differs.
    pub message: String,
}

impl Experiment {
    /// Compares each variant with the baseline, and the baseline with the servers, which it starts and stops.
    pub async fn check(&self) -> Result<Checked> {
        let folder = tempfile::tempdir()?;
        let project = self.project(true, folder.path());
        project.contract.document.report([])?;
        let servers = project.live_tools().await?;
        if let Some(silent) = servers.iter().find(|server| server.tools.is_none()) {
            bail!("server `{}` did not list its tools", silent.name);
        }
        let (catalog, mistakes) = Catalog::compile(Arc::clone(&project.contract), &servers);
        mistakes?;
        let writes = catalog.plans().filter(|plan| plan.effect() != Effect::Read);
        let writes = writes.map(|plan| (plan.server(), plan.definition().name().to_owned())).collect();

        let live: Vec<Definition> =
            servers.iter().flat_map(|server| server.tools.clone()).flatten().collect();
        let mut variants = self
            .words
            .iter()
            .map(|(name, words)| (name, stripped(words.definitions.as_ref().unwrap_or(&live))));
        let (first, baseline) = variants.next().context("there is no baseline")?;
        let difference = |variant: &String, than: &str, (path, how): (String, String)| Difference {
            variant: variant.clone(),
            path,
            message: format!("{how} {than}"),
        };
        let mut differences: Vec<_> = compare(&inputs(&stripped(&live)), &inputs(&baseline))
            .into_iter()
            .map(|found| difference(first, "the servers", found))
            .collect();
        for (name, variant) in variants {
            differences.extend(
                compare(&baseline, &variant).into_iter().map(|found| difference(name, "the baseline", found)),
            );
        }
        let overridden = project
            .contract
            .file
            .tools
            .iter()
            .filter(|(_, entry)| entry.calls.is_none() && entry.description.is_some());
        differences.extend(overridden.map(|(tool, _)| Difference {
            variant: first.clone(),
            path: child("", tool) + "/description",
            message: "the contract replaces it, so the model would not see the variant's".to_owned(),
        }));
        let caught = prove_it_can_fail(
            self.words.get(first).and_then(|words| words.definitions.as_ref()).unwrap_or(&live),
        )?;
        Ok(Checked { variants: self.words.keys().cloned().collect(), differences, caught, servers, writes })
    }
}

impl Checked {
    /// The lock that shows a model these definitions in place of the servers' own.
    pub(crate) fn lock(&self, definitions: &[Definition]) -> Lock {
        let own = |server: &ServerTools| {
            let live = |definition: &Definition| {
                server.tools.iter().flatten().find(|tool| tool.name() == definition.name())
            };
            let worded =
                definitions.iter().filter_map(|definition| Some(live(definition)?.worded_as(definition)));
            (server.name.clone(), worded.collect())
        };
        Lock { servers: self.servers.iter().map(own).collect(), ..Lock::default() }
    }
}

/// The tools by name, with no descriptions. A parameter that is called `description` stays.
fn stripped(definitions: &[Definition]) -> Value {
    let mut tools = serde_json::Map::new();
    for definition in definitions {
        let Value::Object(mut fields) = json!(definition) else { continue };
        fields.shift_remove("description");
        for (_, schema) in
            fields.iter_mut().filter(|(key, _)| ["inputSchema", "outputSchema"].contains(&key.as_str()))
        {
            *schema = without_descriptions(schema);
        }
        // A name that is used twice must not hide the first.
        let name =
            std::iter::successors(Some(definition.name().to_owned()), |name| Some(format!("{name} (again)")))
                .find(|name| !tools.contains_key(name));
        tools.insert(name.unwrap_or_default(), fields.into());
    }
    tools.into()
}

/// Only what calls must agree with, in no particular order. A variant's file need not copy a server's annotations.
fn inputs(tools: &Value) -> Value {
    let mut inputs: Value = tools
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, tool)| (name, json!({"inputSchema": tool.get("inputSchema")})))
        .collect();
    inputs.sort_all_objects();
    inputs
}

/// Each place where `variant` differs, and words that go before the name of what it differs from.
fn compare(baseline: &Value, variant: &Value) -> Vec<(String, String)> {
    fn visit(at: String, ours: &Value, theirs: &Value, found: &mut Vec<(String, String)>) {
        match (ours, theirs) {
            (Value::Object(ours), Value::Object(theirs)) => {
                for (key, value) in ours {
                    match theirs.get(key) {
                        Some(other) => visit(child(&at, key), value, other, found),
                        None => found.push((child(&at, key), "it is missing, and is in".to_owned())),
                    }
                }
                let added = theirs.keys().filter(|key| !ours.contains_key(*key));
                found.extend(added.map(|key| (child(&at, key), "it is not in".to_owned())));
                // A model reads tools and parameters in order.
                let is_list = at.is_empty() || at.ends_with("/properties");
                let shared = |a: &'_ serde_json::Map<_, _>, b: &serde_json::Map<_, _>| {
                    a.keys().filter(|key| b.contains_key(*key)).cloned().collect::<Vec<_>>()
                };
                if is_list && shared(ours, theirs) != shared(theirs, ours) {
                    found.push((at, "its order differs from".to_owned()));
                }
            }
            (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
                ours.iter()
                    .zip(theirs)
                    .enumerate()
                    .for_each(|(index, (ours, theirs))| visit(child(&at, index), ours, theirs, found));
            }
            _ if ours == theirs => {}
            _ => {
                found.push((at, format!("it is {:.80}, and {:.80} in", theirs.to_string(), ours.to_string())))
            }
        }
    }
    let mut found = Vec::new();
    visit(String::new(), baseline, variant, &mut found);
    found
}

/// Retypes the first parameter that there is, and gives its path once the comparison has caught that.
fn prove_it_can_fail(baseline: &[Definition]) -> Result<Option<String>> {
    let first = |(index, tool): (usize, &Definition)| {
        Some((index, tool.input_schema()?.get("properties")?.as_object()?.keys().next()?.clone()))
    };
    let Some((index, parameter)) = baseline.iter().enumerate().find_map(first) else { return Ok(None) };
    let (mut tools, at) = (json!(baseline), child("/inputSchema/properties", &parameter));
    let schema = tools.pointer_mut(&format!("/{index}{at}")).context("the parameter is gone")?;
    let other = if schema.get("type") == Some(&json!("string")) { "integer" } else { "string" };
    match schema.as_object_mut() {
        Some(keywords) => _ = keywords.insert("type".to_owned(), other.into()),
        None => *schema = json!({"type": other}),
    }
    let path = child("", baseline.get(index).map_or("", Definition::name)) + &at;
    let found = compare(&stripped(baseline), &stripped(&Definition::parse_list(&tools.to_string())?));
    ensure!(
        found.iter().any(|(found, _)| found.starts_with(&path)),
        "the check did not notice that {path} was retyped"
    );
    Ok(Some(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(edit: impl Fn(&mut Value)) -> Vec<String> {
        let parameter =
            json!({"type": "string", "description": "Its text.", "default": {"description": "data"}});
        let tool = json!({"name": "t", "description": "Words.", "inputSchema": {"properties": {"description": parameter, "b": {}}}});
        let mut edited = tool.clone();
        edit(&mut edited);
        let [before, after] = [tool, edited].map(|tool| stripped(&[Definition::new(tool).unwrap()]));
        compare(&before, &after).into_iter().map(|(path, _)| path).collect()
    }

    #[test]
    fn descriptions_may_differ_and_a_parameter_of_that_name_may_not() {
        let at = "/t/inputSchema/properties";
        assert!(paths(|tool| tool["description"] = json!("Others.")).is_empty());
        assert!(
            paths(|tool| tool["inputSchema"]["properties"]["description"]["description"] = json!("Others."))
                .is_empty()
        );
        assert!(
            paths(|tool| tool["inputSchema"]["properties"]["b"]["description"] = json!("New.")).is_empty()
        );
        assert_eq!(
            paths(|tool| tool["inputSchema"]["properties"]["description"]["type"] = json!("integer")),
            [format!("{at}/description/type")]
        );
        assert_eq!(
            paths(|tool| tool["inputSchema"]["properties"] = json!({"b": {}})),
            [format!("{at}/description")]
        );
        assert_eq!(
            paths(
                |tool| tool["inputSchema"]["properties"]["description"]["default"]["description"] = json!(1)
            )
            .len(),
            1
        );
        assert_eq!(paths(|tool| tool["inputSchema"]["properties"].sort_all_objects()), [at]);
    }
}
