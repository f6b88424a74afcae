//! One walk over a parsed expression, which notes what it reads and swaps in our arithmetic.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::functions::{self, ENV, IN_UTC, OPERATORS, REPLACED};
use super::metering::meter;
use super::patterns::{self, BACKSPACE, BACKSPACE_MISTAKE};

/// Macros that each use the one before twice would otherwise grow without bound.
const MAX_NODES: usize = 20_000;
/// The parser is slow, so text that is far too long never reaches it.
const MAX_SOURCE: usize = 256 << 10;

/// With no time zone as their argument, these read a timestamp in UTC.
const ACCESSORS: [&str; 10] = [
    "getFullYear",
    "getMonth",
    "getDayOfYear",
    "getDayOfMonth",
    "getDate",
    "getDayOfWeek",
    "getHours",
    "getMinutes",
    "getSeconds",
    "getMilliseconds",
];

/// Offered when a function is misspelt.
const COMMON_FUNCTIONS: [&str; 31] = [
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "lowerAscii",
    "upperAscii",
    "trim",
    "split",
    "join",
    "replace",
    "substring",
    "indexOf",
    "timestamp",
    "duration",
    "string",
    "int",
    "double",
    "sum",
    "round",
    "json",
    "path",
    "all",
    "exists",
    "map",
    "filter",
    "has",
    "orValue",
    "distinct",
    "flatten",
    "sort",
];

/// Text that is not a usable expression.
#[derive(Debug)]
pub struct SyntaxError {
    /// What is wrong.
    pub message: String,
    /// The part of the source to underline.
    pub token: String,
    /// What was probably meant.
    pub did_you_mean: Option<&'static str>,
}

impl SyntaxError {
    pub(super) fn new(message: impl Into<String>, token: impl Into<String>) -> Self {
        Self { message: message.into(), token: token.into(), did_you_mean: None }
    }
}

/// A variable that an expression reads, and the members that it then selects by name.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The variable.
    pub variable: String,
    /// For `args.to.name`, `to` and `name`.
    pub path: Vec<String>,
}

/// Names that stand for expressions.
#[derive(Default)]
pub struct Macros(foldhash::HashMap<String, IdedExpr>);

impl Macros {
    /// Adds one, which may use those before it.
    pub fn define(&mut self, name: &str, source: &str) -> Result<(), SyntaxError> {
        let (tree, _) = expand(source, self)?;
        self.0.insert(name.to_owned(), tree);
        Ok(())
    }
}

pub(super) fn parse(source: &str, macros: &Macros) -> Result<(IdedExpr, Vec<Reference>), SyntaxError> {
    let (mut tree, references) = expand(source, macros)?;
    meter(&mut tree, references.iter().any(|reference| reference.variable == "item"));
    wrap(&mut tree, functions::EXPORT);
    Ok((tree, references))
}

/// Makes `node` the one argument of a call.
pub(super) fn wrap(node: &mut IdedExpr, function: &str) {
    let inner = IdedExpr { id: node.id, expr: std::mem::take(&mut node.expr) };
    node.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args: vec![inner] });
}

fn expand(source: &str, macros: &Macros) -> Result<(IdedExpr, Vec<Reference>), SyntaxError> {
    if source.len() > MAX_SOURCE {
        return Err(SyntaxError::new(format!("the expression is longer than {} KiB", MAX_SOURCE >> 10), ""));
    }
    let mut tree = ENV.parser().parse(source).map_err(|errors| {
        let Some(error) = errors.errors.first() else { return SyntaxError::new("not an expression", "") };
        let [line, column] =
            [error.pos.0, error.pos.1].map(|from_one| usize::try_from(from_one - 1).unwrap_or(0));
        let rest: String = source.lines().nth(line).unwrap_or_default().chars().skip(column).collect();
        // The parser goes on to list every token that it would have taken.
        let found =
            error.msg.trim_start_matches("Syntax error: ").split(" expecting {").next().unwrap_or_default();
        let found = found
            .replace("mismatched input '<EOF>'", "it ends too soon")
            .replace("mismatched input", "unexpected");
        let hint = if found.starts_with("missing ')'") {
            "; inside YAML's { } or [ ], quote one that holds a comma"
        } else {
            ""
        };
        SyntaxError::new(format!("not a valid expression: {found}{hint}"), rest.trim())
    })?;
    let mut walk =
        Walk { macros: Some(macros), bound: Vec::new(), references: Vec::new(), nodes: 0, backspaces: 0 };
    walk.visit(&mut tree)?;
    Ok((tree, walk.references))
}

struct Walk<'a> {
    /// None inside a macro, which was expanded when it was defined.
    macros: Option<&'a Macros>,
    bound: Vec<String>,
    references: Vec<Reference>,
    nodes: usize,
    /// How many strings so far have held a backspace.
    backspaces: usize,
}

