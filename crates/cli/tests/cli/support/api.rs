//! A client of the gateway's plain JSON endpoints.

use serde_json::Value;

use super::{Process, http};

#[derive(Clone)]
pub struct Api {
    port: u16,
    prefix: String,
    pub headers: Vec<(&'static str, String)>,
}

impl Api {
    pub fn new(gateway: &Process) -> Self {
        Self { port: gateway.port, prefix: String::new(), headers: Vec::new() }
    }

    pub fn bearing(&self, token: &str) -> Self {
        Self { headers: vec![("authorization", format!("Bearer {token}"))], ..self.clone() }
    }

    /// Opens a task, and gives a client whose paths start at it.
    pub fn open_task(&self, body: &Value) -> Self {
        let (code, state) = self.post("/v1/tasks", body);
        assert_eq!(code, 201, "{state}");
        Self { prefix: format!("/v1/tasks/{}", state["task"].as_str().unwrap()), ..self.clone() }
    }

    pub fn get(&self, path: &str) -> (u16, Value) {
        self.send("GET", path, "")
    }

    pub fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.send("POST", path, &body.to_string())
    }

    fn send(&self, method: &str, path: &str, body: &str) -> (u16, Value) {
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (*name, value.as_str())).collect();
        http(self.port, &format!("{method} {}{path}", self.prefix), &headers, body).unwrap()
    }
}
