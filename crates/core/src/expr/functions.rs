//! The one environment that every expression runs in.

use std::sync::{Arc, LazyLock};

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelString, CelTimestamp, DYN_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Context, DeclarationError, Env, ExecutionError, RuntimeOptions, extensions};
use stipule_json::Json;

use super::arithmetic::{self, Operator};
use super::value::{from_json, to_json};
use super::{budget, path, patterns, sets, strings};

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

/// The crate's functions that we have our own of, each with the counts of operands that it takes.
/// The syntax tree calls ours as `@name`, with the target as the first operand.
pub(super) const REPLACED: [(&str, &[usize], Function); 9] = [
    ("matches", &[2], patterns::matches),
    ("distinct", &[1], sets::distinct),
    ("sets.contains", &[2], sets::contains),
    ("sets.equivalent", &[2], sets::equivalent),
    ("sets.intersects", &[2], sets::intersects),
    ("indexOf", &[2, 3], strings::index_of),
    ("lastIndexOf", &[2, 3], strings::last_index_of),
    ("replace", &[3, 4], strings::replace),
    ("join", &[1, 2], strings::join),
];

pub(super) const IN_UTC: &str = "@utc";
pub(super) const WEIGH: &str = "@weigh";
pub(super) const WEIGH_LIGHTLY: &str = "@weigh_lightly";
pub(super) const IN: &str = "@in_counted";
pub(super) const IN_VARIABLE: &str = "@in_variable";

/// Wraps every expression. The crate bounds only an evaluation that ends in its own `Value`, which
/// would round huge numbers, so the result leaves as JSON text.
pub(super) const EXPORT: &str = "@export";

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
    for (name, counts, function) in REPLACED {
        for &count in counts {
            let operands: Vec<_> = std::iter::repeat_with(|| DYN_TYPE).take(count).collect();
            env.add_overload(&format!("@{name}"), &format!("@{name}/{count}"), operands, function)?;
        }
    }
    env.add_overload(IN_UTC, IN_UTC, vec![DYN_TYPE], in_utc)?;
    env.add_overload(WEIGH, WEIGH, vec![DYN_TYPE], budget::weigh)?;
    env.add_overload(WEIGH_LIGHTLY, WEIGH_LIGHTLY, vec![DYN_TYPE], budget::weigh_lightly)?;
    env.add_overload(IN, IN, vec![DYN_TYPE, DYN_TYPE], sets::is_in)?;
    env.add_overload(IN_VARIABLE, IN_VARIABLE, vec![DYN_TYPE, DYN_TYPE], sets::is_in_variable)?;
    env.add_overload(EXPORT, "export", vec![DYN_TYPE], export)?;
    env.add_overload("sum", "sum", vec![DYN_TYPE], arithmetic::sum)?;
    env.add_member_overload("sum", "list_sum", DYN_TYPE, vec![], arithmetic::sum)?;
    env.add_overload("round", "round", vec![DYN_TYPE], arithmetic::round)?;
    env.add_overload("round", "round_places", vec![DYN_TYPE, DYN_TYPE], arithmetic::round)?;
    env.add_overload("json", "json", vec![STRING_TYPE], json)?;
    env.add_overload("path", "path", vec![STRING_TYPE, STRING_TYPE], path::path)
}

/// An error whose text holds no value.
pub(super) fn fault(reason: &str) -> ExecutionError {
    ExecutionError::InternalError(reason.to_owned())
}

pub(super) fn string<'a>(args: &'a Args<'_, '_>, index: usize) -> Result<&'a str, ExecutionError> {
    args.get(index)
        .and_then(|arg| arg.downcast_ref::<CelString>())
        .map(CelString::inner)
        .ok_or_else(|| fault("expected a string"))
}

fn export<'b, 'v>(mut args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let value = args.pop().ok_or_else(|| fault("there is no result"))?;
    if value.downcast_ref::<CelBool>().is_some() {
        return Ok(value);
    }
    budget::spend(budget::weight(&*value))?;
    Ok(CowVal::owned(CelString::from(to_json(&*value).map_err(|reason| fault(&reason))?.to_string())))
}

fn json<'b, 'v>(args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let tree = Json::parse(string(&args, 0)?).map_err(|_| fault("`json` was given text that is not JSON"))?;
    Ok(CowVal::Owned(from_json(&tree)))
}

/// A timestamp keeps the offset that it was written with, and CEL's accessors go by UTC. A duration passes as it is.
fn in_utc<'b, 'v>(mut args: Args<'b, 'v>) -> Outcome<'b, 'v> {
    let value = args.pop().ok_or_else(|| fault("expected a value"))?;
    let utc = value.downcast_ref::<CelTimestamp>().map(|time| time.inner().to_utc().fixed_offset());
    Ok(utc.map_or(value, |utc| CowVal::owned(CelTimestamp::from(utc))))
}
