//! What expressions and patterns mean, and how much work a call can make of them.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{LEGACY, Sandbox, open_tools, status, text};

/// `probe` takes any arguments, and runs only if `that` holds.
fn checking(that: &str) -> Sandbox {
    let tools = json!({"probe": {"effect": "read", "checks": [{"that": that, "else": "No."}]}});
    Sandbox::with_contract(&["--tools", &open_tools(&["probe"])], &format!("tools: {tools}"))
}

/// Whether the call reached the server.
fn runs(that: &str, arguments: Value) -> bool {
    let sandbox = checking(that);
    sandbox.client(LEGACY).call("probe", arguments);
    !sandbox.effects().is_empty()
}

/// Far more than a debug build on a busy machine needs, and far less than quadratic work takes.
fn promptly<T>(work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let outcome = work();
    assert!(began.elapsed() < Duration::from_secs(30), "it took {:?}", began.elapsed());
    outcome
}

#[test]
fn a_timestamps_accessors_use_utc_unless_given_a_zone() {
    let that = "cel.bind(t, timestamp(args.at), [t.getHours(), t.getDate(), t.getFullYear(), t.getMinutes(), \
        t.getHours('+09:30'), duration('90m').getMinutes()] == [17, 31, 2026, 30, 3, 90])";
    assert!(runs(that, json!({"at": "2027-01-01T03:00:00+09:30"})));
}

#[test]
fn a_patterns_classes_are_ascii() {
    for (pattern, text, expected) in [
        (r"^\d+$", "١٢٣", false),
        (r"^[\w-]+$", "привет", false),
        (r"^a\sb$", "a\u{a0}b", false),
        (r"\bdrop\b", "édrop", true),
        (r"^\<\D\W\S[^\d]\B\pL\>$", "<١ééab>", true),
        (r"^\d+\s\w+$", "12 a_B", true),
    ] {
        let that = format!("args.text.matches(r'{pattern}') == {expected}");
        assert!(runs(&that, json!({"text": text})), "{pattern}");
    }
    assert!(runs("!matches(args.text, args.pattern)", json!({"text": "١", "pattern": r"\d"})));
}

#[test]
fn a_backspace_in_a_pattern_is_a_mistake() {
    for that in [r#"!args.sql.matches("\bdelete\b")"#, r#"!matches(args.sql, "\b" + args.word)"#] {
        let ran = checking(that).run(&["check"]);
        assert!(ran.code == 1 && ran.out.contains(r#"r"…""#), "{}{}", ran.out, ran.err);
    }
    let that = r#"!args.sql.matches(r"\bdelete\b")"#;
    assert!(!runs(that, json!({"sql": "delete from t"})));
    assert!(runs(that, json!({"sql": "select deleted"})));
}

#[test]
fn a_path_that_may_leave_its_folder_is_not_inside_it() {
    let that = "path('/srv/work', args.path).startsWith('/srv/work/')";
    for path in [r"..\..\x", r"C:\x", "~/x"] {
        assert!(!runs(that, json!({"path": path})), "{path}");
    }
    assert!(runs(that, json!({"path": "a/../b"})));
}

#[test]
fn functions_of_long_lists_and_texts_take_linear_time() {
    let ids: Vec<u32> = (0..100_000).collect();
    let text = "a".repeat(2_000_000);
    let arguments = json!({"ids": ids, "text": text, "part": "a".repeat(1_000_000) + "b"});
    let that = "size(args.ids.distinct()) == size(args.ids) && sets.equivalent(args.ids, args.ids.reverse()) \
        && args.ids.all(id, id in args.ids) && args.text.indexOf(args.part) == args.text.lastIndexOf(args.part)";
    assert!(promptly(|| runs(that, arguments)));
}

#[test]
fn work_that_multiplies_two_sizes_is_refused() {
    let arguments = json!({"ids": (0..20_000).collect::<Vec<u32>>(), "text": "a".repeat(500_000)});
    for that in [
        "args.ids.all(id, !args.text.contains(string(id))) || true",
        "args.text.replace('a', args.text) != ''",
        "args.ids.map(id, '').join(args.text) != ''",
    ] {
        let sandbox = checking(that);
        let result = promptly(|| sandbox.client(LEGACY).call("probe", arguments.clone()));
        assert_eq!(status(&result), "INTERNAL", "{that}");
        assert!(sandbox.effects().is_empty());
    }
}

#[test]
fn the_items_of_a_result_share_one_budget() {
    let status_with = |when: &str| {
        let seen = json!({"each": "args.ids", "key": "item", "when": when});
        let tools = json!({"probe": {"effect": "read", "establishes": {"seen": seen}}});
        let sandbox =
            Sandbox::with_contract(&["--tools", &open_tools(&["probe"])], &format!("tools: {tools}"));
        let arguments = json!({"ids": (0..5_000).collect::<Vec<u32>>(), "text": "a".repeat(500_000)});
        status(&promptly(|| sandbox.client(LEGACY).call("probe", arguments))).to_owned()
    };
    assert_eq!(status_with("item in args.ids"), "OK");
    assert_eq!(status_with("args.text.contains(string(item))"), "INTERNAL");
}

#[test]
fn backtracking_is_bounded_for_the_whole_call() {
    let pattern = r"^(?:(a|aa)+\1b|a+\d+)$";
    let properties = json!({
        "list": {"items": {"pattern": pattern}},
        "either": {"items": {"anyOf": [{"pattern": pattern}, {"type": "string"}]}},
        "map": {"patternProperties": {pattern: {}}},
    });
    let tools = json!([{"name": "probe", "inputSchema": {"type": "object", "properties": properties}}]);
    let sandbox = Sandbox::with_contract(&["--tools", &tools.to_string()], "");
    let mut client = sandbox.client(LEGACY);
    let strings = |length: usize| (0..5_000).map(move |number| format!("{}{number}", "a".repeat(length)));

    // At 18, each string stays within the limit for one match. At 30, each reaches it.
    for arguments in [
        json!({"list": strings(18).collect::<Value>()}),
        json!({"either": strings(30).collect::<Value>()}),
        json!({"map": strings(18).map(|name| (name, 1)).collect::<Value>()}),
    ] {
        let result = promptly(|| client.call("probe", arguments));
        assert!(text(&result).contains("takes too long"), "{:.300}", text(&result));
    }
    assert!(sandbox.effects().is_empty());

    assert!(text(&client.call("probe", json!({"list": ["b"]}))).contains("must match the pattern"));
    client.call("probe", json!({"list": strings(4).collect::<Value>()}));
    assert_eq!(sandbox.effects().len(), 1);
}
