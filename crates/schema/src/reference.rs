//! Where a `$ref` points, within its own document.

use jsonschema::Draft;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

/// The pointer to the subschema that `reference` names, as seen from the subschema at `from`.
pub(crate) fn resolve(document: &Value, draft: Draft, from: &str, reference: &str) -> Option<String> {
    let (address, fragment) = reference.split_once('#').unwrap_or((reference, ""));
    let (mut resource, base) = enclosing_resource(document, draft, from)?;
    if !address.is_empty() {
        let wanted = base.join(address).ok()?;
        resource = find_resource(document, draft, document, String::new(), &wanted)?;
    }
    let fragment = percent_decode_str(fragment).decode_utf8().ok()?;
    if fragment.is_empty() || fragment.starts_with('/') {
        return Some(resource + &fragment);
    }
    let location = draft.anchor_location(document.pointer(&resource)?, &fragment)?;
    Some(resource + &location)
}

/// The nearest schema at or above `pointer` that has an `$id`, and its absolute address.
fn enclosing_resource(document: &Value, draft: Draft, pointer: &str) -> Option<(String, Url)> {
    let mut found = (String::new(), Url::parse("json-schema:///").ok()?);
    for end in pointer.match_indices('/').map(|(at, _)| at).chain([pointer.len()]) {
        let ancestor = pointer.get(..end)?;
        if let Some(id) = draft.id_of(document.pointer(ancestor)?).filter(|id| !id.starts_with('#')) {
            found = (ancestor.to_owned(), found.1.join(id.trim_end_matches('#')).ok()?);
        }
    }
    Some(found)
}

fn find_resource(document: &Value, draft: Draft, schema: &Value, at: String, wanted: &Url) -> Option<String> {
    if draft.id_of(schema).is_some() && enclosing_resource(document, draft, &at)?.1 == *wanted {
        return Some(at);
    }
    let mut below = draft.subresource_locations(schema).into_iter();
    below.find_map(|(schema, location)| {
        find_resource(document, draft, schema, [&*at, &location].concat(), wanted)
    })
}
