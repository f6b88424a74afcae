//! Where the state is kept: finding it, losing it, filling its disk, and the ways to reach PostgreSQL.

#![cfg(unix)]

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{
    Api, Client, LEGACY, MODERN, Process, Sandbox, binary, eventually, http_text, open_tools, status, verdict,
};

const TOOLS: &str = "
tools:
  send: {effect: write}
  pay: {effect: write, approve: true}
";

fn sandbox_with(first_line: &str) -> Sandbox {
    Sandbox::with_contract(&["--tools", &open_tools(&["send", "pay"])], &format!("{first_line}{TOOLS}"))
}

/// With a name of its own, and its state at `url`.
fn sandbox_on(url: &str) -> Sandbox {
    let mut sandbox = sandbox_with(&format!("name: test-{}", fastrand::u64(..)));
    sandbox.env.push(("STIPULE_STATE".to_owned(), url.to_owned()));
    sandbox
}

/// Makes the same write each time, through a new gateway on `contract`.
fn send_under(sandbox: &Sandbox, contract: &str) -> String {
    send(&mut sandbox.silent_client(LEGACY, &["-c", contract]).greeted(), 1)
}

fn send(client: &mut Client, number: u64) -> String {
    let key = json!({"stipule/task": "chat"});
    status(&client.call_with("send", json!({"number": number}), key)).to_owned()
}

fn databases(sandbox: &Sandbox) -> usize {
    let files = std::fs::read_dir(sandbox.path("state")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "sqlite")).count()
}

#[test]
fn a_deleted_state_is_put_back_and_shared_again() {
    let sandbox = sandbox_with("");
    let mut running = sandbox.client(LEGACY);
    assert_eq!(send(&mut running, 1), "OK");
    std::fs::rename(sandbox.path("state"), sandbox.path("bin")).unwrap();
    std::fs::remove_dir_all(sandbox.path("bin")).unwrap();
    assert_eq!(send(&mut running, 2), "OK");

    let mut later = sandbox.client(LEGACY);
    assert_eq!([1, 2, 3].map(|number| send(&mut later, number)), ["ALREADY_DONE", "ALREADY_DONE", "OK"]);
    assert_eq!(send(&mut running, 3), "ALREADY_DONE");
    assert_eq!(sandbox.effects().len(), 3);
    eventually("the log says so", || sandbox.logs().contains("deleted or replaced"));
}

#[test]
fn an_idle_gateway_puts_its_state_back_too() {
    let sandbox = sandbox_with("");
    let mut running = sandbox.client(LEGACY);
    send(&mut running, 1);
    std::fs::rename(sandbox.path("state"), sandbox.path("bin")).unwrap();
    eventually("it is put back", || sandbox.logs().contains("has been put back"));
    drop(running);
    assert_eq!(send(&mut sandbox.client(LEGACY), 1), "ALREADY_DONE");
    assert_eq!(sandbox.effects().len(), 1);
}

/// Lays out a new version of the contract as Kubernetes does for a ConfigMap.
fn publish(sandbox: &Sandbox, version: &str) {
    std::fs::create_dir(sandbox.path(version)).unwrap();
    sandbox.write(&format!("{version}/linked.yaml"), &format!("{}# {version}", sandbox.read("stipule.yaml")));
    symlink(version, sandbox.path("..data_tmp")).unwrap();
    std::fs::rename(sandbox.path("..data_tmp"), sandbox.path("..data")).unwrap();
}

#[test]
fn a_swapped_link_keeps_its_state_under_every_spelling() {
    let sandbox = sandbox_with("");
    publish(&sandbox, "..v1");
    symlink("..data/linked.yaml", sandbox.path("linked.yaml")).unwrap();
    assert_eq!(send_under(&sandbox, "..v1/linked.yaml"), "OK");
    // The server's folder is the contract's, so another spelling may count as another server.
    assert_ne!(send_under(&sandbox, "linked.yaml"), "OK");

    publish(&sandbox, "..v2");
    std::fs::remove_dir_all(sandbox.path("..v1")).unwrap();
    for spelling in ["..v2/linked.yaml", "linked.yaml", "..data/linked.yaml", "state/../linked.yaml"] {
        assert_ne!(send_under(&sandbox, spelling), "OK", "{spelling}");
    }
    assert_eq!(sandbox.effects().len(), 1);
    assert_eq!(databases(&sandbox), 1);
}

