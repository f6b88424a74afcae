//! The API's OpenAPI document, made from the types that it reads and writes.

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};
use stipule::view::{Item, Pending};
use stipule::{Format, Narrowing, Routing};

use super::bodies::{Claims, NewCall, NewFact, NewTask, Progress, Report, Sentence, TaskState};
use crate::http::operate::{Finding, JournalPage};
use crate::http::rest::Fault;

/// A provider's whole response: Chat Completions, Responses, Anthropic's Messages or Gemini.
#[derive(JsonSchema)]
struct ProviderResponse(#[expect(dead_code, reason = "only its schema is used")] Map<String, Value>);

/// The fields to add to the provider's request.
#[derive(JsonSchema)]
struct RequestFields(#[expect(dead_code, reason = "only its schema is used")] Map<String, Value>);

struct Document {
    schemas: SchemaGenerator,
    paths: Map<String, Value>,
}

/// The OpenAPI document of the HTTP API.
pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut api = Document { schemas: settings.into_generator(), paths: Map::new() };
    api.add::<NewTask, TaskState>("post", "/tasks", "openTask", "Open a task.");
    api.add::<(), TaskState>("get", "/tasks/{task}", "getTask", "See where a task stands.");
    api.add::<Sentence, ()>("post", "/tasks/{task}/messages", "addMessage", "Tell it what the user said.");
    api.add::<NewFact, ()>("post", "/tasks/{task}/facts", "addFact", "Supply a fact.");
    api.add::<(), RequestFields>(
        "get",
        "/tasks/{task}/offer",
        "getOffer",
        "Get the tool fields of the model's next request.",
    );
    api.add::<ProviderResponse, Progress>(
        "post",
        "/tasks/{task}/dispatch",
        "dispatch",
        "Run the calls in a model's response.",
    );
    api.add::<NewCall, Progress>("post", "/tasks/{task}/calls", "call", "Make one call.");
    api.add::<Report, Progress>(
        "post",
        "/tasks/{task}/runs/{run}",
        "finishRun",
        "Say how a run of your own tool ended.",
    );
    api.add::<(), Claims>("get", "/tasks/{task}/claims", "getClaims", "List what has been established.");
    api.add::<Sentence, Routing>(
        "post",
        "/tasks/{task}/route",
        "route",
        "Bind a sentence to a call. Nothing is run.",
    );
    api.add::<(), Pending>("get", "/pending", "getPending", "List what waits for a person.");
    api.add::<(), Item>("post", "/proposals/{proposal}/approve", "approve", "Let a proposed call run once.");
    api.add::<(), Item>("post", "/proposals/{proposal}/deny", "deny", "Refuse a proposed call.");
    api.add::<Finding, Item>("post", "/writes/{receipt}/resolve", "resolve", "Say whether a write happened.");
    api.add::<(), JournalPage>("get", "/journal", "getJournal", "Read the journal.");
    json!({
        "openapi": "3.1.0",
        "info": {"title": "Stipule", "version": env!("CARGO_PKG_VERSION")},
        "paths": api.paths,
        "security": [{"bearer": []}, {}],
        "components": {
            "schemas": api.schemas.take_definitions(true),
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    })
}

impl Document {
    /// The `content` of a body that is a `T`, unless that is `()`.
    fn content<T: JsonSchema>(&mut self) -> Option<(&'static str, Value)> {
        let schema = || self.schemas.subschema_for::<T>();
        (T::schema_id() != <()>::schema_id())
            .then(schema)
            .map(|schema| ("content", json!({"application/json": {"schema": schema}})))
    }

    fn add<Takes: JsonSchema, Gives: JsonSchema>(
        &mut self,
        method: &str,
        path: &str,
        id: &str,
        summary: &str,
    ) {
        let in_path = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let mut parameters: Vec<Value> = in_path
            .map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}))
            .collect();
        if path.ends_with("/offer") {
            parameters.extend([
                json!({"name": "format", "in": "query", "required": true, "schema": self.schemas.subschema_for::<Format>()}),
                json!({"name": "narrow", "in": "query", "schema": self.schemas.subschema_for::<Narrowing>()}),
            ]);
        }
        if path == "/journal" {
            parameters
                .push(json!({"name": "after", "in": "query", "schema": {"type": "integer", "minimum": 0}}));
        }
        let described = |words: &str, content: Option<_>| {
            Value::from_iter([("description", words.into())].into_iter().chain(content))
        };
        let gives = self.content::<Gives>();
        let status = if path == "/tasks" {
            "201"
        } else if gives.is_some() {
            "200"
        } else {
            "204"
        };
        let responses = json!({status: described("Done.", gives), "default": described("Not done.", self.content::<Fault>())});
        let takes = self
            .content::<Takes>()
            .map(|content| ("requestBody", Value::from_iter([("required", true.into()), content])));
        let members =
            [("operationId", json!(id)), ("summary", json!(summary)), ("parameters", json!(parameters))];
        let operation: Value = members.into_iter().chain(takes).chain([("responses", responses)]).collect();
        self.paths.insert(format!("/v1{path}"), json!({method: operation}));
    }
}
