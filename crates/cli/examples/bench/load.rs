//! The clients. Each reply is checked: its status, its id, its last words, and that it is no error.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memchr::memmem;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::backend::END;

pub const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}"#;
pub const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;
const MODERN_META: &str = r#","_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}"#;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// What to call, and where.
#[derive(Clone)]
pub struct Load {
    pub port: u16,
    pub path: &'static str,
    pub tool: String,
    pub is_modern: bool,
    /// Gives the arguments from the request's id.
    pub arguments: Arc<dyn Fn(u64) -> String + Send + Sync>,
    pub is_refused: bool,
    pub connections: usize,
    /// How many tasks the calls take turns to name.
    pub tasks: u64,
    /// More header lines.
    pub headers: String,
}

/// Four arguments, whose `id` comes from the request's own.
pub fn with_id(id: fn(u64) -> u64) -> Arc<dyn Fn(u64) -> String + Send + Sync> {
    Arc::new(move |request| {
        format!(r#"{{"id":{},"query":"late deliveries","limit":25,"order":"newest"}}"#, id(request))
    })
}

pub fn check_reply(reply: &[u8], id: u64, is_refused: bool) -> Result<()> {
    let holds = |part: &str| memmem::find(reply, part.as_bytes()).is_some();
    let is_ours = holds(&format!(r#""id":{id},"#)) || holds(&format!(r#""id":{id}}}"#));
    let is_right =
        if is_refused { holds("INVALID_ARGUMENT") } else { holds(END) && !holds(r#""isError":true"#) };
    ensure!(is_ours && is_right, "a wrong reply: {:.500}", String::from_utf8_lossy(reply));
    Ok(())
}

struct Client {
    stream: TcpStream,
    /// The request's head, up to its length.
    head: String,
    buffer: Vec<u8>,
}

impl Load {
    pub fn new(port: u16, tool: &str) -> Self {
        let (tool, arguments, headers) = (tool.to_owned(), with_id(|id| id), String::new());
        Self {
            port,
            path: "/mcp",
            tool,
            is_modern: false,
            arguments,
            is_refused: false,
            connections: 32,
            tasks: 0,
            headers,
        }
    }
    async fn connect(&self) -> Result<Client> {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).await?;
        stream.set_nodelay(true)?;
        let head = format!(
            "POST {} HTTP/1.1\r\nhost: 127.0.0.1:{}\r\ncontent-type: application/json\r\naccept: application/json, text/event-stream\r\n{}",
            self.path, self.port, self.headers
        );
        let mut client = Client { stream, head, buffer: Vec::with_capacity(1 << 17) };
        if self.is_modern {
            client.head += &format!(
                "mcp-protocol-version: 2026-07-28\r\nmcp-method: tools/call\r\nmcp-name: {}\r\n",
                self.tool
            );
            return Ok(client);
        }
        let body = client.post(INITIALIZE).await?;
        let head = String::from_utf8_lossy(client.buffer.get(..body).unwrap_or_default()).into_owned();
        let session = head.split_inclusive('\n').find(|line| line.starts_with("mcp-session-id"));
        client.head += &format!("mcp-protocol-version: 2025-11-25\r\n{}", session.unwrap_or_default());
        client.post(INITIALIZED).await?;
        Ok(client)
    }

    async fn call(&self, client: &mut Client) -> Result<()> {
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let (tool, arguments) = (&self.tool, (self.arguments)(id));
        let task =
            id.checked_rem(self.tasks).map(|task| format!(r#","_meta":{{"stipule/task":"chat-{task}"}}"#));
        let meta = if self.is_modern { MODERN_META } else { task.as_deref().unwrap_or_default() };
        let request = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}{meta}}}}}"#
        );
        let body = client.post(&request).await?;
        check_reply(client.buffer.get(body..).unwrap_or_default(), id, self.is_refused)
    }

    pub async fn once(&self) -> Result<()> {
        self.call(&mut self.connect().await?).await
    }

    /// Calls from every connection until `time` or `calls` runs out, and gives the calls a second.
    pub async fn run(&self, time: Duration, calls: u64) -> Result<f64> {
        let mut clients = Vec::new();
        for _ in 0..self.connections {
            clients.push(self.connect().await?);
        }
        let (began, mut running) = (Instant::now(), tokio::task::JoinSet::new());
        for mut client in clients {
            let load = self.clone();
            running.spawn(async move {
                let mut made = 0;
                while began.elapsed() < time && made < calls / load.connections as u64 {
                    load.call(&mut client).await?;
                    made += 1;
                }
                Ok(made)
            });
        }
        let made = running.join_all().await.into_iter().sum::<Result<u64>>()?;
        Ok(made as f64 / began.elapsed().as_secs_f64())
    }
}

impl Client {
    /// Leaves the response in the buffer, and gives where its body starts.
    async fn post(&mut self, body: &str) -> Result<usize> {
        self.buffer.clear();
        write!(self.buffer, "{}content-length: {}\r\n\r\n{body}", self.head, body.len())?;
        self.stream.write_all(&self.buffer).await?;
        self.buffer.clear();
        loop {
            ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the connection closed");
            let mut headers = [httparse::EMPTY_HEADER; 16];
            let mut response = httparse::Response::new(&mut headers);
            let httparse::Status::Complete(start) = response.parse(&self.buffer)? else { continue };
            ensure!(
                matches!(response.code, Some(200 | 202)),
                "{:.500}",
                String::from_utf8_lossy(&self.buffer)
            );
            let is_whole = match response
                .headers
                .iter()
                .find(|header| header.name.eq_ignore_ascii_case("content-length"))
            {
                Some(length) => {
                    self.buffer.len()
                        >= start
                            + std::str::from_utf8(length.value)?.parse::<usize>().context("content-length")?
                }
                None => self.buffer.ends_with(b"0\r\n\r\n"),
            };
            if is_whole {
                return Ok(start);
            }
        }
    }
}
