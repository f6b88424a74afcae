//! A tool as its server describes it.

use serde_json::{Map, Value, json};

/// Text that holds no tool definitions.
#[derive(Debug, thiserror::Error)]
pub enum DefinitionError {
    /// It is not JSON.
    #[error("not valid JSON: {0}")]
    Json(serde_json::Error),
    /// It is JSON of some other kind.
    #[error("expected an array of tool definitions, or an object with `tools`")]
    NotAList,
    /// One entry, counted from one, has no name.
    #[error("definition {0} has no `name`")]
    Nameless(usize),
}

/// A tool's definition in MCP's form, with every field that it came with.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Definition(pub(crate) Map<String, Value>);

impl Definition {
    /// Takes a definition in MCP's form or a provider's, if it has a name.
    pub fn new(definition: Value) -> Option<Self> {
        let Value::Object(mut fields) = definition else { return None };
        if let Some(Value::Object(function)) = fields.get_mut("function") {
            fields = std::mem::take(function);
        }
        fields.get("name")?.as_str()?;
        let foreign = ["parameters", "input_schema", "parametersJsonSchema"];
        if let Some(key) =
            foreign.into_iter().find(|key| fields.contains_key(*key) && !fields.contains_key("inputSchema"))
        {
            let schema = fields.shift_remove(key)?;
            fields.retain(|key, _| key == "name" || key == "description");
            fields.insert("inputSchema".to_owned(), schema);
        }
        Some(Self(fields))
    }

    /// A stand-in that takes any arguments, for judging calls when no server has been asked.
    pub fn unspecified(name: &str) -> Self {
        let schema = json!({"type": "object", "additionalProperties": true});
        Self(Map::from_iter([("name".to_owned(), name.into()), ("inputSchema".to_owned(), schema)]))
    }

    /// Reads a file of definitions: a `tools/list` answer, or any format that `export` writes.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, DefinitionError> {
        let mut entries = Vec::new();
        flatten(
            serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(DefinitionError::Json)?,
            &mut entries,
        )?;
        let definitions = entries.into_iter().zip(1..).map(|(entry, number)| {
            let mut definition = Self::new(entry).ok_or(DefinitionError::Nameless(number))?;
            // Providers let a function without arguments leave its schema out.
            definition.0.entry("inputSchema").or_insert_with(|| json!({"type": "object", "properties": {}}));
            Ok(definition)
        });
        definitions.collect()
    }

    /// The tool's name at its server.
    pub fn name(&self) -> &str {
        self.text("name")
    }

    /// Its description, or nothing.
    pub fn description(&self) -> &str {
        self.text("description")
    }

    fn text(&self, key: &str) -> &str {
        self.0.get(key).and_then(Value::as_str).unwrap_or_default()
    }

    /// The schema of its arguments.
    pub fn input_schema(&self) -> Option<&Value> {
        self.0.get("inputSchema").filter(|schema| schema.is_object())
    }

    /// The schema of its structured results.
    pub fn output_schema(&self) -> Option<&Value> {
        self.0.get("outputSchema").filter(|schema| !schema.is_null())
    }

    /// The same tool, with the description and the input schema of `other`.
    #[must_use]
    pub fn worded_as(&self, other: &Self) -> Self {
        let is_worded = |key: &String| key == "description" || key == "inputSchema";
        let fields = self
            .0
            .iter()
            .filter(|(key, _)| !is_worded(key))
            .chain(other.0.iter().filter(|(key, _)| is_worded(key)));
        Self(fields.map(|(key, value)| (key.clone(), value.clone())).collect())
    }

    /// Stops its results from being checked against a schema.
    pub fn forget_output_schema(&mut self) {
        self.0.shift_remove("outputSchema");
    }

    pub(crate) fn runs_only_as_task(&self) -> bool {
        let support = self.0.get("execution").and_then(|execution| execution.get("taskSupport"));
        support.is_some_and(|support| support == "required")
    }

    /// Whether a model may see it. An MCP App can keep a tool for its own interface.
    pub(crate) fn is_for_model(&self) -> bool {
        let visibility = self.0.get("_meta").and_then(|meta| meta.pointer("/ui/visibility")?.as_array());
        visibility.is_none_or(|audiences| audiences.iter().any(|audience| audience == "model"))
    }

    /// One of its annotations, such as `readOnlyHint`, if the server gave it.
    pub fn hint(&self, name: &str) -> Option<bool> {
        self.0.get("annotations")?.get(name)?.as_bool()
    }
}

fn flatten(list: Value, entries: &mut Vec<Value>) -> Result<(), DefinitionError> {
    let inner = |value: &mut Value| {
        ["tools", "functionDeclarations", "result"]
            .into_iter()
            .find_map(|key| Some(value.get_mut(key)?.take()))
    };
    match list {
        Value::Array(items) => {
            items.into_iter().try_for_each(|mut item| match item.get_mut("functionDeclarations") {
                Some(declarations) => flatten(declarations.take(), entries),
                None => {
                    entries.push(item);
                    Ok(())
                }
            })
        }
        mut other => flatten(inner(&mut other).ok_or(DefinitionError::NotAList)?, entries),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_format_gives_the_same_definition() {
        let schema = r#"{"type":"object"}"#;
        let expected = Definition::new(json!({"name": "t", "inputSchema": {"type": "object"}})).unwrap();
        for text in [
            format!("\u{feff}{{\"tools\":[{{\"name\":\"t\",\"inputSchema\":{schema}}}]}}"),
            format!(
                r#"[{{"type":"function","function":{{"name":"t","parameters":{schema},"strict":true}}}}]"#
            ),
            format!(r#"[{{"type":"function","name":"t","parameters":{schema}}}]"#),
            format!(r#"[{{"name":"t","input_schema":{schema}}}]"#),
            format!(r#"[{{"functionDeclarations":[{{"name":"t","parametersJsonSchema":{schema}}}]}}]"#),
        ] {
            assert_eq!(Definition::parse_list(&text).unwrap(), std::slice::from_ref(&expected), "{text}");
        }
    }
}
