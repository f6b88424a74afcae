//! CEL, as contracts use it. Nothing outside this module names the `cel` crate.

mod arithmetic;
mod budget;
mod functions;
mod metering;
mod path;
mod patterns;
mod scope;
mod sets;
mod strings;
mod syntax;
mod template;
mod value;

use std::sync::Arc;

use cel::ExecutionError;
use cel::common::ast::IdedExpr;
use stipule_json::{Json, Raw};

pub use self::scope::Scope;
pub use self::syntax::{Macros, Reference, SyntaxError};
pub use self::template::Template;
pub(crate) use self::value::key_text;

/// An expression that could not be evaluated. The text never holds a value, so it can be journalled.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot evaluate `{expression}`: {reason}")]
pub struct EvalError {
    expression: String,
    reason: String,
}

/// A compiled expression.
#[derive(Clone, Debug)]
pub struct Expr(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    source: String,
    tree: IdedExpr,
    references: Vec<Reference>,
    /// Whether it is no more than `variable.name.name`.
    is_path: bool,
}

impl Expr {
    /// Parses `source`, and checks its functions and its literal patterns.
    pub fn compile(source: &str, macros: &Macros) -> Result<Self, SyntaxError> {
        let (tree, references) = syntax::parse(source, macros)?;
        let source = source.trim().to_owned();
        let is_path = matches!(&*references, [only] if source.split('.').eq([&only.variable].into_iter().chain(&only.path)));
        Ok(Self(Arc::new(Compiled { source, tree, references, is_path })))
    }

    /// The text that it was written as.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// The variables that it reads, each with the path that it follows from there.
    pub fn references(&self) -> &[Reference] {
        &self.0.references
    }

    /// Whether it reads a variable.
    pub fn reads(&self, variable: &str) -> bool {
        self.references().iter().any(|reference| reference.variable == variable)
    }

    /// Evaluates a condition.
    pub fn holds(&self, scope: &Scope) -> Result<bool, EvalError> {
        match self.json(scope)?.json() {
            "true" => Ok(true),
            "false" => Ok(false),
            _ => Err(self.error("the result is not true or false")),
        }
    }

    /// Evaluates to JSON.
    pub fn json(&self, scope: &Scope) -> Result<Raw, EvalError> {
        let mut context = functions::root().new_inner_scope();
        context.set_variable_resolver(scope);
        context.set_interrupt(&budget::interrupts_loop);
        let outcome = scope.within_budget(|| cel::Value::resolve(&self.0.tree, &context));
        match outcome.ok_or_else(|| self.error(budget::EXHAUSTED))? {
            Ok(cel::Value::Bool(value)) => Ok(Raw::literal(if value { "true" } else { "false" })),
            Ok(cel::Value::String(json)) => {
                Raw::parse(Arc::unwrap_or_clone(json).into()).map_err(|error| self.error(error.to_string()))
            }
            Ok(_) => Err(self.error("the result has no JSON form")),
            Err(error) => Err(self.error(self.describe(&error))),
        }
    }

    /// Evaluates to text for a message.
    pub fn text(&self, scope: &Scope) -> Result<String, EvalError> {
        self.read(scope, |value| Ok(key_text(value)))
    }

    /// Evaluates to a key, or a list of them.
    pub fn keys(&self, scope: &Scope) -> Result<Keys, EvalError> {
        // Other numbers must take the form that CEL gives them, as they do in arguments.
        let plain = |key: Raw| {
            key.decode::<i64>().map(|int| int.to_string()).or_else(|| Some(key.as_str()?.into_owned()))
        };
        if let Some(key) = self.as_written(scope).and_then(plain) {
            return Ok(Keys::One(key));
        }
        let key =
            |key: Json<'_>| if matches!(key, Json::Null) { Err("a key is null") } else { Ok(key_text(key)) };
        self.read(scope, |value| match value {
            Json::Array(keys) => keys.into_iter().map(key).collect::<Result<_, _>>().map(Keys::Many),
            single => key(single).map(Keys::One),
        })
    }

