//! Who may call, steer and operate, and that no caller reaches another's state.

use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{
    Api, Client, LEGACY, MODERN, Process, Sandbox, eventually, http, http_text, open_stream, open_tools,
    status, text, verdict,
};

const URL: &str = "https://tools.example.com/mcp";
const A: &str = "token-of-agent-a-0000";
const B: &str = "token-of-agent-b-0000";
const A_STEERING: &str = "token-of-a-steering-00";
const B_STEERING: &str = "token-of-b-steering-00";
const OPERATOR: &str = "token-of-the-operator";

const TOKENS: &str = "
access:
  tokens:
    - {id: a, token: '${A}', claims: {team: red}}
    - {id: b, token_file: b.token}
    - {id: a, token: '${A_STEERING}', scopes: ['stipule:steer']}
    - {id: b, token: '${B_STEERING}', scopes: ['stipule:steer']}
    - {id: ops, token: '${OPERATOR}', scopes: ['stipule:operate', 'stipule:metrics']}
";
const TOOLS: &str = "
tools:
  get: {effect: read, establishes: {order: {key: args.id}}}
  ship: {effect: write, requires: {order: args.id}}
  track: {effect: read, args: {code: {from: results}}}
  mail: {effect: write}
  bill: {effect: write, key: args.id}
  refund: {effect: irreversible}
  red: {effect: read, allow: 'caller.claims.?team.orValue(\"\") == \"red\"'}
";

fn sandbox(access: &str, rest: &str) -> Sandbox {
    let tools = open_tools(&["get", "ship", "track", "mail", "bill", "refund", "red"]);
    let mut sandbox = Sandbox::with_contract(&["--tools", &tools], &format!("{access}{TOOLS}{rest}"));
    let variables =
        [("A", A), ("A_STEERING", A_STEERING), ("B_STEERING", B_STEERING), ("OPERATOR", OPERATOR)];
    sandbox.env = variables.map(|(name, token)| (name.to_owned(), token.to_owned())).into();
    sandbox.write("b.token", &format!("\u{feff}{B}\r\n"));
    sandbox
}

fn agents(gateway: &Process) -> [Client; 2] {
    [A, B].map(|token| Client::on_http(gateway, MODERN).bearing(token))
}

fn saying(words: &str) -> String {
    json!({"content": [{"type": "text", "text": words}]}).to_string()
}

#[test]
fn one_callers_facts_and_results_are_nothing_to_another() {
    let sandbox = sandbox(TOKENS, "");
    let gateway = sandbox.serve();
    let [mut a, mut b] = agents(&gateway);
    for meta in [json!({}), json!({"stipule/task": "same name"})] {
        // The escape keeps the code out of the arguments, since an echo is no evidence.
        a.call_with(
            "get",
            json!({"id": 1, "reply": saying("code ZX-900").replace('-', r"\u002d")}),
            meta.clone(),
        );
        for (client, expected) in [(&mut b, "FAILED_PRECONDITION"), (&mut a, "OK")] {
            for (tool, arguments) in
                [("track", json!({"code": "ZX-900"})), ("ship", json!({"id": 1, "in": meta}))]
            {
                assert_eq!(status(&client.call_with(tool, arguments, meta.clone())), expected);
            }
        }
    }
    assert_eq!([&mut a, &mut b].map(|client| client.tool_names().contains(&"red".to_owned())), [true, false]);
    assert_eq!(status(&b.call("red", json!({}))), "PERMISSION_DENIED");
}

#[test]
fn one_callers_keys_and_receipts_are_nothing_to_another() {
    let sandbox = sandbox(TOKENS, "");
    let gateway = sandbox.serve();
    let [mut a, mut b] = agents(&gateway);
    let key = || json!({"stipule/idempotency-key": "k"});
    a.call_with("mail", json!({"reply": saying("for a")}), key());
    assert_eq!(text(&b.call_with("mail", json!({"reply": saying("for b")}), key())), "for b");

    let (of_a, of_b) = (a.call("mail", json!({"n": 1})), b.call("mail", json!({"n": 1})));
    assert_eq!((status(&of_a), status(&of_b), sandbox.effects().len()), ("OK", "OK", 4));
    let borrowed = b.call("mail", json!({"n": 1, "repeat_of": verdict(&of_a)["receipt"]}));
    assert_eq!((borrowed["isError"].as_bool(), sandbox.effects().len()), (Some(true), 4));

    let billed = a.call("bill", json!({"id": 1, "reply": saying("card 4242")}));
    let again = b.call("bill", json!({"id": 1}));
    let secrets = ["4242", verdict(&billed)["receipt"].as_str().unwrap()];
    assert!(
        status(&again) == "ALREADY_DONE" && !secrets.iter().any(|secret| again.to_string().contains(secret)),
        "{again}"
    );
}

