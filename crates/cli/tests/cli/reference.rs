//! The editor schemas and reference pages come from the types. `UPDATE=1 cargo test` rewrites them.

use std::fmt::Write;

use serde_json::Value;

use crate::support::{Sandbox, repository};

fn keep_fresh(path: &str, fresh: &str) {
    let file = repository().join(path);
    if std::env::var_os("UPDATE").is_some() {
        std::fs::write(&file, fresh).unwrap();
    }
    assert!(
        std::fs::read_to_string(&file).is_ok_and(|kept| kept.replace('\r', "") == fresh),
        "{path} is stale: run `UPDATE=1 cargo test`"
    );
}

/// What a subschema takes, in words.
fn kind(schema: &Value, definitions: &Value) -> String {
    let either = |kinds: Vec<String>| {
        kinds.into_iter().filter(|kind| !kind.is_empty()).collect::<Vec<_>>().join(" or ")
    };
    if let Some(name) = schema["$ref"].as_str().and_then(|target| target.strip_prefix("#/$defs/")) {
        let is_table = definitions[name].get("properties").is_some() || name == "Status";
        return if is_table {
            format!("[{name}](#{})", name.to_lowercase())
        } else {
            kind(&definitions[name], definitions)
        };
    }
    if let Some(value) = schema.get("const").or(schema["enum"].get(0)) {
        return format!("`{}`", value.to_string().trim_matches('"'));
    }
    if let Some(branches) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        let kinds: Vec<_> = branches.iter().map(|branch| kind(branch, definitions)).collect();
        let kinds = match &*kinds {
            [many, one] if *many == format!("list of {one}") => format!("{one}, or a list of those"),
            _ => either(kinds),
        };
        return kinds.replace("text or boolean or number", "text");
    }
    let types = schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
    either(Vec::from_iter(types.iter().map(|name| match name.as_str() {
        Some("array") => format!("list of {}", kind(&schema["items"], definitions)),
        Some("object") if schema["additionalProperties"].is_object() => {
            format!("map of {}", kind(&schema["additionalProperties"], definitions))
        }
        Some("object") => "map".to_owned(),
        Some("string") => "text".to_owned(),
        Some("null") => String::new(),
        name => name.unwrap_or("anything").to_owned(),
    })))
}

fn page(title: &str, schema_file: &str, schema: &Value) -> String {
    let cell = |text: &Value| text.as_str().unwrap_or_default().replace('\n', " ").replace('|', "\\|");
    let mut page = format!(
        "# {title}\n\nGenerated from the types, as is [the JSON Schema for editors](../{schema_file}).\n"
    );
    let definitions = &schema["$defs"];
    let named = definitions.as_object().unwrap().iter().map(|(name, definition)| (name.as_str(), definition));
    for (name, definition) in [(schema["title"].as_str().unwrap(), schema)].into_iter().chain(named) {
        if let Some(keys) = definition["properties"].as_object() {
            write!(
                page,
                "\n## {name}\n\n{}\n\n| Key | Takes | Meaning |\n|---|---|---|\n",
                cell(&definition["description"])
            )
            .unwrap();
            for (key, property) in keys {
                let required = definition["required"]
                    .as_array()
                    .is_some_and(|required| required.contains(&key.as_str().into()));
                let (takes, meaning) = (kind(property, definitions), cell(&property["description"]));
                writeln!(
                    page,
                    "| `{key}`{} | {takes} | {meaning} |",
                    if required { ", required" } else { "" }
                )
                .unwrap();
            }
        } else if name == "Status" {
            page += "\n## Status\n\nOne of the statuses in [Verdicts](verdicts.md).\n";
        }
    }
    page
}

#[test]
fn the_schemas_and_reference_pages_are_fresh() {
    for (format, title) in [
        ("contract", "The contract file"),
        ("tests", "Files of contract tests"),
        ("experiment", "Experiments"),
    ] {
        let (ran, schema_file) =
            (Sandbox::new().run(&["schema", format]), format!("schemas/{format}.schema.json"));
        keep_fresh(&schema_file, &ran.out);
        keep_fresh(&format!("docs/reference-{format}.md"), &page(title, &schema_file, &ran.json()));
    }
    keep_fresh("schemas/openapi.json", &Sandbox::new().run(&["schema", "openapi"]).out);
}
