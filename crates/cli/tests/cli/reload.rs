//! A contract that changes while calls run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::{Api, Client, LEGACY, MODERN, Sandbox, eventually, http_text, open_tools, status, text};

fn limit(most: u32) -> String {
    format!(
        "tools: {{act: {{effect: write, repeat: safe, checks: [{{that: args.n <= 1000, else: No.}}], result: {{ensures: [{{that: args.n <= {most}, else: Broken.}}]}}}}}}"
    )
}

fn rewrite(sandbox: &Sandbox, flags: &[&str], rest: &str) {
    sandbox.write(
        "stipule.yaml",
        &format!("version: 1\nservers:\n  fixture: {}\n{rest}", sandbox.server(flags)),
    );
}

/// Does `change`, and waits until the log has one more line with these words.
fn until_logged(sandbox: &Sandbox, words: &str, change: impl FnOnce()) {
    let before = sandbox.logs().matches(words).count();
    change();
    eventually(words, || sandbox.logs().matches(words).count() > before);
}

const APPLIED: &str = "the changed contract is in force";
const REJECTED: &str = "the old contract stays";

#[test]
fn no_call_is_dropped_while_the_contract_and_its_server_change() {
    let sandbox = Sandbox::with_contract(&[], &limit(10));
    let (gateway, is_over) = (sandbox.serve(), AtomicBool::new(false));
    let call_until_over = |revision| {
        let mut client = Client::on_http(&gateway, revision).greeted();
        let results = std::iter::from_fn(|| {
            client.disconnect();
            (!is_over.load(Relaxed)).then(|| client.call("act", json!({"n": 1, "sleep": 20})))
        });
        results.collect::<Vec<Value>>()
    };
    let results = std::thread::scope(|scope| {
        let callers =
            [LEGACY, MODERN, LEGACY, MODERN].map(|revision| scope.spawn(move || call_until_over(revision)));
        until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &limit(200)));
        until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &["--name", "second"], &limit(3)));
        let effects = sandbox.effects().len();
        eventually("calls go on", || sandbox.effects().len() > effects + 8);
        is_over.store(true, Relaxed);
        callers.map(|caller| caller.join().unwrap()).concat()
    });
    assert!(results.iter().all(|result| status(result) == "OK"));
    assert_eq!(sandbox.effects().len(), results.len());
    let mut pids: Vec<_> = results.iter().map(|result| result["pid"].to_string()).collect();
    let first = format!("/proc/{}", pids[0]);
    pids.sort();
    pids.dedup();
    assert_eq!(pids.len(), 2, "a server is restarted only when its own entry changes");
    eventually("the old server ends", || !std::path::Path::new(&first).exists());
}

#[test]
fn a_running_call_settles_under_the_contract_that_it_began_with() {
    let sandbox = Sandbox::with_contract(&[], &limit(10));
    let mut client = sandbox.silent_client(LEGACY, &["--reload"]).answering(json!({})).greeted();
    client.begin_call("act", json!({"n": 5, "ask": "roots/list"}));
    let question: Value = serde_json::from_str(&client.next_line()).unwrap();
    until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &limit(1)));
    client.notification("notifications/tools/list_changed");
    assert_eq!(status(&client.call("act", json!({"n": 5}))), "INTERNAL");
    client.send(&json!({"jsonrpc": "2.0", "id": question["id"], "result": {"roots": []}}).to_string());
    assert_eq!(status(&client.response()["result"]), "OK");
}

#[test]
fn a_broken_contract_is_reported_and_the_old_one_stays() {
    let sandbox = Sandbox::with_contract(&[], &limit(10));
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let is_stale =
        || http_text(gateway.port, "GET /metrics", &[], "").unwrap().2.contains("\nstipule_contract_stale 1");
    let breakages: [(&dyn Fn(), &str); 6] = [
        (&|| rewrite(&sandbox, &[], "tools: {act: {efect: read}}"), "effect"),
        (&|| rewrite(&sandbox, &[], "tools: {acts: {effect: read}}"), "acts"),
        (&|| rewrite(&sandbox, &[], "name: other"), "restart"),
        (
            &|| sandbox.write("stipule.yaml", "version: 1\nservers: {s: {command: [./missing]}}"),
            "could not be started",
        ),
        (&|| sandbox.write("stipule.yaml", ""), ""),
        (&|| std::fs::remove_file(sandbox.path("stipule.yaml")).unwrap(), "stipule.yaml"),
    ];
    for (breakage, words) in breakages {
        until_logged(&sandbox, REJECTED, breakage);
        assert!(sandbox.logs().rsplit(REJECTED).next().unwrap().contains(words), "{}", sandbox.logs());
        assert!(text(&client.call("act", json!({"n": 2000}))).contains("No.") && is_stale());
    }
    until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &limit(3000).replace("1000", "3000")));
    assert!(status(&client.call("act", json!({"n": 2000}))) == "OK" && !is_stale());
    eventually("the journal has them", || {
        sandbox.run(&["log", "--event", "reload_failed"]).out.matches("reload_failed").count() == 6
    });
}

