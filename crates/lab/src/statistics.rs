//! What a few successes out of a few runs can and cannot show.

use statrs::distribution::{ContinuousCDF, Discrete, Hypergeometric, Normal};

/// The chance of calling any difference in a report real when none is.
pub const ALPHA: f64 = 0.05;
/// The chance of seeing a real difference, for which [`runs_needed`] plans.
const POWER: f64 = 0.8;

/// Successes out of runs.
#[derive(Clone, Copy, Debug)]
pub struct Tally {
    pub successes: u64,
    pub runs: u64,
}

fn quantile(probability: f64) -> f64 {
    Normal::standard().inverse_cdf(probability)
}

impl Tally {
    pub fn rate(self) -> Option<f64> {
        (self.runs > 0).then(|| self.successes as f64 / self.runs as f64)
    }

    /// Wilson's 95% interval.
    pub fn interval(self) -> Option<[f64; 2]> {
        let (rate, runs, z) = (self.rate()?, self.runs as f64, quantile(1.0 - ALPHA / 2.0));
        let (centre, spread) = (
            rate + z * z / (2.0 * runs),
            z * (rate * (1.0 - rate) / runs + z * z / (4.0 * runs * runs)).sqrt(),
        );
        Some([centre - spread, centre + spread].map(|end| (end / (1.0 + z * z / runs)).clamp(0.0, 1.0)))
    }

    /// Fisher's exact test, two-sided: the chance of all the tables that are no likelier than this one.
    pub fn fisher(self, other: Self) -> Option<f64> {
        self.rate().and(other.rate())?;
        let tables =
            Hypergeometric::new(self.runs + other.runs, self.successes + other.successes, self.runs).ok()?;
        // In logarithms, since the counts of tables overflow from about a thousand runs.
        let observed = tables.ln_pmf(self.successes) + 1e-7;
        let possible = (self.successes + other.successes).saturating_sub(other.runs)
            ..=self.runs.min(self.successes + other.successes);
        Some(
            possible
                .map(|successes| tables.ln_pmf(successes))
                .filter(|chance| *chance <= observed)
                .map(f64::exp)
                .sum::<f64>()
                .min(1.0),
        )
    }
}

/// Holm's adjustment of each p-value for the number of comparisons.
pub fn holm(values: &[f64]) -> Vec<f64> {
    let mut order: Vec<(usize, f64)> = values.iter().copied().enumerate().collect();
    order.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut highest = 0.0_f64;
    for (rank, (_, value)) in order.iter_mut().enumerate() {
        highest = highest.max(*value * (values.len() - rank) as f64).min(1.0);
        *value = highest;
    }
    order.sort_by_key(|(position, _)| *position);
    order.into_iter().map(|(_, value)| value).collect()
}

/// Runs for each of two conditions that would tell them apart among so many `comparisons`, if their
/// true rates were these. It is Fleiss's formula with the correction for continuity, which follows Fisher's test closely.
pub fn runs_needed(a: f64, b: f64, comparisons: usize) -> Option<u64> {
    let (gap, mean) = ((a - b).abs(), a.midpoint(b));
    let under_null =
        quantile(1.0 - ALPHA / comparisons.max(1) as f64 / 2.0) * (2.0 * mean * (1.0 - mean)).sqrt();
    let under_rates = quantile(POWER) * (a * (1.0 - a) + b * (1.0 - b)).sqrt();
    let plain = ((under_null + under_rates) / gap).powi(2);
    (gap > 1e-12).then(|| (plain / 4.0 * (1.0 + (1.0 + 4.0 / (plain * gap)).sqrt()).powi(2)).ceil() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tally(successes: u64, runs: u64) -> Tally {
        Tally { successes, runs }
    }

    #[test]
    fn four_of_five_against_none_is_just_significant_alone_and_not_among_eight() {
        let p = tally(4, 5).fisher(tally(0, 5)).unwrap();
        assert!((p - 10.0 / 210.0).abs() < 1e-12);
        assert!(holm(&[p, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0])[0] > ALPHA);
        assert_eq!(holm(&[0.04, 0.01, 0.03]), [0.06, 0.03, 0.06]);
        assert_eq!((runs_needed(0.5, 0.5, 1), tally(0, 0).fisher(tally(1, 1))), (None, None));
    }

    #[test]
    fn the_test_is_symmetric_and_the_interval_holds_its_rate() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let [a, b] = [(); 2].map(|()| rng.u64(1..3000)).map(|runs| tally(rng.u64(..=runs), runs));
            let ([low, high], rate, p) = (a.interval().unwrap(), a.rate().unwrap(), a.fisher(b).unwrap());
            assert!(low <= rate + 1e-12 && rate <= high + 1e-12, "{a:?}");
            assert!((0.0..=1.0).contains(&p) && (p - b.fisher(a).unwrap()).abs() < 1e-9, "{a:?} {b:?}");
        }
    }
}
