//! No check passes on evidence that is out of date, whatever the order of answers and whatever has changed.

use serde_json::{Value, json};

use crate::support::{Client, LEGACY, Sandbox, eventually, open_tools, status, text, verdict};

const CONTRACT: &str = r#"
tools:
  get_order:
    effect: read
    establishes: {order: {key: args.id}}
  find_order:
    effect: read
    establishes: {order: {key: result.id}}
  list_orders:
    effect: read
    establishes: {order: {each: result.orders, key: item.id}}
  set_total: {effect: write, repeat: safe, changes: {order: args.id}}
  refund:
    effect: write
    requires: {order: args.id}
    checks: [{that: args.amount <= order.total, else: Too much.}]
    changes: {order: args.id}
    approve: args.amount > 100
"#;

fn sandbox() -> Sandbox {
    let tools = open_tools(&["get_order", "find_order", "list_orders", "set_total", "refund"]);
    Sandbox::with_contract(&["--tools", &tools], CONTRACT)
}

/// A client whose calls all belong to one named task, in whichever process they are made.
struct Agent(Client, &'static str);

impl Agent {
    fn new(sandbox: &Sandbox) -> Self {
        Self(sandbox.client(LEGACY), "chat")
    }

    fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.0.begin(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"stipule/task": self.1}}),
        )
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.begin(tool, arguments);
        self.0.response()["result"].take()
    }

    fn read(&mut self, total: u32) {
        assert_eq!(status(&self.call("get_order", order(total))), "OK");
    }

    fn refund(&mut self, amount: u32) -> Value {
        self.call("refund", json!({"id": "O1", "amount": amount}))
    }

    fn assert_stale(&mut self) {
        let refused = self.refund(90);
        assert!(
            status(&refused) == "FAILED_PRECONDITION" && text(&refused).contains("out of date"),
            "{refused}"
        );
    }
}

fn reply(value: &Value) -> String {
    json!({"content": [], "structuredContent": value}).to_string()
}

/// The arguments that make the fixture show order O1 with this total.
fn order(total: u32) -> Value {
    json!({"id": "O1", "reply": reply(&json!({"id": "O1", "total": total}))})
}

fn slowly(mut arguments: Value) -> Value {
    arguments["sleep"] = 1000.into();
    arguments
}