#[test]
fn a_hangup_rotates_a_token_and_never_opens_the_door() {
    let sandbox = Sandbox::with_contract(
        &[],
        "access: {tokens: [{id: ops, token_file: token, scopes: ['stipule:operate']}]}",
    );
    let tokens = ["the-first-long-token", "the-second-long-token"];
    sandbox.write("token", tokens[0]);
    let gateway = sandbox.serve_with(&["--no-reload"]);
    let codes = || tokens.map(|token| Api::new(&gateway).bearing(token).get("/v1/pending").0);
    sandbox.write("token", tokens[1]);
    assert_eq!(codes(), [200, 401]);
    until_logged(&sandbox, APPLIED, || gateway.signal("HUP"));
    assert_eq!(codes(), [401, 200]);
    rewrite(&sandbox, &[], "");
    until_logged(&sandbox, REJECTED, || gateway.signal("HUP"));
    assert_eq!(codes(), [401, 200]);
}

#[test]
fn a_token_is_revoked_whatever_else_is_wrong_and_none_is_added_until_all_is_right() {
    let token = |name: &str| name.repeat(20);
    let access = |names: &[&str]| {
        let entry = |name: &&str| json!({"id": name, "token_file": name, "scopes": ["stipule:operate"]});
        format!("access: {}\n", json!({"tokens": names.iter().map(entry).collect::<Value>()}))
    };
    let sandbox = Sandbox::with_contract(&[], &access(&["a", "b", "c"]));
    ["a", "b", "c", "d"].iter().for_each(|name| sandbox.write(name, &token(name)));
    let gateway = sandbox.serve();
    let admitted = || {
        String::from_iter(
            ["a", "b", "c", "d", "x"]
                .into_iter()
                .filter(|name| Api::new(&gateway).bearing(&token(name)).get("/v1/pending").0 == 200),
        )
    };

    until_logged(&sandbox, REJECTED, || std::fs::remove_file(sandbox.path("a")).unwrap());
    assert_eq!(admitted(), "bc");
    until_logged(&sandbox, REJECTED, || sandbox.write("b", &token("x")));
    assert_eq!(admitted(), "cx");
    until_logged(&sandbox, REJECTED, || {
        rewrite(&sandbox, &[], &(access(&["b", "d"]) + "tools: {absent: {effect: read}}"))
    });
    assert_eq!(admitted(), "x");
    until_logged(&sandbox, REJECTED, || rewrite(&sandbox, &[], "acess: {}"));
    assert_eq!(admitted(), "x");

    sandbox.write(
        "stipule.yaml",
        &format!(
            "version: 1\nservers: {{s: {{command: [sh, -c, 'touch hung; sleep 600']}}}}\n{}",
            access(&["b"])
        ),
    );
    eventually("a server hangs", || sandbox.path("hung").exists());
    until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &access(&["b", "d"])));
    assert_eq!(admitted(), "dx");
}

#[test]
fn run_keeps_its_contract_unless_told_to_reload() {
    let sandbox = Sandbox::with_contract(&[], &limit(10));
    let mut clients =
        [&[] as &[&str], &["--no-reload"]].map(|flags| sandbox.silent_client(LEGACY, flags).greeted());
    // This gateway shows when the others have had time to see the edits.
    let _watching = sandbox.serve();
    for most in ["3000", "4000"] {
        until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &limit(10).replace("1000", most)));
    }
    for client in &mut clients {
        assert_eq!(status(&client.call("act", json!({"n": 2000}))), "FAILED_PRECONDITION");
    }
    assert_eq!(sandbox.effects(), [""; 0]);
}

#[test]
fn a_lost_lock_keeps_the_old_one() {
    let sandbox = Sandbox::with_contract(&[], "");
    assert_eq!(sandbox.run(&["lock"]).code, 0);
    let lock = sandbox.read("stipule.lock");
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    client.call(
        "act",
        json!({"tools": serde_json::from_str::<Value>(&open_tools(&["act", "added"])).unwrap()}),
    );

    until_logged(&sandbox, "contract", || std::fs::remove_file(sandbox.path("stipule.lock")).unwrap());
    client.request("tools/call", json!({"name": "added"}));
    assert_eq!(sandbox.effects().len(), 1);
    assert!(sandbox.logs().contains("the lock is gone"), "{}", sandbox.logs());
    until_logged(&sandbox, APPLIED, || sandbox.write("stipule.lock", &lock));
}

#[test]
fn half_of_a_contract_is_applied_only_if_it_is_signalled_saved_twice_or_renamed_into_place() {
    let half = "tools:\n  act:\n    effect: read\n";
    let whole = format!("{half}    checks:\n      - {{that: args.n <= 10, else: No.}}\n");
    let sandbox = Sandbox::with_contract(&[], &whole);
    let gateway = sandbox.serve();
    let mut client = Client::on_http(&gateway, MODERN);
    let mut runs = || client.call("act", json!({"n": 11}))["isError"] != true;
    assert!(!runs());

    until_logged(&sandbox, "contract", || rewrite(&sandbox, &[], half));
    assert!(!runs() && sandbox.effects().is_empty());
    until_logged(&sandbox, APPLIED, || gateway.signal("HUP"));
    assert!(runs());
    until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &whole));
    until_logged(&sandbox, "half saved", || rewrite(&sandbox, &[], half));
    until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], half));
    assert!(runs());

    sandbox.write("half.yaml", &sandbox.read("stipule.yaml"));
    until_logged(&sandbox, APPLIED, || rewrite(&sandbox, &[], &whole));
    assert!(!runs());
    until_logged(&sandbox, APPLIED, || {
        std::fs::rename(sandbox.path("half.yaml"), sandbox.path("stipule.yaml")).unwrap()
    });
    assert!(runs());
}
