//! The text of a starting contract.

use foldhash::HashSet;
use stipule::{Definition, ServerTools};
use stipule_json::Raw;

use super::entry::Entry;

const HEAD: &str = "\
# Says what each tool may do, and what must be known before it runs.
# `stipule check` checks this file, `stipule test` tests it, and `stipule schema` gives help for editors.
version: 1
";

const TOOLS: &str = "
# A read may be repeated. A write runs once, however often it is sent. An irreversible write also
# waits for a person. These effects come from the servers' own annotations, so read them over.
# For an hour, a repeated write is answered ALREADY_DONE. If another write can undo it, say so with
# `changes`. If doing it twice is harmless, give it `repeat: safe`.
tools:
";

/// What a tool's annotations say of it, as keys of a contract.
pub fn effect(tool: &Definition) -> Option<&'static str> {
    Some(match (tool.hint("readOnlyHint"), tool.hint("destructiveHint"), tool.hint("idempotentHint")) {
        (Some(true), ..) => "effect: read",
        (_, Some(true), _) => "effect: irreversible",
        (.., Some(true)) => "effect: write, repeat: safe",
        (Some(false), ..) | (_, Some(false), _) => "effect: write",
        _ => return None,
    })
}

/// `listed` is empty until the servers have been asked.
pub fn contract(entries: &[Entry], listed: &[ServerTools]) -> String {
    let (mut servers, mut tools, mut taken) = (String::new(), String::new(), HashSet::default());
    for entry in entries {
        let definitions = listed
            .iter()
            .find(|server| server.name == entry.name)
            .and_then(|server| server.tools.as_deref())
            .unwrap_or_default();
        let clashes = definitions.iter().any(|tool| taken.contains(tool.name()));
        let prefix = if clashes { stipule_schema::words(&entry.name).join("_") + "_" } else { String::new() };
        servers += &server(entry, &prefix);
        for tool in definitions {
            let name = format!("{prefix}{}", tool.name());
            let rules = match effect(tool) {
                Some(effect) => format!("{{{effect}}}"),
                None => "{effect: write, repeat: allow} # TODO: unknown effect; its server does not say"
                    .to_owned(),
            };
            if taken.insert(name.clone()) {
                tools += &format!("  {}: {rules}\n", scalar(&name));
            }
        }
    }
    format!("{HEAD}\nservers:\n{servers}{}{tools}", if tools.is_empty() { "" } else { TOOLS })
}

fn server(entry: &Entry, prefix: &str) -> String {
    let mut lines = vec![format!("  {}:", scalar(&entry.name))];
    match &entry.url {
        Some(url) => lines.push(format!("    url: {}", scalar(url))),
        None => lines.push(format!(
            "    command: [{}]",
            entry.command.iter().map(|word| scalar(word)).collect::<Vec<_>>().join(", ")
        )),
    }
    lines.extend(entry.cwd.iter().map(|cwd| format!("    cwd: {}", scalar(cwd))));
    for (section, pairs) in
        [("env", &entry.env), ("headers", &entry.headers)].into_iter().filter(|(_, pairs)| !pairs.is_empty())
    {
        lines.push(format!("    {section}:"));
        lines.extend(pairs.iter().map(|(name, value)| format!("      {}: {}", scalar(name), scalar(value))));
    }
    lines.extend(
        (!prefix.is_empty()).then(|| {
            format!("    prefix: {} # an earlier server has a tool of the same name", scalar(prefix))
        }),
    );
    lines.join("\n") + "\n"
}

/// Text as YAML: bare if that cannot be read as anything else, and otherwise as a JSON string.
fn scalar(text: &str) -> String {
    let is_bare = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-./".contains(letter))
        && !["true", "false", "null", "yes", "no", "on", "off", "y", "n", "inf", "infinity", "nan"]
            .contains(&text.to_lowercase().as_str());
    if is_bare { text.to_owned() } else { Raw::of(text).to_string() }
}
