//! Takes out of a result what a legacy client would refuse. Anything else is left byte for byte.

use stipule::ToolResult;
use stipule_json::{Object, Raw};
use stipule_mcp::Revision;

pub(super) fn downgrade(method: &str, mut result: Object, revision: Revision) -> Object {
    if result.remove("resultType").is_some() {
        result.remove("ttlMs");
        result.remove("cacheScope");
    }
    match method {
        "tools/list" => edit_each(&mut result, "tools", |tool| {
            let is_not_object = |schema: Object| schema.str("type").as_deref() != Some("object");
            tool.object("outputSchema").is_some_and(is_not_object) && tool.remove("outputSchema").is_some()
        }),
        "tools/call" => {
            if let Some(value) = result
                .get("structuredContent")
                .filter(|value| !value.is_object() && !value.is_null())
                .cloned()
            {
                let mut as_text = ToolResult(result);
                as_text.0.remove("structuredContent");
                if as_text.text().is_empty() {
                    as_text.append_text(value.json());
                }
                result = as_text.0;
            }
            if revision < Revision::V2025_06_18 {
                edit_each(&mut result, "content", |block| as_text(block, revision));
            }
        }
        "prompts/get" if revision < Revision::V2025_06_18 => edit_each(&mut result, "messages", |message| {
            let mut block = message.object("content").unwrap_or_default();
            as_text(&mut block, revision).then(|| message.set("content", block)).is_some()
        }),
        _ => {}
    }
    result
}

/// Turns a block of a kind that `revision` lacks into text, and says whether it did.
fn as_text(block: &mut Object, revision: Revision) -> bool {
    let field = |name| block.str(name).unwrap_or_default();
    let text = match &*field("type") {
        "resource_link" => format!("Resource {}: {}", field("name"), field("uri")),
        "audio" if revision < Revision::V2025_03_26 => {
            format!("Audio ({}), which this client cannot receive.", field("mimeType"))
        }
        _ => return false,
    };
    *block = Object::new().with("type", "text").with("text", &*text);
    true
}

/// Edits the objects in an array. `edit` says whether it changed one.
fn edit_each(result: &mut Object, name: &'static str, mut edit: impl FnMut(&mut Object) -> bool) {
    let mut items = result.get(name).and_then(Raw::as_array).unwrap_or_default();
    let mut changed = false;
    for item in &mut items {
        if let Some(edited) = item.as_object().and_then(|mut object| edit(&mut object).then_some(object)) {
            (*item, changed) = (edited.into(), true);
        }
    }
    if changed {
        result.set(name, Raw::array(&items));
    }
}