#[test]
fn a_moved_contract_keeps_its_state_and_a_copy_gets_its_own() {
    let sandbox = sandbox_with("");
    assert_eq!(send_under(&sandbox, "stipule.yaml"), "OK");
    std::fs::rename(sandbox.path("stipule.yaml"), sandbox.path("moved.yaml")).unwrap();
    assert_eq!(send_under(&sandbox, "moved.yaml"), "ALREADY_DONE");
    sandbox.write("moved.yaml", &format!("{}# edited", sandbox.read("moved.yaml")));
    assert_eq!(send_under(&sandbox, "moved.yaml"), "ALREADY_DONE");
    assert_eq!(sandbox.effects().len(), 1);

    sandbox.write("copy.yaml", &sandbox.read("moved.yaml"));
    assert_eq!(send_under(&sandbox, "copy.yaml"), "OK");
}

#[test]
fn a_copy_does_not_inherit_the_state_of_a_deleted_contract() {
    let sandbox = sandbox_with("");
    let text = sandbox.read("stipule.yaml");
    sandbox.write("earlier.yaml", &text);
    assert_eq!(send_under(&sandbox, "stipule.yaml"), "OK");
    std::fs::remove_file(sandbox.path("stipule.yaml")).unwrap();
    // This copy may be given the deleted file's inode.
    sandbox.write("later.yaml", &text);
    assert_eq!(send_under(&sandbox, "later.yaml"), "OK");
    assert_eq!(send_under(&sandbox, "earlier.yaml"), "OK");
    assert_eq!(databases(&sandbox), 3);
}

/// Leaves two proposals and an unknown write under `owner`'s contract, and gives their ids.
fn leave_pending(owner: &Sandbox) -> (Client, [String; 3]) {
    let mut client = owner.client(LEGACY);
    let mut id =
        |tool, arguments, field| verdict(&client.call(tool, arguments))[field].as_str().unwrap().to_owned();
    let ids = [
        id("pay", json!({"to": "ann"}), "proposal"),
        id("pay", json!({"to": "bob"}), "proposal"),
        id("send", json!({"fail": -32603}), "receipt"),
    ];
    (client, ids)
}

fn assert_settled(owner: &Sandbox, client: &mut Client) {
    assert_eq!(status(&client.call("pay", json!({"to": "ann"}))), "OK");
    assert_eq!(status(&client.call("pay", json!({"to": "bob"}))), "PERMISSION_DENIED");
    assert_eq!(status(&client.call("send", json!({"fail": -32603}))), "ALREADY_DONE");
    assert_eq!(owner.effects().len(), 2);
}

/// A folder with no contract and one with another, both on `owner`'s state.
fn elsewhere(owner: &Sandbox) -> [Sandbox; 2] {
    let state = ("STIPULE_STATE".to_owned(), owner.path("state").to_str().unwrap().to_owned());
    let mut others = [Sandbox::new(), sandbox_with(&format!("name: other-{}", fastrand::u64(..)))];
    for other in &mut others {
        other.env = [vec![state.clone()], owner.env.clone()].concat();
    }
    assert_eq!(send(&mut others[1].client(LEGACY), 1), "OK");
    others
}

fn commands_find_it_from_elsewhere(owner: &Sandbox) {
    let (mut client, [approved, denied, unknown]) = leave_pending(owner);
    let [empty, other] = elsewhere(owner);
    for folder in [&empty, &other] {
        let listed = folder.run(&["pending"]).out;
        assert!([&approved, &denied, &unknown].iter().all(|id| listed.contains(*id)), "{listed}");
    }
    assert_eq!(other.run(&["pending", "-c", "stipule.yaml"]).out, "Nothing is pending.\n");
    assert_eq!(empty.run(&["approve", &approved]).code, 0);
    assert_eq!(other.run(&["deny", &denied]).code, 0);
    assert_eq!(empty.run(&["resolve", &unknown, "done"]).code, 0);
    assert_settled(owner, &mut client);
    assert!(empty.run(&["log", "--event", "approved"]).out.contains(&approved));
}