    /// Evaluates to the items of a list, or the values of a map.
    pub fn items(&self, scope: &Scope) -> Result<Vec<Raw>, EvalError> {
        if let Some(items) = self.as_written(scope).and_then(|list| list.as_array()) {
            return Ok(items);
        }
        let value = self.json(scope)?;
        let values = || Some(value.as_object()?.iter().map(|(_, value)| value.clone()).collect());
        value.as_array().or_else(values).ok_or_else(|| self.error("the result is not a list or a map"))
    }

    /// What a mere path leads to in a variable's text. A result of a thousand rows is then not converted whole.
    fn as_written(&self, scope: &Scope) -> Option<Raw> {
        let Reference { variable, path, .. } = self.references().first().filter(|_| self.0.is_path)?;
        path.iter().try_fold(scope.text(variable)?.clone(), |value, name| value.as_object()?.remove(name))
    }

    fn read<T>(
        &self,
        scope: &Scope,
        convert: impl FnOnce(Json<'_>) -> Result<T, &'static str>,
    ) -> Result<T, EvalError> {
        let value = self.json(scope)?;
        convert(value.tree().map_err(|error| self.error(error.to_string()))?)
            .map_err(|reason| self.error(reason))
    }

    fn error(&self, reason: impl Into<String>) -> EvalError {
        EvalError {
            expression: stipule_schema::clipped(self.source(), 160).into_owned(),
            reason: reason.into(),
        }
    }

    /// The crate's own messages quote the values involved.
    fn describe(&self, error: &ExecutionError) -> String {
        match error {
            ExecutionError::NoSuchKey(key) if self.source().contains(key.as_str()) => {
                format!("`{key}` is absent")
            }
            ExecutionError::NoSuchKey(_) => "a key is absent".to_owned(),
            ExecutionError::UndeclaredReference(name) => format!("`{name}` has no value here"),
            ExecutionError::NoSuchOverload(_)
            | ExecutionError::UnexpectedType { .. }
            | ExecutionError::IterationBudgetExceeded { .. } => error.to_string(),
            ExecutionError::InternalError(reason) => reason.clone(),
            ExecutionError::FunctionError { function, .. } => {
                format!("`{function}` cannot take the value it was given")
            }
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                "division by zero".to_owned()
            }
            ExecutionError::Overflow(..) => "overflow".to_owned(),
            ExecutionError::IndexOutOfBounds(_) => "an index is out of range".to_owned(),
            _ => "a value is absent or has the wrong type".to_owned(),
        }
    }
}

/// What a keys expression came to. Keys compare as text.
#[derive(Clone, Debug, PartialEq)]
pub enum Keys {
    /// A single key.
    One(String),
    /// A list, which may be empty.
    Many(Vec<String>),
}

