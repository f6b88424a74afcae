//! From a sentence to a call.

use fastrand::Rng;
use stipule_core::{Caller, Catalog, Contract, Routing, Time};

const ROUTES: &str = r#"
version: 1
routes:
  timer:
    forms: ["set a timer for {length:duration}", "{length:duration} timer, please"]
    call: start_timer
    args: {seconds: length.getSeconds()}
  note: {forms: "note that {words:text}", call: note, args: {text: words}}
  send: {forms: "send {what:text} to {whom:text}", call: send, args: {what: what, whom: whom}}
  volume: {forms: "what's {level:integer}% of {whole:number}?", call: part, args: {of: whole * level / 100}}
  wake: {forms: "wake me {lead:duration} before {at:timestamp}", call: alarm, args: {at: at - lead}}
  play: {forms: "play {song:text}", call: play, args: {song: song}}
  track: {forms: "play {track:integer}", call: play, args: {track: track}}
"#;

fn compile(source: &str) -> (Catalog, String) {
    let (catalog, mistakes) = Catalog::assuming(Contract::parse("c.yaml", source).into(), Vec::new());
    (catalog, mistakes.err().map(|mistakes| mistakes.to_string()).unwrap_or_default())
}

fn route(catalog: &Catalog, sentence: &str) -> String {
    match catalog.route(sentence, &Caller::default(), Time(0)) {
        Routing::Bound { args, .. } => args.to_string(),
        Routing::Unresolved { reasons } => reasons.join("; "),
        Routing::None => "none".to_owned(),
    }
}

#[test]
fn a_duration_binds_only_when_it_is_one_length_of_time() {
    let (catalog, mistakes) = compile(ROUTES);
    assert_eq!(mistakes, "");
    let timer = |words: &str| route(&catalog, &format!("Set a  timer for {words}"));
    for (words, seconds) in [
        ("1 hour 30 minutes.", 5400),
        ("1h30m", 5400),
        ("an hour and a half!", 5400),
        ("one and a half hours", 5400),
        ("1.5 HOURS", 5400),
        ("half an hour", 1800),
        ("twenty-five minutes", 1500),
        ("1 day, 2 hours and 3 seconds", 93_603),
    ] {
        assert_eq!(timer(words), format!(r#"{{"seconds":{seconds}}}"#), "{words}");
    }
    for (words, reason) in [
        ("5", "lacks a unit"),
        ("1 hour 30", "lacks a unit"),
        ("", "is missing"),
        ("5 or 10 minutes", "a choice or a range"),
        ("5-10 minutes", "a choice or a range"),
        ("-5 minutes", "a choice or a range"),
        ("5 minutes after lunch", "not one length"),
        ("5 minutes 10 minutes", "not one length"),
        ("1,5 hours", "not one length"),
        ("half a second", "whole number of seconds"),
        ("2 months", "not one length"),
        ("5 minutes?", "not one length"),
        ("99999999999999999999999 weeks", "not one length"),
    ] {
        assert!(timer(words).contains(reason), "{words}: {}", timer(words));
    }
    assert_eq!(route(&catalog, "don't set a timer for 5 minutes"), "none");
    assert_eq!(route(&catalog, "5-minute timer, please"), r#"{"seconds":300}"#);
}

#[test]
fn text_stays_literal_and_other_slots_are_exact() {
    let (catalog, _) = compile(ROUTES);
    for (sentence, expected) in [
        ("NOTE that Set a timer  for \"5\" {x}.", r#"{"text":"Set a timer  for \"5\" {x}."}"#),
        ("What’s 10% of 0.3", r#"{"of":0.03}"#),
        ("what's 1.0% of 3?", "volume: `level` is not one whole number: \"1.0\""),
        ("what's 10% of 1,000?", "volume: `whole` is not one number: \"1,000\""),
        ("wake me 90 min before 2027-01-31T09:30:00+01:00", r#"{"at":"2027-01-31T08:00:00+01:00"}"#),
        ("play jazz", r#"{"song":"jazz"}"#),
    ] {
        assert_eq!(route(&catalog, sentence), expected);
    }
}

#[test]
fn a_sentence_with_two_readings_is_unresolved() {
    let (catalog, _) = compile(ROUTES);
    assert_eq!(route(&catalog, "play 1999"), r#"it could mean play {"song":"1999"} or play {"track":1999}"#);
    assert!(route(&catalog, "send the key to the shed to Sam").starts_with("it could mean send"));
    assert!(route(&catalog, &format!("send {}", "a to ".repeat(50_000))).contains("too many ways"));
}

#[test]
fn mistakes_in_routes_are_named() {
    for (entry, message) in [
        ("{forms: 'in {n:int}', call: t}", "not `int`"),
        ("{forms: 'in {n}', call: t}", "`{name:kind}`"),
        ("{forms: '{a:text}{b:text}', call: t}", "something between them"),
        ("{forms: ['{a:text} x', '{b:text} y'], call: t}", "the same slots"),
        ("{forms: 'in {now:text}', call: t}", "`now` cannot be a name"),
        ("{forms: 'in {count:integer}', call: t, args: {n: cuont}}", "did you mean `count`?"),
    ] {
        let (_, mistakes) = compile(&format!("version: 1\nroutes: {{r: {entry}}}"));
        assert!(mistakes.contains(message), "{mistakes}");
    }
}

#[test]
fn any_text_comes_back_as_it_was_typed() {
    let (catalog, _) = compile(ROUTES);
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let pieces = (0..rng.usize(1..8))
            .map(|_| rng.choice(["a", " ", "İ", "\"", "\\", ".", "{", "5 m", "\n", "ß"]).unwrap());
        let text: String = pieces.collect();
        let expected = serde_json::json!({"text": text.trim()}).to_string();
        assert!(
            route(&catalog, &format!("note that {text}")) == expected || text.trim().is_empty(),
            "{text:?}"
        );
    }
}
