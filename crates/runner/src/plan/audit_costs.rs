//! What each test of an audit costs. The length of the model's replies is known only once the audit has begun, so the
//! tests are rehearsed at a few lengths beforehand.

use super::costs::CostEstimator;
use domain::{Result, experiment::Experiment};
use methods::{
    audit::{self, Costs, TestCost},
    suite,
};

const REPLY_TOKENS: [usize; 3] = [48, 256, 1024];

/// The costs at each of [`REPLY_TOKENS`]. A programmed control has none.
#[derive(Clone, Default)]
pub struct AuditCosts(pub Vec<Costs>);

impl AuditCosts {
    pub fn rehearse(estimator: CostEstimator) -> Result<Self> {
        let tests = suite::of(estimator.experiment);
        let at_length = |tokens: usize| {
            let cost_of = |names: &[Option<&str>]| {
                let taken = Vec::from_iter(tests.iter().map(|test| names.contains(&Some(test.about().name))));
                let mut experiment: Experiment = audit::with_tests(estimator.experiment, &taken);
                experiment.generation.max_tokens = Some(tokens);
                estimator.cost_of(&experiment)
            };
            let trace = cost_of(&[])?.per_item;
            let added = |test: &&dyn methods::eval::Test| {
                let base = test.builds_on();
                let without = if base.is_some() { cost_of(&[base])?.per_item } else { trace };
                let with = cost_of(&[base, Some(test.about().name)])?;
                Ok(TestCost { per_item: (with.per_item - without).max(0.0), ..with })
            };
            Ok(Costs { trace, tests: tests.iter().map(added).collect::<Result<_>>()? })
        };
        REPLY_TOKENS.into_iter().map(at_length).collect::<Result<_>>().map(Self)
    }

    /// The costs for replies of this mean length, along the line through the two nearest rehearsals.
    pub fn at(&self, tokens: f64, tests: usize) -> Costs {
        let upper = 1 + usize::from(tokens > REPLY_TOKENS[1] as f64);
        let Some([short, long]) = self.0.get(upper - 1..=upper) else {
            return Costs { trace: 0.0, tests: vec![TestCost::default(); tests] };
        };
        let [from, to] = [upper - 1, upper].map(|index| REPLY_TOKENS[index] as f64);
        let between = |short: f64, long: f64| (short + (long - short) * (tokens - from) / (to - from)).max(0.0);
        let test = |(short, long): (&TestCost, &TestCost)| TestCost {
            per_item: between(short.per_item, long.per_item),
            fixed: between(short.fixed, long.fixed),
        };
        Costs {
            trace: between(short.trace, long.trace),
            tests: short.tests.iter().zip(&long.tests).map(test).collect(),
        }
    }
}