#[test]
fn an_approval_serves_only_its_caller_and_comes_only_from_an_operator() {
    let sandbox = sandbox(TOKENS, "");
    let gateway = sandbox.serve();
    let ([mut a, mut b], api) = (agents(&gateway), Api::new(&gateway));
    let proposal = verdict(&a.call("refund", json!({"id": 1})))["proposal"].clone();
    let approve = format!("/v1/proposals/{}/approve", proposal.as_str().unwrap());
    for other in [A, B, A_STEERING].map(|token| api.bearing(token)) {
        assert_eq!(other.post(&approve, &json!({})).0, 403);
        assert_eq!(other.post("/v1/writes/r/resolve", &json!({"done": false})).0, 403);
        assert_eq!(
            ["/v1/pending", "/v1/journal", "/console/page/queue", "/metrics"].map(|path| other.get(path).0),
            [403; 4]
        );
    }
    assert_eq!(
        (api.post(&approve, &json!({})).0, api.bearing(OPERATOR).post("/mcp", &json!({})).0),
        (401, 403)
    );
    let mut from_elsewhere = api.bearing(OPERATOR);
    from_elsewhere.headers.push(("origin", "https://other.example".to_owned()));
    assert_eq!(from_elsewhere.post(&approve, &json!({})).0, 403);

    assert_eq!(api.bearing(OPERATOR).post(&approve, &json!({})).0, 200);
    let of_b = b.call("refund", json!({"id": 1}));
    assert!(status(&of_b) == "APPROVAL_REQUIRED" && verdict(&of_b)["proposal"] != proposal);
    assert_eq!((status(&a.call("refund", json!({"id": 1}))), sandbox.effects().len()), ("OK", 1));
    let journal = api.bearing(OPERATOR).get("/v1/journal").1;
    let approved = journal["entries"].as_array().unwrap().iter().find(|entry| entry["event"] == "approved");
    assert!(approved.unwrap()["detail"].as_str().unwrap().contains("ops"));
}

#[test]
fn an_agent_can_neither_widen_its_outcomes_nor_use_anothers_task() {
    let sandbox = sandbox(TOKENS, "outcomes: {mailing: {tools: [mail], done: 'false'}}");
    let gateway = sandbox.serve();
    let ([mut a, mut b], api) = (agents(&gateway), Api::new(&gateway));
    let task = api.bearing(A_STEERING).open_task(&json!({"outcomes": ["mailing"]}));
    let within = json!({"stipule/task": task.get("").1["task"]});

    assert_eq!(api.bearing(A).post("/v1/tasks", &json!({"outcomes": []})).0, 403);
    assert_eq!(task.bearing(A).post("/messages", &json!({"text": "yes"})).0, 403);
    assert_eq!(task.bearing(A).post("/facts", &json!({"fact": "order", "key": "1"})).0, 403);
    assert_eq!([A, B, B_STEERING].map(|token| task.bearing(token).get("/claims").0), [200, 404, 404]);
    for (client, tool, meta) in [
        (0, "bill", &within),
        (0, "mail", &json!({})),
        (0, "mail", &json!({"stipule/task": "mine"})),
        (1, "mail", &within),
    ] {
        let result = [&mut a, &mut b][client].call_with(tool, json!({"id": 1}), meta.clone());
        assert_eq!(status(&result), "FAILED_PRECONDITION", "{tool} {meta}");
    }
    assert_eq!((status(&a.call_with("mail", json!({}), within)), sandbox.effects().len()), ("OK", 1));
}

