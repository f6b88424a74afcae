//! Whether the variables, arguments and facts that a rule names exist where it stands.

use stipule_schema::Step;

use super::{AFTER_THE_CALL, Compiler};
use crate::contract::Mistake;
use crate::contract::diagnostic::Mark;
use crate::expr::Reference;

impl Compiler<'_> {
    pub(super) fn reference(&mut self, at: &str, Reference { variable, path }: &Reference) {
        self.reads.variables.insert(variable.clone());
        if !self.visible.contains(variable) {
            let mistake = self.mistake(at, format!("unknown variable `{variable}`")).in_token(variable);
            return self.mistakes.push(match variable.as_str() {
                name if AFTER_THE_CALL.contains(&name) => mistake.help("it is only known after the call"),
                "item" => mistake.help("it is only known beside `each`"),
                name if self.around.facts.contains(name) => {
                    mistake.help(format!("list it under `requires` before this, or read `facts.{name}`"))
                }
                name if self.around.schemas.iter().any(|schema| schema.names().contains(&name)) => {
                    mistake.help(format!("did you mean `args.{name}`?"))
                }
                name => mistake.suggest(name, self.visible.iter().map(String::as_str)),
            });
        }
        let members: &[&str] = match (variable.as_str(), path.first()) {
            ("args", _) => {
                let steps: Vec<Step> = path.iter().cloned().map(Step::Member).collect();
                return self.known_argument(self.mistake(at, "").in_token(""), &steps);
            }
            ("facts", Some(fact)) => {
                self.reads.facts.insert(fact.clone());
                return self.known_fact(self.mistake(at, "").in_token(fact), fact);
            }
            ("facts", None) => return self.reads.facts.extend(self.around.facts.iter().cloned()),
            ("caller", _) => &["id", "scopes", "claims"],
            ("call", _) => &["id", "key"],
            _ => return,
        };
        if let Some(member) = path.first().filter(|member| !members.contains(&member.as_str())) {
            let mistake = self.mistake(at, format!("`{variable}` has no `{member}`")).in_token(member);
            self.mistakes.push(mistake.suggest(member, members.iter().copied()));
        }
    }

    pub(super) fn known_argument(&mut self, place: Mistake, path: &[Step]) {
        if matches!(path.first(), Some(Step::Member(name)) if self.added_arguments.contains(name)) {
            return;
        }
        let dead_ends: Option<Vec<_>> =
            self.around.schemas.iter().map(|schema| schema.dead_end(path)).collect();
        let Some(dead_ends @ [(name, _), ..]) = dead_ends.as_deref() else { return };
        let known = dead_ends
            .iter()
            .flat_map(|(_, known)| known.iter().copied())
            .chain(self.added_arguments.iter().map(String::as_str));
        let place = if matches!(place.mark, Mark::Token(_)) { place.in_token(*name) } else { place };
        self.mistakes
            .push(Mistake { message: format!("unknown argument `{name}`"), ..place }.suggest(name, known));
    }

    pub(super) fn known_fact(&mut self, place: Mistake, fact: &str) {
        if !self.around.facts.contains(fact) {
            let mistake =
                Mistake { message: format!("unknown fact `{fact}`: no tool establishes it"), ..place };
            self.mistakes.push(mistake.suggest(fact, self.around.facts.iter().map(String::as_str)));
        }
    }
}
