//! The one environment that every expression runs in.

use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelString, DYN_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Context, DeclarationError, Env, ExecutionError, RuntimeOptions, extensions};
use foldhash::HashMap;
use parking_lot::RwLock;
use regex::Regex;
use stipule_json::Json;

use super::arithmetic::{self, Operator};
use super::value::{from_json, to_json};

/// Steps of `all`, `map` and the like that one evaluation may take.
const MAX_ITERATIONS: u64 = 1_000_000;

pub(super) type Args<'b, 'v> = Vec<CowVal<'b, 'v>>;
pub(super) type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// CEL's operators, and the functions that the syntax tree calls in their place.
pub(super) const OPERATORS: [(&str, &str, Function); 4] = [
    ("_+_", "@add", |args| Operator::Add.apply(&args)),
    ("_-_", "@subtract", |args| Operator::Subtract.apply(&args)),
    ("_*_", "@multiply", |args| Operator::Multiply.apply(&args)),
    ("_/_", "@divide", |args| Operator::Divide.apply(&args)),
];

/// `matches` with a literal pattern, which is compiled once.
pub(super) const MATCHES_LITERAL: &str = "@matches";

/// Wraps every expression. The crate bounds only an evaluation that ends in its own `Value`, which
/// would round huge numbers, so the result leaves as JSON text.
pub(super) const EXPORT: &str = "@export";

static PATTERNS: LazyLock<RwLock<HashMap<String, Regex>>> = LazyLock::new(RwLock::default);

pub(super) static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    let declared = declare(&mut env);
    debug_assert!(declared.is_ok(), "{declared:?}");
    Arc::new(env)
});

pub(super) fn root() -> &'static Context<'static, 'static> {
    static ROOT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| Context::with_env(Arc::clone(&ENV)));
    &ROOT
}

fn declare(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_extension(extensions::strings)?;
    env.add_extension(extensions::lists)?;
    env.add_extension(extensions::bindings)?;
    env.add_extension(extensions::math)?;
    env.add_extension(extensions::sets)?;
    env.add_extension(extensions::two_var_comprehensions)?;
    for (_, name, function) in OPERATORS {
        env.add_overload(name, name, vec![DYN_TYPE, DYN_TYPE], function)?;
    }
    env.add_overload(MATCHES_LITERAL, "matches_literal", vec![STRING_TYPE, STRING_TYPE], matches_literal)?;
    env.add_overload(EXPORT, "export", vec![DYN_TYPE], export)?;
    env.add_overload("sum", "sum", vec![DYN_TYPE], arithmetic::sum)?;
    env.add_member_overload("sum", "list_sum", DYN_TYPE, vec![], arithmetic::sum)?;
    env.add_overload("round", "round", vec![DYN_TYPE], arithmetic::round)?;
    env.add_overload("round", "round_places", vec![DYN_TYPE, DYN_TYPE], arithmetic::round)?;
    env.add_overload("json", "json", vec![STRING_TYPE], json)?;
    env.add_overload("path", "path", vec![STRING_TYPE, STRING_TYPE], path)
}

/// An error whose text holds no value.
pub(super) fn fault(reason: &str) -> ExecutionError {
    ExecutionError::InternalError(reason.to_owned())
}

fn string<'a>(args: &'a Args<'_, '_>, index: usize) -> Result<&'a str, ExecutionError> {
    args.get(index)
        .and_then(|arg| arg.downcast_ref::<CelString>())
        .map(CelString::inner)
        .ok_or_else(|| fault("expected a string"))
}

pub(super) fn precompile(pattern: &str) -> Result<(), regex::Error> {
    if !PATTERNS.read().contains_key(pattern) {
        PATTERNS.write().insert(pattern.to_owned(), Regex::new(pattern)?);
    }
    Ok(())
}

fn matches_literal<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let patterns = PATTERNS.read();
    let pattern = patterns.get(string(&args, 1)?).ok_or_else(|| fault("the pattern was not compiled"))?;
    Ok(CowVal::owned(CelBool::from(pattern.is_match(string(&args, 0)?))))
}

fn export<'b, 'v>(mut args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let value = args.pop().ok_or_else(|| fault("there is no result"))?;
    if value.downcast_ref::<CelBool>().is_some() {
        return Ok(value);
    }
    Ok(CowVal::owned(CelString::from(to_json(&*value).map_err(|reason| fault(&reason))?.to_string())))
}

fn json<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let tree = Json::parse(string(&args, 0)?).map_err(|_| fault("`json` was given text that is not JSON"))?;
    Ok(CowVal::Owned(from_json(&tree)))
}

/// `path` resolved against `base`, by its text alone: links are not followed.
fn path<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let (base, path) = (string(&args, 0)?, string(&args, 1)?);
    let joined =
        if path.starts_with('/') || base.is_empty() { path.to_owned() } else { format!("{base}/{path}") };
    let absolute = joined.starts_with('/');
    let mut parts = Vec::new();
    for part in joined.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || (parts.pop_if(|last| *last != "..").is_none() && !absolute) {
            parts.push(part);
        }
    }
    let resolved = if absolute { format!("/{}", parts.join("/")) } else { parts.join("/") };
    Ok(CowVal::owned(CelString::from(if resolved.is_empty() { ".".to_owned() } else { resolved })))
}
