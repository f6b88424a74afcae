//! Keys of `_meta` that MCP reserves.
#![expect(missing_docs, reason = "the names are the specification's own")]

pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";
pub const PROGRESS_TOKEN: &str = "progressToken";

/// W3C trace context, under the same names as in HTTP.
pub const TRACE_CONTEXT: [&str; 2] = ["traceparent", "tracestate"];

/// How Stipule names itself as a client or a server.
pub const STIPULE: stipule_json::Raw = stipule_json::Raw::literal(concat!(
    r#"{"name":"stipule","version":""#,
    env!("CARGO_PKG_VERSION"),
    r#""}"#
));

/// Removes the tasks extension from a set of capabilities. A task's result arrives by another
/// method than the call, where it would not be checked.
pub fn strip_tasks(capabilities: &mut stipule_json::Object) {
    capabilities.remove("tasks");
    if capabilities.get("extensions").is_some() {
        capabilities.edit("extensions", |extensions| _ = extensions.remove("io.modelcontextprotocol/tasks"));
    }
}
