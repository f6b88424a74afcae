//! A server of both eras that does as little as it can, so that the gateway is what is measured.

use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::workloads::{self, PRIMER, TOOL};

/// A tool that answers with an event stream.
pub const STREAMING: &str = "tool_2";
/// Every result ends with this, so that a reply can be checked whole.
pub const END: &str = "end-of-result";

#[derive(serde::Deserialize)]
struct Message<'a> {
    id: Option<&'a RawValue>,
    method: &'a str,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params<'a> {
    name: &'a str,
    protocol_version: &'a str,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
}

/// Lines of source code, whose quotes and line breaks JSON has to escape.
pub fn source_text(size: usize) -> String {
    let lines = (0..).map(|n| {
        format!("    let customer_{n} = accounts.find(\"id-{n}\").with_orders(limit, &filters)?;\n")
    });
    lines.flat_map(String::into_bytes).take(size).map(char::from).chain(END.chars()).collect()
}

pub fn four_arguments() -> Value {
    json!({"type": "object", "required": ["id", "query"], "properties": {
        "id": {"type": "integer", "minimum": 0},
        "query": {"type": "string", "maxLength": 200, "description": "What to look for"},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
        "order": {"type": "string", "enum": ["newest", "oldest"], "default": "newest"}}})
}

/// What it lists and answers, written once.
pub struct Tools {
    list: String,
    usual: String,
    large: String,
}

impl Tools {
    /// Those of a workload, or else a hundred that take four arguments.
    pub fn new(workload: Option<String>) -> &'static Self {
        let workload = workloads::all()
            .into_iter()
            .find(|(name, _)| Some(name) == workload.as_ref())
            .map(|(_, make)| make());
        let result_of =
            |size| json!({"content": [{"type": "text", "text": source_text(size)}], "isError": false});
        let names = ["small", "large", "orders"]
            .map(str::to_owned)
            .into_iter()
            .chain((4..=100).map(|n| format!("tool_{n}")));
        let hundred = names.map(|name| json!({"name": name, "description": "Searches the orders.", "inputSchema": four_arguments()}));
        let (usual, tools) = workload.map_or_else(
            || (result_of(230), hundred.collect()),
            |workload| (workload.result(), workload.definitions),
        );
        let list = json!({"tools": tools, "ttlMs": 0, "cacheScope": "private"}).to_string();
        Box::leak(Box::new(Self { list, usual: usual.to_string(), large: result_of(64 << 10).to_string() }))
    }
}

/// As many orders as the argument `id` says.
fn orders(arguments: Option<&RawValue>) -> Option<String> {
    let count = serde_json::from_str::<Value>(arguments?.get()).ok()?.get("id")?.as_u64()?;
    let orders: Vec<Value> =
        (0..count).map(|id| json!({"id": id, "total": 99.5, "status": "paid"})).collect();
    Some(
        json!({"content": [{"type": "text", "text": END}], "structuredContent": {"orders": orders}})
            .to_string(),
    )
}

fn answer(tools: &Tools, body: &[u8]) -> Option<Bytes> {
    let Message { id, method, params } = serde_json::from_slice(body).ok()?;
    let made;
    let result: &str = match (method, params.name) {
        ("tools/call", "small" | TOOL | PRIMER | STREAMING) => &tools.usual,
        ("tools/call", "large") => &tools.large,
        ("tools/list", _) => &tools.list,
        _ => {
            let info = json!({"name": "bench", "version": "1"});
            made = match method {
                "tools/call" => orders(params.arguments)?,
                "initialize" => json!({"protocolVersion": params.protocol_version, "capabilities": {"tools": {}}, "serverInfo": info}).to_string(),
                "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}).to_string(),
                _ => json!({"resources": [], "resourceTemplates": [], "prompts": []}).to_string(),
            };
            &made
        }
    };
    let is_modern = memchr::memmem::find(body, b"2026-07-28").is_some();
    let start = if is_modern { r#","result":{"resultType":"complete","# } else { r#","result":{"# };
    let (event, end) = if params.name == STREAMING { ("event: message\ndata: ", "}\n\n") } else { ("", "}") };
    Some(
        [event, r#"{"jsonrpc":"2.0","id":"#, id?.get(), start, result.strip_prefix('{')?, end]
            .concat()
            .into(),
    )
}

pub fn on_stdio(tools: &Tools) -> Result<()> {
    let (mut input, mut output) = (
        BufReader::with_capacity(1 << 16, std::io::stdin()),
        BufWriter::with_capacity(1 << 17, std::io::stdout()),
    );
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some(reply) = answer(tools, &line) {
            output.write_all(&reply)?;
            output.write_all(b"\n")?;
        }
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

pub async fn on_http(tools: &'static Tools, port: u16) -> Result<()> {
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(
            http1::Builder::new()
                .serve_connection(TokioIo::new(stream), service_fn(move |request| respond(tools, request))),
        );
    }
}

async fn respond(tools: &Tools, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let is_post = request.method() == Method::POST;
    let reply = answer(tools, &request.into_body().collect().await?.to_bytes());
    let status = if reply.is_some() {
        200
    } else if is_post {
        202
    } else {
        405
    };
    let is_stream = reply.as_ref().is_some_and(|reply| reply.starts_with(b"event"));
    Ok(Response::builder()
        .status(status)
        .header("content-type", if is_stream { "text/event-stream" } else { "application/json" })
        .body(reply.unwrap_or_default().into())?)
}
