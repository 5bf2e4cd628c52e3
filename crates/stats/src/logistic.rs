//! Logistic regression with an L2 penalty, as scikit-learn's `LogisticRegression(C=1)` defines it.

/// A safety limit. Newton's method converges in far fewer steps.
const MAX_STEPS: usize = 50;

#[derive(Clone, Debug)]
pub struct Logistic {
    /// The weights, then the intercept, which is not penalised.
    parameters: Vec<f64>,
}

impl Logistic {
    /// Minimises half the squared norm of the weights plus the summed log-loss, by Newton's method with a line search.
    /// All rows must have the same length.
    pub fn fit(rows: &[(&[f64], bool)]) -> Self {
        let width = rows.first().map_or(0, |(row, _)| row.len());
        let mut model = Self { parameters: vec![0.0; width + 1] };
        for _ in 0..MAX_STEPS {
            let probabilities: Vec<f64> = rows.iter().map(|(row, _)| 1.0 / (1.0 + (-model.logit(row)).exp())).collect();
            let errors = rows.iter().zip(&probabilities).map(|((_, label), p)| p - f64::from(u8::from(*label)));
            let gradient = model.penalty_plus(rows, errors);
            if dot(&gradient, &gradient) < 1e-10 {
                break;
            }
            let hessian_times = |vector: &Self| {
                let factors = rows.iter().zip(&probabilities).map(|((row, _), p)| p * (1.0 - p) * vector.logit(row));
                vector.penalty_plus(rows, factors)
            };
            let (step, before) = (solve(hessian_times, gradient), model.objective(rows));
            let shortened = (0..30).map(|halvings| {
                let mut next = model.clone();
                add(&mut next.parameters, -0.5_f64.powi(halvings), &step);
                next
            });
            match shortened.into_iter().find(|next| next.objective(rows) < before) {
                Some(next) => model = next,
                None => break,
            }
        }
        model
    }

    pub fn weights(&self) -> &[f64] {
        &self.parameters[..self.parameters.len() - 1]
    }

    pub fn logit(&self, row: &[f64]) -> f64 {
        dot(self.weights(), row) + self.parameters[row.len()]
    }

    pub fn log_loss(&self, row: &[f64], label: bool) -> f64 {
        let against = if label { -self.logit(row) } else { self.logit(row) };
        against.max(0.0) + (-against.abs()).exp().ln_1p()
    }

    fn objective(&self, rows: &[(&[f64], bool)]) -> f64 {
        dot(self.weights(), self.weights()) / 2.0
            + rows.iter().map(|&(row, label)| self.log_loss(row, label)).sum::<f64>()
    }

    /// Computes the L2 penalty's gradient plus the sum of `factor * row` over all rows. Each row is extended with a 1
    /// for the intercept. The loss's gradient and the Hessian-vector product are both sums of this form.
    fn penalty_plus(&self, rows: &[(&[f64], bool)], factors: impl Iterator<Item = f64>) -> Vec<f64> {
        let mut sum = [self.weights(), &[0.0]].concat();
        for ((row, _), factor) in rows.iter().zip(factors) {
            add(&mut sum, factor, row);
            sum[row.len()] += factor;
        }
        sum
    }
}

/// Solves for a Newton step by conjugate gradients. It stops when the residual has shrunk a hundredfold, because the
/// next Newton step corrects the rest.
fn solve(hessian_times: impl Fn(&Logistic) -> Vec<f64>, mut residual: Vec<f64>) -> Vec<f64> {
    let (mut solution, mut size) = (vec![0.0; residual.len()], dot(&residual, &residual));
    let (mut direction, enough) = (Logistic { parameters: residual.clone() }, 1e-4 * size);
    for _ in 0..2 * residual.len() {
        let product = hessian_times(&direction);
        let length = size / dot(&direction.parameters, &product);
        if size <= enough || !length.is_finite() {
            break;
        }
        add(&mut solution, length, &direction.parameters);
        add(&mut residual, -length, &product);
        let before = std::mem::replace(&mut size, dot(&residual, &residual));
        direction
            .parameters
            .iter_mut()
            .zip(&residual)
            .for_each(|(component, residual)| *component = residual + size / before * *component);
    }
    solution
}

fn add(sum: &mut [f64], factor: f64, values: &[f64]) {
    sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += factor * value);
}

/// Uses eight running sums, which the compiler can keep in vector registers.
fn dot(first: &[f64], second: &[f64]) -> f64 {
    let mut sums = [0.0; 8];
    let ((firsts, first_rest), (seconds, second_rest)) = (first.as_chunks::<8>(), second.as_chunks::<8>());
    for (a, b) in firsts.iter().zip(seconds) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + first_rest.iter().zip(second_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_equals_scikit_learn_on_small_and_large_features() {
        // LogisticRegression(C=1, solver="newton-cholesky", tol=1e-12): the first and last weights, and the intercept.
        for (scale, expected) in [(1.0, [1.23318, -1.80417, 0.154723]), (300.0, [0.575051, -0.142777, -31.8173])] {
            let row =
                |row: i32| (0..11).map(|column| scale * (f64::from(row * row * (column + 1)).sin() + 0.5)).collect();
            let rows: Vec<Vec<f64>> = (0..40).map(row).collect();
            let labelled = rows.iter().zip(0..).map(|(row, index)| (&row[..], (row[0] > row[10]) != (index % 7 == 0)));
            let actual = Logistic::fit(&labelled.collect::<Vec<_>>()).parameters;
            for (actual, expected) in [actual[0], actual[10], actual[11]].into_iter().zip(expected) {
                assert!((actual / expected - 1.0).abs() < 1e-4, "{actual} {expected}");
            }
        }
    }
}
