//! A server of both eras that does as little as it can, so that the gateway is what is measured.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::sync::LazyLock;

use anyhow::Result;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde_json::value::RawValue;
use serde_json::{Value, json};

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
fn result_of(size: usize) -> String {
    let lines = (0..).map(|n| {
        format!("    let customer_{n} = accounts.find(\"id-{n}\").with_orders(limit, &filters)?;\n")
    });
    let text: String = lines.flat_map(String::into_bytes).take(size).map(char::from).collect();
    json!({"content": [{"type": "text", "text": text + END}], "isError": false}).to_string()
}

static SMALL: LazyLock<String> = LazyLock::new(|| result_of(230));
static LARGE: LazyLock<String> = LazyLock::new(|| result_of(64 << 10));

fn tools() -> String {
    let schema = json!({"type": "object", "required": ["id", "query"], "properties": {
        "id": {"type": "integer", "minimum": 0},
        "query": {"type": "string", "maxLength": 200, "description": "What to look for"},
        "limit": {"type": "integer", "minimum": 1, "maximum": 100, "default": 10},
        "order": {"type": "string", "enum": ["newest", "oldest"], "default": "newest"},
    }});
    let names = ["small", "large", "orders"]
        .map(str::to_owned)
        .into_iter()
        .chain((4..=100).map(|n| format!("tool_{n}")));
    let tools: Vec<Value> = names
        .map(|name| json!({"name": name, "description": "Searches the orders.", "inputSchema": schema}))
        .collect();
    json!({"tools": tools, "ttlMs": 0, "cacheScope": "private"}).to_string()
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

fn answer(body: &[u8]) -> Option<Bytes> {
    let Message { id, method, params } = serde_json::from_slice(body).ok()?;
    let made;
    let result: &str = match (method, params.name) {
        ("tools/call", "small") => &SMALL,
        ("tools/call", "large") => &LARGE,
        _ => {
            let info = json!({"name": "bench", "version": "1"});
            made = match method {
                "tools/call" => orders(params.arguments)?,
                "tools/list" => tools(),
                "initialize" => json!({"protocolVersion": params.protocol_version, "capabilities": {"tools": {}}, "serverInfo": info}).to_string(),
                "server/discover" => json!({"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, "ttlMs": 0, "cacheScope": "private"}).to_string(),
                _ => json!({"resources": [], "resourceTemplates": [], "prompts": []}).to_string(),
            };
            &made
        }
    };
    let is_modern = memchr::memmem::find(body, b"2026-07-28").is_some();
    let start = if is_modern { r#","result":{"resultType":"complete","# } else { r#","result":{"# };
    Some([r#"{"jsonrpc":"2.0","id":"#, id?.get(), start, result.strip_prefix('{')?, "}"].concat().into())
}

pub fn on_stdio() -> Result<()> {
    let (mut input, mut output) = (
        BufReader::with_capacity(1 << 16, std::io::stdin()),
        BufWriter::with_capacity(1 << 17, std::io::stdout()),
    );
    let mut line = Vec::new();
    while input.read_until(b'\n', &mut line)? > 0 {
        if let Some(reply) = answer(&line) {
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

pub async fn on_http(port: u16) -> Result<()> {
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(respond)));
    }
}

async fn respond(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let is_post = request.method() == Method::POST;
    let reply = answer(&request.into_body().collect().await?.to_bytes());
    let status = if reply.is_some() {
        200
    } else if is_post {
        202
    } else {
        405
    };
    Ok(Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .body(reply.unwrap_or_default().into())?)
}