#[test]
fn a_session_or_a_parked_call_is_its_callers_alone() {
    let sandbox = sandbox(TOKENS, "");
    let gateway = sandbox.serve();
    let legacy = Client::on_http(&gateway, LEGACY).bearing(A).greeted();
    let (ping, session) = (r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#, &legacy.headers[1].1);
    let with = |token: &str, line| {
        http(
            gateway.port,
            line,
            &[("authorization", &format!("Bearer {token}")), ("mcp-session-id", session)],
            ping,
        )
    };
    assert_eq!(
        [with(B, "POST /mcp"), with(B, "DELETE /mcp"), with(A, "POST /mcp")].map(|reply| reply.unwrap().0),
        [404, 404, 200]
    );

    let [mut a, mut b] = agents(&gateway).map(|client| client.answering(json!({"action": "accept"})));
    let mut params = json!({"name": "get", "arguments": {"id": 1, "ask": "elicitation/create"}});
    a.begin("tools/call", params.clone());
    let asked = a.response()["result"].take();
    params["requestState"] = asked["requestState"].clone();
    params["inputResponses"] = asked["inputRequests"]
        .as_object()
        .unwrap()
        .keys()
        .map(|key| (key.as_str(), json!({"action": "accept"})))
        .collect();
    assert!(b.request("tools/call", params.clone())["error"].is_object());
    assert_eq!(status(&a.request("tools/call", params)["result"]), "OK");
}

#[test]
fn what_a_shared_server_says_to_nobody_in_particular_never_reaches_another_caller() {
    let sandbox = sandbox(TOKENS, "");
    sandbox.write(
        "stipule.yaml",
        &sandbox.read("stipule.yaml").replace("{\"command\"", "{\"shared\":true,\"command\""),
    );
    let gateway = sandbox.serve();
    let [mut a, mut b] =
        [A, B].map(|token| Client::on_http(&gateway, LEGACY).bearing(token).answering(json!({})).greeted());
    let abandoned = a.begin_call("get", json!({"id": 1, "sleep": 600_000}));
    eventually("it is running", || sandbox.effects().len() == 1);
    a.cancel(abandoned);
    eventually("it is cancelled", || sandbox.effects().len() == 2);
    // The server says both during b's call, and could as well have meant them for a's.
    assert!(
        text(&b.call("get", json!({"id": 2, "ask": "elicitation/create", "log": "error"})))
            .contains("cannot tell")
    );
    assert_eq!(b.heard, [Value::Null; 0]);
}

#[test]
fn a_jwt_cannot_take_a_static_agents_id() {
    let issuer = Issuer(Sandbox::new().remote_fixture(0, &[]));
    let sandbox = sandbox(&format!("{TOKENS}  url: '{URL}'\n  jwt: {{issuer: '{}'}}", issuer.origin()), "");
    let gateway = sandbox.serve();
    assert_eq!(["a", "c"].map(|id| call_bearing(&gateway, &issuer.sign(&json!({"sub": id}))).0), [401, 200]);
}

#[test]
fn no_token_of_a_callers_reaches_a_server() {
    let mut sandbox = sandbox(TOKENS, "");
    let gateway = sandbox.serve();
    agents(&gateway)[0].call("get", json!({"id": 1, "env": "OPERATOR"}));
    assert_eq!(sandbox.effects()[1], "None");

    let remote = sandbox.remote_fixture(0, &["--token", "our-own"]);
    sandbox.env.push(("OWN".to_owned(), "our-own".to_owned()));
    let server = json!({"url": remote.url(), "headers": {"Authorization": "Bearer ${OWN}"}});
    sandbox.write("stipule.yaml", &format!("version: 1\nservers: {{remote: {server}}}{TOKENS}"));
    let gateway = sandbox.serve();
    assert_eq!(status(&agents(&gateway)[0].call("act", json!({"headers": true}))), "PASSED");
    assert!(
        sandbox.read("effects").contains("Bearer our-own")
            && !(sandbox.read("effects") + &sandbox.logs()).contains(A)
    );
}

struct Issuer(Process);

impl Issuer {
    fn origin(&self) -> String {
        format!("http://localhost:{}", self.0.port)
    }

    fn ask(&self, path: &str, body: &str) -> String {
        http_text(
            self.0.port,
            &format!("POST {path}"),
            &[("host", &format!("localhost:{}", self.0.port))],
            body,
        )
        .unwrap()
        .2
    }

    /// A good token, but for `changes`. A null leaves its claim out.
    fn sign(&self, changes: &Value) -> String {
        let mut claims = json!({"iss": self.origin(), "aud": URL, "sub": "a", "exp": now() + 600, "scope": "stipule:call"});
        let all = claims.as_object_mut().unwrap();
        all.extend(changes.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        self.ask("/sign", &claims.to_string())
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

fn with_issuer() -> (Sandbox, Issuer) {
    let issuer = Issuer(Sandbox::new().remote_fixture(0, &[]));
    (sandbox(&format!("access: {{url: '{URL}', jwt: {{issuer: '{}'}}}}", issuer.origin()), ""), issuer)
}

fn call_bearing(gateway: &Process, token: &str) -> (u16, String, String) {
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "red"}});
    http_text(gateway.port, "POST /mcp", &[("authorization", &format!("Bearer {token}"))], &call.to_string())
        .unwrap()
}

#[test]
fn a_jwt_must_be_live_signed_by_the_issuer_and_meant_for_us() {
    let (sandbox, issuer) = with_issuer();
    let (gateway, good) = (sandbox.serve(), issuer.sign(&json!({"team": "red"})));
    let [header, claims, signature] = good.split('.').collect::<Vec<_>>()[..] else { panic!("{good}") };
    let of_another_key = Issuer(sandbox.remote_fixture(0, &[])).sign(&json!({"iss": issuer.origin()}));
    let with_shared_secret = jsonwebtoken::encode(
        &jsonwebtoken::Header::default(),
        &json!({"iss": issuer.origin(), "aud": URL, "sub": "a", "exp": now() + 600}),
        &jsonwebtoken::EncodingKey::from_secret(issuer.ask("/jwks", "").as_bytes()).unwrap(),
    );
    for (token, reason) in [
        (issuer.sign(&json!({"exp": now() - 1})), "expired"),
        (issuer.sign(&json!({"exp": null})), "must have `exp`"),
        (issuer.sign(&json!({"nbf": now() + 300})), "not valid yet"),
        (issuer.sign(&json!({"aud": "https://other.example/mcp"})), "another audience"),
        (issuer.sign(&json!({"aud": null})), "`aud`"),
        (issuer.sign(&json!({"iss": "https://other.example"})), "another issuer"),
        (issuer.sign(&json!({"sub": null})), "names no caller"),
        // The header is {"alg":"none"}.
        (format!("eyJhbGciOiJub25lIn0.{claims}."), "not a JWT signed"),
        (with_shared_secret.unwrap(), "not a JWT signed"),
        (format!("{header}.{claims}."), "not signed by"),
        (
            format!("{header}.{}.{signature}", issuer.sign(&json!({"sub": "b"})).split('.').nth(1).unwrap()),
            "not signed by",
        ),
        (of_another_key, "not signed by"),
    ] {
        let (code, head, body) = call_bearing(&gateway, &token);
        assert!(code == 401 && body.contains(reason), "{reason}: {code} {body}");
        assert!(head.contains(
            r#"resource_metadata="https://tools.example.com/.well-known/oauth-protected-resource/mcp""#
        ));
    }
    let (code, head, _) = call_bearing(&gateway, &issuer.sign(&json!({"scope": "other"})));
    assert!(code == 403 && head.contains("insufficient_scope") && sandbox.effects().is_empty());
    assert_eq!((call_bearing(&gateway, &good).0, sandbox.effects().len()), (200, 1));

    let api = Api::new(&gateway);
    let pending = |scope| api.bearing(&issuer.sign(&json!({"scope": scope}))).get("/v1/pending").0;
    assert_eq!(["stipule:operate", "stipule:operate stipule:call"].map(pending), [200, 403]);
    let metadata = api.get("/.well-known/oauth-protected-resource/mcp").1;
    assert_eq!(
        (&metadata["resource"], &metadata["authorization_servers"]),
        (&json!(URL), &json!([issuer.origin()]))
    );
}

/// Opens both eras' endless streams, and gives a function that says whether each has ended.
fn open_streams(gateway: &Process, token: &str) -> impl Fn() -> [bool; 2] + use<> {
    let legacy = Client::on_http(gateway, LEGACY).bearing(token).greeted();
    let meta = json!({"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}});
    let params = json!({"_meta": meta, "notifications": {"toolsListChanged": true}});
    let listen = json!({"jsonrpc": "2.0", "id": 1, "method": "subscriptions/listen", "params": params});
    let modern = [("mcp-protocol-version", MODERN), ("mcp-method", "subscriptions/listen")];
    let mut modern = Vec::from(modern.map(|(name, value)| (name.to_owned(), value.to_owned())));
    modern.push(("authorization".to_owned(), format!("Bearer {token}")));
    let readers = [
        open_stream(gateway.port, "GET /mcp", &legacy.headers, ""),
        open_stream(gateway.port, "POST /mcp", &modern, &listen.to_string()),
    ];
    move || readers.each_ref().map(|reader| reader.is_finished())
}

#[test]
fn an_open_stream_ends_when_its_token_is_revoked() {
    let sandbox = sandbox(TOKENS, "");
    let gateway = sandbox.serve();
    let [of_a, of_b] = [A, B].map(|token| open_streams(&gateway, token));
    assert_eq!(of_b(), [false; 2]);
    sandbox.write("b.token", "another-token-of-b-000");
    eventually("b's streams end", || of_b() == [true; 2]);
    assert_eq!(of_a(), [false; 2]);
}

#[test]
fn an_open_stream_ends_when_its_token_expires() {
    let (sandbox, issuer) = with_issuer();
    let gateway = sandbox.serve();
    let expires = now() + 6;
    let have_ended = open_streams(&gateway, &issuer.sign(&json!({"exp": expires})));
    eventually("the streams end", || have_ended() == [true; 2]);
    assert!(now() >= expires);
}

#[test]
fn a_remembered_jwt_still_expires_and_a_new_key_is_fetched() {
    let (sandbox, issuer) = with_issuer();
    let gateway = sandbox.serve();
    let brief = issuer.sign(&json!({"exp": now() + 4}));
    assert_eq!(call_bearing(&gateway, &brief).0, 200);
    eventually("the token expires", || call_bearing(&gateway, &brief).0 == 401);

    issuer.ask("/rotate", "");
    let (fresh, unseen) = (issuer.sign(&json!({})), issuer.sign(&json!({"sub": "b"})));
    eventually("the new key is taken", || call_bearing(&gateway, &fresh).0 == 200);
    drop(issuer);
    assert_eq!(call_bearing(&gateway, &unseen).0, 200, "the keys outlast the issuer");
    let restarted = sandbox.serve();
    assert_eq!((call_bearing(&restarted, &fresh).0, Api::new(&restarted).get("/readyz").0), (503, 503));
}

#[test]
fn it_does_not_start_unsafely() {
    let exposed = ["serve", "--listen", "0.0.0.0:0"];
    for (access, args, words) in [
        ("", &exposed[..], "no authentication"),
        (TOKENS, &exposed, "unencrypted"),
        ("acess: {tokens: []}", &exposed, "access"),
        ("access: {tokens: [{id: a, token: written-in-the-file}]}", &["serve"], "${VAR}"),
        ("access: {tokens: [{id: a, token: '${UNSET}'}]}", &["serve"], "no `UNSET`"),
        ("access: {tokens: [{id: a, token: '${A}'}, {id: b, token: '${A}'}]}", &["serve"], "another entry"),
        (
            "access: {tokens: [{id: a, token: '${A}', scopes: ['stipule:call', 'stipule:operate']}]}",
            &["serve"],
            "cannot steer or operate",
        ),
        ("access: {url: 'https://a.example/mcp', jwt: {issuer: 'http://b.example'}}", &["serve"], "https://"),
    ] {
        let ran = sandbox(access, "").run(args);
        assert!(ran.code == 2 && ran.err.contains(words) && !ran.err.contains(A), "{access}: {}", ran.err);
    }
    let open = sandbox("", "");
    let gateway = open.serve();
    assert_eq!(["/v1/pending", "/console/page/queue"].map(|path| Api::new(&gateway).get(path).0), [403; 2]);
}

#[test]
fn it_serves_tls() {
    let (sandbox, mut outer) = (sandbox(TOKENS, ""), Sandbox::new());
    let rcgen::CertifiedKey { cert, signing_key } =
        rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    sandbox.write("cert.pem", &cert.pem());
    sandbox.write("key.pem", &signing_key.serialize_pem());
    let gateway = sandbox.serve_with(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    outer.env.push(("SSL_CERT_FILE".to_owned(), sandbox.path("cert.pem").to_str().unwrap().to_owned()));
    let (url, header) = (gateway.url().replace("http:", "https:"), format!("Authorization: Bearer {A}"));
    assert_eq!(
        (outer.run(&["call", "red", "--url", &url, "--header", &header]).code, sandbox.effects().len()),
        (0, 1)
    );
    assert_eq!(http(gateway.port, "GET /healthz", &[], ""), None);
}