#[test]
fn commands_in_another_folder_find_every_contract() {
    commands_find_it_from_elsewhere(&sandbox_with(""));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commands_in_another_folder_find_every_contract_on_postgres() {
    commands_find_it_from_elsewhere(&sandbox_on(&std::env::var("STIPULE_TEST_POSTGRES").unwrap()));
}

#[test]
fn a_state_that_cannot_be_read_is_reported_and_hides_no_other() {
    let owner = sandbox_with("name: shop");
    let (_client, [proposal, ..]) = leave_pending(&owner);
    owner.write("state/broken-0123456789abcdef.sqlite", &"not a database".repeat(100));
    let listed = owner.run(&["pending", "--json"]);
    assert_eq!(listed.json()["proposals"][0]["contract"], "shop");
    assert!(listed.code == 2 && listed.err.contains("broken-"), "{}", listed.err);
    assert_eq!(owner.run(&["approve", &proposal]).code, 0);
}

#[test]
fn the_console_in_another_folder_finds_every_contract() {
    let owner = sandbox_with("name: shop");
    let (mut client, [approved, denied, unknown]) = leave_pending(&owner);
    let [empty, _other] = elsewhere(&owner);
    let child = empty.stipule(&["console"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut console = Process { child, port: 0 };
    let link = BufReader::new(console.child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let (origin, token) = link.split_once("/console#token=").unwrap();
    console.port = origin.rsplit_once(':').unwrap().1.parse().unwrap();
    let bearer = format!("Bearer {token}");
    let page = |name: &str| {
        http_text(console.port, &format!("GET /console/page/{name}"), &[("authorization", &bearer)], "")
            .unwrap()
            .2
    };
    let queue = page("queue");
    assert!([&approved, &denied, &unknown].iter().all(|id| queue.contains(*id)), "{queue}");

    let api = Api::new(&console).bearing(token);
    assert_eq!(api.post(&format!("/v1/proposals/{approved}/approve"), &Value::Null).0, 200);
    assert_eq!(api.post(&format!("/v1/proposals/{denied}/deny"), &Value::Null).0, 200);
    assert_eq!(api.post(&format!("/v1/writes/{unknown}/resolve"), &json!({"done": true})).0, 200);
    assert_settled(&owner, &mut client);
    eventually("its refusals are shown", || page("refusals?contract=shop").contains("PERMISSION_DENIED"));
    assert!(!page("refusals").contains("PERMISSION_DENIED"));
}

fn replicas_share_their_writes(url: &str) {
    let sandbox = sandbox_on(url);
    let mut one = sandbox.client(LEGACY);
    let mut other = sandbox.client(LEGACY);
    for number in 0..5 {
        assert_eq!(send(&mut one, number), "OK", "{}", sandbox.logs());
        assert_eq!(send(&mut other, number), "ALREADY_DONE");
    }
    assert_eq!(sandbox.effects().len(), 5);
    assert_eq!(sandbox.run(&["pending"]).code, 0);
}

#[test]
#[ignore = "needs PgBouncer"]
fn writes_work_behind_pgbouncer_in_either_mode() {
    std::env::var("STIPULE_TEST_PGBOUNCER").unwrap().split(' ').for_each(replicas_share_their_writes);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_is_shown_a_client_certificate() {
    let url = std::env::var("STIPULE_TEST_POSTGRES").unwrap().replace("stipule@", "certified@");
    let folder = url.split_once("sslrootcert=").unwrap().1.strip_suffix("/root.crt").unwrap();
    assert_eq!(send(&mut sandbox_on(&url).client(LEGACY), 1), "UNAVAILABLE");
    replicas_share_their_writes(&format!("{url}&sslcert={folder}/client.crt&sslkey={folder}%2Fclient.key"));
}

/// A limit on the size of the gateway's files stands in for a full disk, since it needs no privilege.
#[test]
#[ignore = "needs Linux's prlimit"]
fn a_full_disk_is_not_ready_and_recovers_without_a_restart() {
    let sandbox = sandbox_with("");
    let child = Command::new("sh")
        .args(["-c", "trap '' XFSZ; exec \"$0\" serve --listen 127.0.0.1:0 --state state", &binary()])
        .current_dir(sandbox.path(""))
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut gateway = Process { child, port: 0 };
    let mut log = BufReader::new(gateway.child.stderr.take().unwrap()).lines();
    let port = |line: String| line.split_once("://127.0.0.1:")?.1.split_once('/')?.0.parse().ok();
    gateway.port = log.find_map(|line| port(line.unwrap())).unwrap();
    let limit = |bytes: &str| {
        let pid = gateway.child.id().to_string();
        assert!(
            Command::new("prlimit")
                .args(["--pid", &pid, &format!("--fsize={bytes}:")])
                .status()
                .unwrap()
                .success()
        );
    };
    let readiness = || Api::new(&gateway).get("/readyz").0;
    let mut client = Client::on_http(&gateway, MODERN);
    eventually("it is ready", || readiness() == 200);

    limit("200000");
    eventually("it is not ready, though no write has failed", || readiness() == 503);
    assert_eq!(send(&mut client, 1), "OK");
    limit("0");
    assert_eq!(send(&mut client, 2), "UNAVAILABLE");
    assert_eq!(readiness(), 503);

    limit("unlimited");
    eventually("it is ready again", || readiness() == 200);
    assert_eq!([1, 2].map(|number| send(&mut client, number)), ["ALREADY_DONE", "OK"]);
    assert_eq!(sandbox.effects().len(), 2);
}
