//! Rewrites the loops of an expression, so that their work is counted against its [budget](super::budget).

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, operators};

use super::functions::{ENV, IN, IN_VARIABLE, WEIGH, WEIGH_LIGHTLY};
use super::syntax::{selection, wrap};

/// Calls that do the same work whatever the size of their operands.
const CONSTANT: [&str; 7] = [
    operators::CONDITIONAL,
    operators::LOGICAL_AND,
    operators::LOGICAL_OR,
    operators::LOGICAL_NOT,
    operators::NOT_STRICTLY_FALSE,
    operators::OPT_SELECT,
    operators::NEGATE,
];

/// `is_repeated` is whether the whole expression is evaluated for each item of a list.
pub(super) fn meter(tree: &mut IdedExpr, is_repeated: bool) {
    Metering { bound: Vec::new() }.visit(tree, is_repeated);
}

struct Metering {
    bound: Vec<String>,
}

impl Metering {
    fn visit(&mut self, node: &mut IdedExpr, in_loop: bool) {
        match &mut node.expr {
            Expr::Call(call) => {
                self.call(call, in_loop);
                // An optional holds a copy of what was selected.
                if in_loop && [operators::OPT_SELECT, operators::OPT_INDEX].contains(&&*call.func_name) {
                    wrap(node, WEIGH);
                }
            }
            Expr::Select(select) => self.visit(&mut select.operand, in_loop),
            Expr::List(list) => list.elements.iter_mut().for_each(|item| self.operand(item, in_loop, WEIGH)),
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.operand(&mut entry.key, in_loop, WEIGH);
                        self.operand(&mut entry.value, in_loop, WEIGH);
                    }
                }
            }
            Expr::Comprehension(fold) => {
                self.operand(&mut fold.iter_range, in_loop, WEIGH);
                self.operand(&mut fold.accu_init, in_loop, WEIGH);
                let outer = self.bound.len();
                self.bound
                    .extend([&fold.iter_var, &fold.accu_var].into_iter().chain(&fold.iter_var2).cloned());
                self.visit(&mut fold.loop_step, true);
                self.operand(&mut fold.result, in_loop, WEIGH);
                self.bound.truncate(outer);
            }
            Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }

    fn call(&mut self, call: &mut CallExpr, in_loop: bool) {
        let name = call.func_name.as_str();
        let is_comparison = [operators::EQUALS, operators::NOT_EQUALS].contains(&name);
        // A comparison ends with its smaller side.
        if CONSTANT.contains(&name) || (is_comparison && call.args.iter().any(is_written_out)) {
            return call.args.iter_mut().for_each(|operand| self.visit(operand, in_loop));
        }
        match (name, &mut *call.args) {
            (operators::INDEX | operators::OPT_INDEX, [collection, key]) => {
                self.visit(collection, in_loop);
                self.operand(key, in_loop, WEIGH);
            }
            (operators::IN, [item, collection]) if in_loop => {
                let is_variable =
                    selection(&collection.expr).is_some_and(|path| !self.bound.contains(&path.variable));
                self.operand(item, in_loop, WEIGH);
                self.operand(collection, in_loop, WEIGH_LIGHTLY);
                call.func_name = if is_variable { IN_VARIABLE } else { IN }.to_owned();
            }
            (name, args) => {
                let scale = if name == "size" { WEIGH_LIGHTLY } else { WEIGH };
                let is_namespace = |target: &IdedExpr| matches!(&target.expr, Expr::Ident(prefix) if ENV.function(&format!("{prefix}.{name}")).is_some());
                let target = call.target.as_deref_mut().filter(|target| !is_namespace(target));
                target.into_iter().chain(args).for_each(|operand| self.operand(operand, in_loop, scale));
            }
        }
    }

    fn operand(&mut self, node: &mut IdedExpr, in_loop: bool, scale: &str) {
        self.visit(node, in_loop);
        // The crate grows a macro's result in place only if it finds the accumulator as the macro wrote it.
        let is_accumulator = matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'));
        if in_loop && !is_accumulator && !is_written_out(node) {
            wrap(node, scale);
        }
    }
}

/// Whether the source gives its size. The parts of a list or a map are weighed one by one.
fn is_written_out(node: &IdedExpr) -> bool {
    matches!(node.expr, Expr::Literal(_) | Expr::List(_) | Expr::Map(_))
}