fn refunds(sandbox: &Sandbox) -> usize {
    sandbox.effects().iter().filter(|effect| effect.contains(r#""tool":"refund""#)).count()
}

fn edit_contract(sandbox: &Sandbox, from: &str, to: &str) {
    let contract = sandbox.read("stipule.yaml");
    assert!(contract.contains(from));
    sandbox.write("stipule.yaml", &contract.replacen(from, to, 1));
}

#[test]
fn reads_that_overlap_count_only_if_they_agree() {
    for (later, refunded) in [(order(10), 0), (json!({"id": "O1", "fail": -32603}), 0), (order(100), 1)] {
        let sandbox = sandbox();
        let mut agent = Agent::new(&sandbox);
        agent.begin("get_order", slowly(order(100)));
        eventually("the first read has begun", || sandbox.effects().len() == 1);
        agent.call("get_order", later.clone());
        agent.0.response();
        agent.refund(90);
        assert_eq!(refunds(&sandbox), refunded, "{later}");
        agent.read(100);
        assert_eq!(status(&agent.refund(1)), "OK", "one more read mends it");
    }
}

#[test]
fn a_read_that_could_not_be_stored_ends_the_older_fact() {
    let sandbox = sandbox();
    let mut agent = Agent::new(&sandbox);
    agent.read(100);
    let files = std::fs::read_dir(sandbox.path("state")).unwrap().map(|file| file.unwrap().path());
    let database = files.filter(|path| path.extension().is_some_and(|kind| kind == "sqlite")).min().unwrap();
    let holder = rusqlite::Connection::open(database).unwrap();
    holder.execute_batch("BEGIN IMMEDIATE").unwrap();
    agent.read(10);
    drop(agent);
    drop(holder);
    Agent::new(&sandbox).assert_stale();
    assert_eq!(refunds(&sandbox), 0);
}

#[test]
fn a_read_beside_a_cancelled_write_is_stale() {
    let sandbox = sandbox();
    let mut agent = Agent::new(&sandbox);
    let write = agent.begin("set_total", slowly(json!({"id": "O1"})));
    eventually("the write is at the server", || sandbox.effects().len() == 1);
    agent.0.cancel(write);
    std::thread::sleep(std::time::Duration::from_millis(200));
    agent.read(100);
    agent.assert_stale();
}

#[test]
fn a_write_that_failed_with_an_unnamed_error_makes_its_facts_stale() {
    let sandbox = sandbox();
    let mut agent = Agent::new(&sandbox);
    let failure = json!({"content": [{"type": "text", "text": "Output validation error"}], "isError": true});
    for tool in ["refund", "set_total"] {
        agent.read(100);
        let failed = agent.call(tool, json!({"id": "O1", "amount": 50, "reply": failure.to_string()}));
        assert_eq!(status(&failed), "TOOL_ERROR");
        agent.assert_stale();
    }
    agent.read(100);
    assert_eq!(status(&agent.refund(1)), "OK", "it holds up no other call");
}

#[test]
fn a_fact_counts_only_for_the_server_that_gave_it() {
    let sandbox = sandbox();
    Agent::new(&sandbox).read(100);
    edit_contract(&sandbox, r#""--tools""#, r#""--modern","--tools""#);
    Agent::new(&sandbox).assert_stale();
}

#[test]
fn a_tightened_contract_applies_to_the_facts_that_it_finds() {
    for tightened in ["{key: args.id, ttl: 1ms}", "{key: args.id, when: result.total < 50}"] {
        let sandbox = sandbox();
        Agent::new(&sandbox).read(100);
        edit_contract(&sandbox, "{key: args.id}", tightened);
        Agent::new(&sandbox).assert_stale();
    }
    let sandbox = sandbox();
    Agent::new(&sandbox).read(100);
    edit_contract(&sandbox, "Too much.", "That is too much.");
    assert_eq!(status(&Agent::new(&sandbox).refund(90)), "OK", "an edit elsewhere costs no read");
}

#[test]
fn an_unknown_write_holds_what_a_new_rule_says_that_it_changes() {
    let sandbox = sandbox();
    let rule = "{effect: write, repeat: safe, changes: {order: args.id}}";
    edit_contract(&sandbox, rule, "{effect: write}");
    let unknown = Agent::new(&sandbox).call("set_total", json!({"id": "O1", "fail": -32603}));
    edit_contract(&sandbox, "{effect: write}", rule);
    let mut agent = Agent::new(&sandbox);
    agent.read(100);
    assert_eq!(status(&agent.refund(90)), "OUTCOME_UNKNOWN");
    sandbox.run(&["resolve", verdict(&unknown)["receipt"].as_str().unwrap(), "done"]);
    agent.assert_stale();
}

#[test]
fn a_failed_read_ends_a_fact_that_a_list_gave() {
    let sandbox = sandbox();
    let mut agent = Agent::new(&sandbox);
    let list = json!({"reply": reply(&json!({"orders": [{"id": "O1", "total": 100}]}))});
    for tool in ["get_order", "find_order", "list_orders"] {
        agent.call("list_orders", list.clone());
        agent.call(tool, json!({"id": "O1", "fail": -32603}));
        agent.assert_stale();
    }
    agent.call("list_orders", list);
    agent.call("find_order", json!({"id": "O2", "fail": -32603}));
    assert_eq!(status(&agent.refund(90)), "OK", "a failure elsewhere costs no read");
}

#[test]
fn an_approval_covers_only_the_evidence_that_the_person_saw() {
    let sandbox = sandbox();
    let approve =
        |proposed: &Value| sandbox.run(&["approve", verdict(proposed)["proposal"].as_str().unwrap()]).code;
    let mut agents = ["one", "two"].map(|task| Agent(sandbox.client(LEGACY), task));
    let proposals = agents.each_mut().map(|agent| {
        agent.read(300);
        agent.refund(120)
    });
    let [one, two] = &mut agents;
    assert_eq!(proposals.each_ref().map(approve), [0, 0]);
    one.read(300);
    assert_eq!(status(&one.refund(120)), "OK", "reading the same thing again does not void it");

    // First a write has come between, then a field that a rule reads differs.
    for total in [300, 200] {
        two.read(total);
        let proposed = two.refund(120);
        assert_eq!((status(&proposed), refunds(&sandbox)), ("APPROVAL_REQUIRED", 1));
        assert_eq!(
            sandbox.run(&["pending", "--json"]).json()["proposals"][0]["evidence"][0]["value"]["total"],
            total
        );
        approve(&proposed);
    }
    two.call("get_order", json!({"id": "O1", "reply": reply(&json!({"total": 200, "viewed": "just now"}))}));
    assert_eq!(status(&two.refund(120)), "OK");
}
