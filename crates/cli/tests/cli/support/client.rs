//! A client of either era on either transport, which can also say things that no client should.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};

use super::{PATIENCE, Process};

pub const MODERN: &str = "2026-07-28";
pub const LEGACY: &str = "2025-11-25";

pub struct Client {
    pub revision: &'static str,
    pub capabilities: Value,
    /// What it answers to any question.
    pub answer: Value,
    /// The notifications and questions that it has been sent.
    pub heard: Vec<Value>,
    /// The gateway, on stdio.
    pub process: Option<Process>,
    /// Extra HTTP headers.
    pub headers: Vec<(String, String)>,
    port: u16,
    streams: Vec<TcpStream>,
    inbox: (Sender<String>, Receiver<String>),
    next_id: u64,
}

pub struct HttpResponse {
    pub status: u16,
    pub head: String,
    pub session: Option<String>,
    pub body: BufReader<TcpStream>,
}

/// Sends a request and leaves its response to be read. HTTP/1.0 spares us chunks.
fn start(port: u16, line: &str, headers: &[(String, String)], body: &str) -> std::io::Result<TcpStream> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    let usual = [("host", "localhost".to_owned()), ("content-length", body.len().to_string())];
    let usual = usual
        .into_iter()
        .map(|(name, value)| (name.to_owned(), value))
        .filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
    let headers: String =
        usual.chain(headers.iter().cloned()).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    stream.write_all(format!("{line} HTTP/1.0\r\n{headers}\r\n{body}").as_bytes())?;
    Ok(stream)
}

fn read_head(stream: TcpStream) -> Option<HttpResponse> {
    let mut body = BufReader::new(stream);
    let head: Vec<String> =
        body.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let session = head.iter().find_map(|line| line.strip_prefix("mcp-session-id: ")).map(str::to_owned);
    Some(HttpResponse {
        status: head.first()?.split(' ').nth(1)?.parse().ok()?,
        head: head.join("\n"),
        session,
        body,
    })
}

/// One HTTP request, with its status and body, or `None` if the connection failed.
pub fn http(port: u16, line: &str, headers: &[(&str, &str)], body: &str) -> Option<(u16, Value)> {
    let (status, _, body) = http_text(port, line, headers, body)?;
    Some((status, serde_json::from_str(&body).unwrap_or_default()))
}