impl Keys {
    /// The keys, however many.
    pub fn as_slice(&self) -> &[String] {
        match self {
            Self::One(key) => std::slice::from_ref(key),
            Self::Many(keys) => keys,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(source: &str) -> Result<String, String> {
        let mut scope = Scope::default();
        scope.set_json(
            "args",
            Raw::literal(r#"{"n":3,"price":0.1,"big":123456789012345678901234567891,"secret":"hunter2"}"#),
        );
        let mut macros = Macros::default();
        macros.define("twice", "args.n * 2").unwrap();
        macros.define("more", "{'n': twice + 0.5}").unwrap();
        let expr = Expr::compile(source, &macros).map_err(|error| error.message)?;
        expr.json(&scope).map(|json| json.to_string()).map_err(|error| error.reason)
    }

    #[test]
    fn numbers_behave_as_people_expect() {
        for (source, expected) in [
            ("args.n + 1.5", "4.5"),
            ("args.n / 2", "1.5"),
            ("[1, 2][4 / 4]", "2"),
            ("args.price + 0.2 == 0.3", "true"),
            ("args.price * args.n", "0.3"),
            ("sum([args.price, 0.2, 1])", "1.3"),
            ("[1, 2].map(x, x * 1.5).sum()", "4.5"),
            ("[round(2.5), round(1.005, 2)]", "[3,1.01]"),
            ("[1, 2, 3].exists_one(x, x + 0.5 > 3)", "true"),
            ("args.big", "123456789012345678901234567891"),
            ("args.big > 100", "true"),
        ] {
            assert_eq!(run(source).as_deref(), Ok(expected), "{source}");
        }
    }

    #[test]
    fn extensions_and_our_own_functions_are_on() {
        for (source, expected) in [
            ("cel.bind(x, 'A b', x.lowerAscii().split(' '))", r#"["a","b"]"#),
            ("args.?absent.orValue(1)", "1"),
            ("[more.n, [1].map(twice, twice)]", "[6.5,[1]]"),
            ("json('{\"a\": [1]}').a", "[1]"),
            ("path('/srv/work', 'a/../../b//./c')", r#""/srv/b/c""#),
            ("path('/srv', '/../etc/')", r#""/etc""#),
            ("'abc'.matches('^a') && type(1) == int", "true"),
            ("timestamp('2027-01-01T10:00:00+02:00') - duration('90m')", r#""2027-01-01T08:30:00+02:00""#),
        ] {
            assert_eq!(run(source).as_deref(), Ok(expected), "{source}");
        }
    }

    #[test]
    fn our_replacements_answer_as_the_crates_functions_do() {
        for source in [
            "[1, 1.0, 1u, 2, 0.0, -0.0, 'a', 'a', null, null, true, [1], [1.0], {'k': 1}, {'k': 1.0}].distinct().size()",
            "[3, 1, 3, 2].distinct()[1]",
            "[timestamp('2027-01-01T09:00:00+09:00'), timestamp('2027-01-01T00:00:00Z')].distinct().size()",
            "[9007199254740993, 9007199254740992].distinct().size()",
            "sets.contains([1, 2], [2.0, 2u]) && !sets.contains([1], [1, 2]) && sets.contains([], []) ? 1 : 0",
            "sets.equivalent([1, 2, 2], [2, 1]) && !sets.equivalent([1, 2], [1]) ? 1 : 0",
            "sets.intersects([[1]], [[2], [1]]) && !sets.intersects([1], []) ? 1 : 0",
            "'héllo héllo'.indexOf('llo') * 100 + 'héllo héllo'.indexOf('llo', 3)",
            "'héllo héllo'.lastIndexOf('hé') * 100 + 'héllo héllo'.lastIndexOf('hé', 5)",
            "'éé'.indexOf('', 9) * 100 + 'éé'.lastIndexOf('', 1) * 10 + 'éé'.lastIndexOf('a', 0)",
            "'aaa'.replace('a', 'bb', 2).size() * 100 + 'aaa'.replace('', '-', -1).size()",
            "['a', 'b'].join().size() * 10 + ['a', 'b'].join(', ').size()",
            "[[2], [1], []].sortBy(x, size(x)).map(x, x[?0].orValue(7)).filter(x, x in [7, 1])[0]",
            "[1, 2].transformMap(i, x, math.greatest(x, 1) + size({'k': x}))[1]",
        ] {
            let theirs = functions::ENV.compile(source).unwrap().execute(functions::root()).unwrap();
            assert_eq!(cel::Value::Int(run(source).unwrap().parse().unwrap()), theirs, "{source}");
        }
    }

    #[test]
    fn faults_are_errors_that_quote_no_value() {
        for (source, expected) in [
            ("9223372036854775807 + args.n", "overflow"),
            ("1e308 * 10", "overflow"),
            ("1.0 / 0", "division by zero"),
            ("args.absent", "`absent` is absent"),
            ("args[args.secret]", "a key is absent"),
            ("timestamp(args.secret)", "`timestamp` cannot take the value it was given"),
            (
                "lists.range(2000).all(a, lists.range(2000).all(b, true))",
                "iteration budget of 1000000 exceeded",
            ),
            ("'a'.matches(args.secret + '(')", "`matches` was given a pattern that is not valid"),
            ("args.secret.indexOf('a', 7)", "an index is out of range"),
            ("args.secret.startWith('a')", "unknown function `startWith`"),
        ] {
            assert_eq!(run(source), Err(expected.to_owned()), "{source}");
        }
    }
}