impl Walk<'_> {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<(), SyntaxError> {
        self.nodes += 1;
        if self.nodes > MAX_NODES {
            return Err(SyntaxError::new(format!("the expression has more than {MAX_NODES} parts"), ""));
        }
        let reference = selection(&node.expr);
        let name =
            reference.as_ref().map(|reference| &reference.variable).filter(|name| !self.bound.contains(name));
        if let Some(body) = name.and_then(|name| self.macros?.0.get(name)) {
            if matches!(node.expr, Expr::Ident(_)) {
                node.clone_from(body);
                let macros = self.macros.take();
                return self.visit(node).map(|()| self.macros = macros);
            }
        } else if let Some(reference) = reference {
            let is_type = reference.path.is_empty() && ENV.types().find_type(&reference.variable).is_some();
            if !is_type && !self.bound.contains(&reference.variable) && !self.references.contains(&reference)
            {
                self.references.push(reference);
            }
            return Ok(());
        }
        match &mut node.expr {
            Expr::Call(call) => self.call(call),
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|element| self.visit(element)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&mut entry.key).and_then(|()| self.visit(&mut entry.value))
                }
                EntryExpr::StructField(field) => self.visit(&mut field.value),
            }),
            Expr::Comprehension(comprehension) => {
                self.visit(&mut comprehension.iter_range)?;
                self.visit(&mut comprehension.accu_init)?;
                let outer = self.bound.len();
                self.bound.extend(
                    [&comprehension.iter_var, &comprehension.accu_var]
                        .into_iter()
                        .chain(&comprehension.iter_var2)
                        .cloned(),
                );
                for part in
                    [&mut comprehension.loop_cond, &mut comprehension.loop_step, &mut comprehension.result]
                {
                    self.visit(part)?;
                }
                self.bound.truncate(outer);
                Ok(())
            }
            Expr::Struct(message) => {
                Err(SyntaxError::new("messages are not supported; write a map", &message.type_name))
            }
            Expr::Literal(LiteralValue::String(text)) => {
                self.backspaces += usize::from(text.inner().contains(BACKSPACE));
                Ok(())
            }
            Expr::Ident(_) | Expr::Literal(_) | Expr::Unspecified => Ok(()),
        }
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<(), SyntaxError> {
        let name = &call.func_name;
        let in_namespace = matches!(
            call.target.as_ref().map(|target| &target.expr),
            Some(Expr::Ident(namespace)) if ENV.function(&format!("{namespace}.{name}")).is_some()
        );
        if name.chars().all(char::is_alphanumeric) && !in_namespace && ENV.function(name).is_none() {
            let did_you_mean = stipule_schema::did_you_mean(name, COMMON_FUNCTIONS);
            return Err(SyntaxError {
                did_you_mean,
                ..SyntaxError::new(format!("unknown function `{name}`"), name)
            });
        }
        // A macro grows its result in place, which only the built-in `+` can do.
        let accumulates = matches!(call.args.first().map(|arg| &arg.expr), Some(Expr::Ident(name)) if name.starts_with('@'));
        if let Some((_, ours, _)) = OPERATORS.iter().find(|(theirs, ..)| theirs == name && !accumulates) {
            call.func_name = (*ours).to_owned();
        } else if let Some(ours) = replacement(call, in_namespace) {
            call.func_name = ours;
            call.args.splice(..0, call.target.take().filter(|_| !in_namespace).map(|target| *target));
        } else if let Some(target) = &mut call.target
            && call.args.is_empty()
            && ACCESSORS.contains(&call.func_name.as_str())
        {
            wrap(target, IN_UTC);
        }
        if let ("@matches", [text, pattern]) = (call.func_name.as_str(), &mut *call.args) {
            self.visit(text)?;
            return self.pattern(pattern);
        }
        let target = call.target.as_deref_mut().filter(|_| !in_namespace);
        target.into_iter().chain(&mut call.args).try_for_each(|operand| self.visit(operand))
    }

    /// A pattern may come from a macro, or be put together from several strings.
    fn pattern(&mut self, node: &mut IdedExpr) -> Result<(), SyntaxError> {
        let before = self.backspaces;
        self.visit(node)?;
        if self.backspaces > before {
            return Err(SyntaxError::new(BACKSPACE_MISTAKE, r"\b"));
        }
        let Some(pattern) = literal(&node.expr) else { return Ok(()) };
        patterns::precompile(pattern)
            .map_err(|reason| SyntaxError::new(format!("not a valid pattern: {reason}"), pattern))
    }
}

/// The name of our own function for a call, if we have one that takes its operands.
fn replacement(call: &CallExpr, in_namespace: bool) -> Option<String> {
    let (name, count) = match call.target.as_ref().map(|target| &target.expr) {
        Some(Expr::Ident(namespace)) if in_namespace => {
            (format!("{namespace}.{}", call.func_name), call.args.len())
        }
        target => (call.func_name.clone(), call.args.len() + usize::from(target.is_some())),
    };
    REPLACED
        .iter()
        .any(|(theirs, counts, _)| *theirs == name && counts.contains(&count))
        .then(|| format!("@{name}"))
}

/// `a`, `a.b`, `has(a.b)`, `a.?b` or `a["b"]`, to any depth.
pub(super) fn selection(expr: &Expr) -> Option<Reference> {
    let (operand, name) = match expr {
        Expr::Ident(variable) => return Some(Reference { variable: variable.clone(), path: Vec::new() }),
        Expr::Select(select) => (&*select.operand, select.field.as_str()),
        Expr::Call(call)
            if [operators::INDEX, operators::OPT_INDEX, operators::OPT_SELECT]
                .contains(&call.func_name.as_str()) =>
        {
            (call.args.first()?, literal(&call.args.get(1)?.expr)?)
        }
        _ => return None,
    };
    let mut reference = selection(&operand.expr)?;
    reference.path.push(name.to_owned());
    Some(reference)
}

fn literal(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = expr { Some(text.inner()) } else { None }
}