/// The same, with its head and its body as they came.
pub fn http_text(
    port: u16,
    line: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Option<(u16, String, String)> {
    let headers: Vec<_> =
        headers.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
    let response = read_head(start(port, line, &headers, body).ok()?)?;
    Some((response.status, response.head, std::io::read_to_string(response.body).unwrap_or_default()))
}

/// Opens an event stream, and gives a thread that reads it to its end.
pub fn open_stream(
    port: u16,
    line: &str,
    headers: &[(String, String)],
    body: &str,
) -> std::thread::JoinHandle<()> {
    let response = read_head(start(port, line, headers, body).unwrap()).unwrap();
    assert!(response.head.contains("text/event-stream"), "{}", response.head);
    std::thread::spawn(move || _ = std::io::read_to_string(response.body))
}

fn forward(reader: impl BufRead, inbox: &Sender<String>) {
    let messages =
        reader.lines().map_while(Result::ok).map(|line| line.trim_start_matches("data: ").to_owned());
    messages.filter(|line| line.starts_with(['{', '['])).for_each(|message| _ = inbox.send(message));
}

impl Client {
    fn new(revision: &'static str, process: Option<Process>, port: u16) -> Self {
        let (capabilities, answer) = (json!({}), json!({"action": "cancel"}));
        Self {
            revision,
            capabilities,
            answer,
            heard: vec![],
            process,
            headers: vec![],
            port,
            streams: vec![],
            inbox: channel(),
            next_id: 0,
        }
    }

    pub fn on_stdio(mut process: Process, revision: &'static str) -> Self {
        let stdout = process.child.stdout.take().unwrap();
        let client = Self::new(revision, Some(process), 0);
        let inbox = client.inbox.0.clone();
        std::thread::spawn(move || forward(BufReader::new(stdout), &inbox));
        client
    }

    pub fn on_http(gateway: &Process, revision: &'static str) -> Self {
        Self::new(revision, None, gateway.port)
    }

    pub fn bearing(mut self, token: &str) -> Self {
        self.headers.push(("authorization".to_owned(), format!("Bearer {token}")));
        self
    }

    /// Declares that it can be asked anything, and will say `answer`.
    pub fn answering(self, answer: Value) -> Self {
        Self { capabilities: json!({"elicitation": {}, "sampling": {}, "roots": {}}), answer, ..self }
    }

    /// After the handshake, if its revision has one.
    pub fn greeted(mut self) -> Self {
        if self.revision == MODERN {
            return self;
        }
        let params = json!({"protocolVersion": self.revision, "capabilities": self.capabilities, "clientInfo": {"name": "test", "version": "1"}});
        if self.process.is_some() {
            assert_eq!(self.request("initialize", params)["result"]["protocolVersion"], self.revision);
        } else {
            let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
            let session =
                read_head(start(self.port, "POST /mcp", &self.headers, &initialize.to_string()).unwrap())
                    .unwrap()
                    .session
                    .unwrap();
            self.headers.push(("mcp-session-id".to_owned(), session));
            let (standing, inbox) = (
                read_head(start(self.port, "GET /mcp", &self.headers, "").unwrap()).unwrap(),
                self.inbox.0.clone(),
            );
            std::thread::spawn(move || forward(standing.body, &inbox));
        }
        self.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}).to_string());
        self
    }

    pub fn send(&mut self, message: &str) {
        if let Some(process) = &mut self.process {
            return writeln!(process.child.stdin.as_mut().unwrap(), "{message}").unwrap();
        }
        let (parsed, mut headers) =
            (serde_json::from_str::<Value>(message).unwrap_or_default(), self.headers.clone());
        headers.push(("mcp-protocol-version".to_owned(), self.revision.to_owned()));
        let mirrored = [
            ("mcp-method", &parsed["method"]),
            ("mcp-name", &parsed["params"]["name"]),
            ("mcp-name", &parsed["params"]["uri"]),
        ];
        headers.extend(
            mirrored
                .into_iter()
                .filter_map(|(name, value)| Some((name.to_owned(), value.as_str()?.to_owned()))),
        );
        let (stream, inbox) =
            (start(self.port, "POST /mcp", &headers, message).unwrap(), self.inbox.0.clone());
        self.streams.push(stream.try_clone().unwrap());
        std::thread::spawn(move || read_head(stream).map(|response| forward(response.body, &inbox)));
    }

    /// Sends a request without waiting, and gives its id.
    pub fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        if self.revision == MODERN {
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = self.capabilities.clone();
        }
        self.next_id += 1;
        self.send(
            &json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}).to_string(),
        );
        self.next_id
    }

    /// Cancels a request as its revision and transport do.
    pub fn cancel(&mut self, id: u64) {
        if self.revision == MODERN && self.process.is_none() {
            return self.disconnect();
        }
        self.send(
            &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}})
                .to_string(),
        );
    }

    /// Closes the connections of its HTTP requests.
    pub fn disconnect(&mut self) {
        self.streams.drain(..).for_each(|stream| _ = stream.shutdown(std::net::Shutdown::Both));
    }

    pub fn next_line(&mut self) -> String {
        self.inbox.1.recv_timeout(PATIENCE).unwrap()
    }

    /// The next response, noting and answering whatever comes before it.
    pub fn response(&mut self) -> Value {
        loop {
            let message: Value = serde_json::from_str(&self.next_line()).unwrap();
            if message.get("method").is_none() {
                return message;
            }
            if let Some(id) = message.get("id") {
                self.send(&json!({"jsonrpc": "2.0", "id": id, "result": self.answer}).to_string());
            }
            self.heard.push(message);
        }
    }

    /// Waits for a notification, and gives its parameters.
    pub fn notification(&mut self, method: &str) -> Value {
        loop {
            if let Some(at) = self.heard.iter().position(|message| message["method"] == method) {
                return self.heard.remove(at)["params"].take();
            }
            let message = serde_json::from_str(&self.next_line()).unwrap();
            self.heard.push(message);
        }
    }

    /// The response to a request, after any rounds of `input_required`.
    pub fn request(&mut self, method: &str, mut params: Value) -> Value {
        loop {
            let id = self.begin(method, params.clone());
            let response = self.response();
            assert_eq!(response["id"], id, "{response}");
            let Some(questions) = response["result"]["inputRequests"].as_object() else { return response };
            assert_eq!(self.revision, MODERN, "{response}");
            self.heard.extend(questions.values().cloned());
            params["inputResponses"] =
                questions.keys().map(|key| (key.as_str(), self.answer.clone())).collect();
            params["requestState"] = response["result"]["requestState"].clone();
        }
    }

    pub fn begin_call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.call_with(tool, arguments, json!({}))
    }

    pub fn call_with(&mut self, tool: &str, arguments: Value, meta: Value) -> Value {
        let mut response =
            self.request("tools/call", json!({"name": tool, "arguments": arguments, "_meta": meta}));
        assert!(response.get("result").is_some(), "{response}");
        response["result"].take()
    }

    pub fn tools(&mut self) -> Vec<Value> {
        self.request("tools/list", json!({}))["result"]["tools"].as_array().unwrap().clone()
    }

    pub fn tool_names(&mut self) -> Vec<String> {
        self.tools().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect()
    }
}
