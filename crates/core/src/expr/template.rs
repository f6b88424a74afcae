use super::{Expr, Macros, Scope, SyntaxError};

/// How much of one value a message quotes.
const MAX_QUOTED: usize = 500;

/// A message with `{expressions}` in it. `{{` and `}}` stand for the braces themselves.
#[derive(Clone, Debug)]
pub struct Template {
    /// Each expression, after the text that leads up to it.
    parts: Vec<(String, Expr)>,
    tail: String,
}

impl Template {
    /// Parses a message.
    pub fn compile(source: &str, macros: &Macros) -> Result<Self, SyntaxError> {
        let (mut parts, mut text, mut rest) = (Vec::new(), String::new(), source.trim());
        while let Some((before, after)) = rest.split_once('{') {
            text.push_str(&before.replace("}}", "}"));
            if let Some(after) = after.strip_prefix('{') {
                text.push('{');
                rest = after;
                continue;
            }
            // The expression may hold braces of its own, so it ends at the first one where it parses.
            let mut attempts = after.match_indices('}').filter_map(|(end, _)| {
                Some(
                    Expr::compile(after.get(..end)?, macros)
                        .map(|expr| (expr, after.get(end + 1..).unwrap_or_default())),
                )
            });
            let first = attempts.next().unwrap_or_else(|| {
                Err(SyntaxError::new("this `{` is never closed; write `{{` for a brace", "{"))
            });
            let (expr, after) = first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))?;
            parts.push((std::mem::take(&mut text), expr));
            rest = after;
        }
        Ok(Self { parts, tail: text + &rest.replace("}}", "}") })
    }

    /// The expressions in it.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        self.parts.iter().map(|(_, expr)| expr)
    }

    /// The message. The rule has already decided, so an expression that fails only leaves a `?`.
    pub fn render(&self, scope: &Scope) -> String {
        let mut message = String::new();
        for (text, expr) in &self.parts {
            message.extend([
                text.as_str(),
                &stipule_schema::clipped(expr.text(scope).as_deref().unwrap_or("?"), MAX_QUOTED),
            ]);
        }
        message + &self.tail
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expressions_may_hold_braces_and_values_stay_text() {
        let mut scope = Scope::default();
        scope.set_text("text", "{1 + 1}".to_owned());
        let template =
            Template::compile("{{a}} { {'k': 2.50}['k'] } {text} {absent}.", &Macros::default()).unwrap();
        assert_eq!(template.render(&scope), "{a} 2.5 {1 + 1} ?.");
    }
}
