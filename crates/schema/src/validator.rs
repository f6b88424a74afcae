//! How `jsonschema` is set up.

use jsonschema::{Draft, PatternOptions, Registry, ValidationOptions};
use serde_json::Value;

use crate::SchemaError;
use crate::backtracking::{self, MAX_BACKTRACKING, MeteredPattern};
use crate::instance::Exact;

const BASE_URI: &str = "json-schema:///";

pub(crate) type Validator = jsonschema::Validator<Exact>;
type Options<'a> = ValidationOptions<'a, std::sync::Arc<dyn jsonschema::Retrieve>, Exact>;

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub draft: Draft,
    pub checks_formats: bool,
    /// Whether the document has a pattern that can backtrack. Only then are its patterns metered.
    pub backtracks: bool,
}

impl Dialect {
    pub fn of(document: &Value, checks_formats: bool) -> Result<Self, SchemaError> {
        match Draft::Draft202012.detect(document) {
            Draft::Unknown => {
                Err(SchemaError::Dialect(document.get("$schema").unwrap_or_default().to_string()))
            }
            draft => Ok(Self { draft, checks_formats, backtracks: backtracking::occurs_in(document) }),
        }
    }

    /// Until 2019-09, a `$ref` replaced the schema that it stood in.
    pub fn ignores_ref_siblings(self) -> bool {
        matches!(self.draft, Draft::Draft4 | Draft::Draft6 | Draft::Draft7)
    }

    pub fn compile(self, schema: &Value) -> Result<Validator, SchemaError> {
        self.options().build(schema).map_err(|error| SchemaError::Invalid {
            at: error.instance_path().to_string(),
            reason: crate::clipped(&error.to_string(), 200).into_owned(),
        })
    }

    /// Compiles one subschema, with its references resolved against the whole document.
    pub fn compile_at(self, document: &Value, pointer: &str) -> Option<Validator> {
        let registry = Registry::new().draft(self.draft).add(BASE_URI, document).ok()?.prepare().ok()?;
        self.options().with_registry(&registry).build_at(BASE_URI, pointer).ok()
    }

    /// Compiles with the validator's own patterns, each of which may backtrack `limit` steps on a string.
    pub fn compile_with_limit(self, schema: &Value, limit: usize) -> Option<Validator> {
        self.options_with_limit(limit).build(schema).ok()
    }

    fn options<'a>(self) -> Options<'a> {
        let options = self.options_with_limit(MAX_BACKTRACKING);
        if !self.backtracks {
            return options;
        }
        options
            .with_keyword("pattern", move |_, pattern, _| Ok(Box::new(MeteredPattern::new(pattern, self)?)))
    }

    fn options_with_limit<'a>(self, limit: usize) -> Options<'a> {
        jsonschema::options_for::<Exact>()
            .offline()
            .with_draft(self.draft)
            .with_pattern_options(PatternOptions::fancy_regex().backtrack_limit(limit))
            .should_validate_formats(self.checks_formats)
            .with_format("uuid", is_uuid)
            .with_format("uri", |text: &str| url::Url::parse(text).is_ok())
    }
}

/// Servers take a UUID with all its dashes or with none.
fn is_uuid(text: &str) -> bool {
    let groups = || text.split('-');
    groups().all(|group| group.bytes().all(|byte| byte.is_ascii_hexdigit()))
        && (groups().map(str::len).eq([32]) || groups().map(str::len).eq([8, 4, 4, 4, 12]))
}
