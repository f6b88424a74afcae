use stipule_core::contract::Diagnostics;
use stipule_core::{Catalog, Contract, Definition, ServerTools};

const TOOLS: &str = r#"[
    {"name": "get_order", "inputSchema": {"properties": {"order_id": {}}}},
    {"name": "refund", "inputSchema": {"properties": {"order_id": {}, "amount": {}, "lines": {"items": {"properties": {"sku": {}}}}}}}
]"#;

fn compile(source: &str) -> Result<(), Diagnostics> {
    let servers = [ServerTools::new("shop", Definition::parse_list(TOOLS).unwrap())];
    Catalog::compile(Contract::parse("stipule.yaml", source).into(), &servers).1
}

fn mistakes(source: &str) -> Vec<String> {
    let list = compile(source).unwrap_err().list.into_iter();
    list.map(|found| {
        format!("{}:{} {}; {}", found.line, found.column, found.message, found.help.unwrap_or_default())
    })
    .collect()
}

#[test]
fn a_mistake_is_shown_as_a_compiler_shows_it() {
    let source = "version: 1\ntools:\n  refund:\n    effect: write\n    approve: args.amout > 100\n";
    let expected = "\
error: unknown argument `amout`
 --> stipule.yaml:5:19
  |
5 |     approve: args.amout > 100
  |                   ^^^^^
  |
  = help: did you mean `amount`?";
    assert_eq!(compile(source).unwrap_err().to_string(), expected);
}

const MANY: &str = r#"version: 1
tools:
  get_order:
    efect: read
    establishes:
      order: {key: args.order_id, ttl: soon}
  refund:
    effect: wrte
    requires: {ordr: args.order_id}
    args:
      lines[].skew: {from: results}
    checks:
      - that: args.amount <=
        else: no
      - that: |
          args.amount > 0 &&
            size(facts.refunds) == 0
        else: "Over {result.total}."
    retries: 2
  refnd: {effect: read}
"#;

#[test]
fn every_kind_of_mistake_comes_at_once() {
    assert_eq!(
        mistakes(MANY),
        [
            "4:5 unknown key `efect`; did you mean `effect`?",
            "6:40 expected a duration such as `30s`, `10m` or `2h`; ",
            r#"8:13 `tools.refund.effect` must be one of "read", "write", "irreversible", null; did you mean `write`?"#,
            "9:16 unknown fact `ordr`: no tool establishes it; did you mean `order`?",
            "11:7 unknown argument `skew`; the choices include `sku`",
            "13:15 not a valid expression: it ends too soon; ",
            "17:24 unknown fact `refunds`: no tool establishes it; the choices include `order`",
            "18:22 unknown variable `result`; it is only known after the call",
            "19:5 only a `repeat: safe` call can be retried; ",
            "20:3 no server has a tool named `refnd`; did you mean `refund`?",
        ]
    );
}

#[test]
fn a_file_saved_on_windows_has_the_same_mistakes_in_the_same_places() {
    assert_eq!(mistakes(&format!("\u{feff}{}", MANY.replace('\n', "\r\n"))), mistakes(MANY));
}

#[test]
fn rules_that_would_not_hold_are_mistakes() {
    for (tools, expected) in [
        ("refund: {}", "`refund` has no `effect`"),
        ("{a: {calls: b}, b: {calls: a}}", "`a` ends up calling itself"),
        ("{refund: {effect: write}, peek: {calls: refund, effect: read}}", "cannot have less effect"),
        ("{refund: {effect: write}, again: {calls: refund, repeat: safe}}", "cannot repeat more freely"),
        ("refund: {effect: write, reconcile: resend}", "needs an argument bound from `call.key`"),
        ("refund: {effect: write, reconcile: {call: refund, done: true}}", "`refund` is not a read"),
        ("refund: {effect: write, allow: args.amount > 0}", "unknown variable `args`"),
        ("refund: {effect: write, was: {name: get_order}}", "`get_order` is still in use"),
        ("refund: {effect: write, args: {amount: {schema: {type: 7}}}}", "its patched schema is invalid"),
        ("get_order: {effect: read, establishes: {user: {}}}", "`user` cannot be a name"),
        ("get_order: {effect: read, result: {empty: 'text.matches(\"(\")'}}", "not a valid pattern"),
    ] {
        let found = mistakes(&format!("version: 1\ntools:\n  {tools}"));
        assert!(found[0].contains(expected), "{tools}: {found:?}");
    }
}

#[test]
fn a_file_that_is_no_contract_says_why() {
    for (source, expected) in [
        ("", "the file is empty"),
        ("tools: {}", "1:1 missing key `version`"),
        ("version: 2", "1:10 `version` must be 1"),
        ("version: 1\nname: a\nname: b", "3:1 not valid YAML"),
        ("version: 1\ntools: [", "not valid YAML"),
    ] {
        let found = mistakes(source);
        assert!(found[0].contains(expected), "{source}: {found:?}");
    }
}

#[test]
fn a_syntax_error_is_shown_where_it_is() {
    for (source, place) in [
        ("version: 1\nname: é\ntools:\n  a: Refused: too big\n", (4, 13)),
        ("version: 1\r\ntools:\r\n\ta: {}\r\n", (3, 2)),
    ] {
        let mistakes = Contract::parse("c.yaml", source).document.report([]).unwrap_err();
        assert_eq!((mistakes.list[0].line, mistakes.list[0].column), place, "{mistakes}");
    }
}
