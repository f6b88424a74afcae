//! What the runs that are still to do may cost.

use serde::Serialize;
use stipule::Raw;

use crate::file::Arm;
use crate::trace::Usage;
use crate::{Archive, Checked, Cost, Experiment};

/// What a run is taken to be like until the arm has finished one.
const TURNS: u64 = 6;
const OUTPUT_A_TURN: u64 = 300;
const RESULT_A_TURN: u64 = 300;
const BYTES_A_TOKEN: u64 = 4;

/// One arm's part of the estimate.
#[derive(Serialize)]
pub struct Estimate {
    /// The arm.
    pub arm: String,
    /// Its runs that are not finished.
    pub runs: usize,
    /// What they may cost.
    pub cost: Cost,
    /// Whether that is from its own finished runs, rather than a guess.
    pub is_measured: bool,
    /// How many of them the budget may cover, after the arms before it.
    pub affordable: usize,
}

impl Experiment {
    /// Estimates the `arms`, in the experiment's order.
    pub fn estimate(&self, checked: &Checked, archive: &Archive, arms: &[&str]) -> Vec<Estimate> {
        let mut spent = archive.spent();
        let chosen = self.file.arms.iter().filter(|(name, _)| arms.contains(&name.as_str()));
        let estimates = chosen.map(|(name, arm)| {
            let (finished, wanted): (Vec<_>, Vec<_>) =
                self.jobs(name, arm, archive).partition(|job| self.is_finished(archive, job));
            let total: Cost = finished
                .iter()
                .filter_map(|job| archive.traces.get(&job.slot))
                .map(|trace| trace.spent)
                .sum();
            let each = match total.tokens.checked_div(finished.len() as u64) {
                Some(tokens) => Cost { tokens, money: total.money / finished.len() as f64 },
                None => self.guess(checked, arm),
            };
            let affordable = wanted.iter().take_while(|_| {
                spent = spent + each;
                self.file.budget.covers(spent)
            });
            let (affordable, cost) = (affordable.count(), wanted.iter().map(|_| each).sum());
            Estimate {
                arm: name.clone(),
                runs: wanted.len(),
                cost,
                is_measured: !finished.is_empty(),
                affordable,
            }
        });
        estimates.collect()
    }

    fn guess(&self, checked: &Checked, arm: &Arm) -> Cost {
        let own = || Raw::of(&checked.servers.iter().map(|server| &server.tools).collect::<Vec<_>>());
        let tools = self
            .words
            .values()
            .map(|words| words.definitions.as_ref().map_or_else(own, Raw::of).json().len());
        let question = self.file.questions.values().map(|question| question.ask.len()).max().unwrap_or(0);
        let prompt = (tools.sum::<usize>() / self.words.len().max(1)
            + question
            + self.file.system.as_ref().map_or(0, String::len)) as u64;
        let (turns, output) = (TURNS.min(self.file.turns.into()), OUTPUT_A_TURN.min(arm.max_tokens.into()));
        let input = (0..turns).map(|turn| prompt / BYTES_A_TOKEN + turn * (output + RESULT_A_TURN)).sum();
        arm.price.unwrap_or_default().of(Usage { input, output: turns * output, ..Usage::default() })
    }
}
