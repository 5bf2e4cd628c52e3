//! A ridge classifier on standardised features, as scikit-learn's `StandardScaler` and `RidgeClassifier` define it.
//!
//! It is solved in the dual, so its cost grows with the square of the rows and only linearly with their width. The same
//! solution gives the exact leave-one-out error, and fits other labels for the price of one matrix product.

use nalgebra::{DMatrix, RowDVector};

/// The part of a fit that does not depend on the labels.
pub struct Ridge {
    /// The standardised features, [row, column].
    features: DMatrix<f64>,
    means: RowDVector<f64>,
    /// Each column's standard deviation, or 1 if the column is constant.
    pub scales: Vec<f64>,
    /// The inverse of (features × their transpose + penalty × identity).
    inverse: DMatrix<f64>,
    penalty: f64,
}

/// A linear score for each class.
#[derive(Clone, Debug, PartialEq)]
pub struct LinearScores {
    /// For each class, its weights for the unstandardised features, followed by its intercept.
    pub parameters: Vec<f32>,
}

impl Ridge {
    /// All rows must have the same length. `None` if there are fewer than two, or a value is not finite.
    pub fn new(rows: &[&[f32]], penalty: f64) -> Option<Self> {
        let (count, width) = (rows.len(), rows.get(1)?.len());
        let mut features = DMatrix::from_fn(count, width, |row, column| f64::from(rows[row][column]));
        let (means, mut scales) = (features.row_mean(), Vec::new());
        for (mut column, &mean) in features.column_iter_mut().zip(&means) {
            column.add_scalar_mut(-mean);
            let deviation = column.norm() / (count as f64).sqrt();
            scales.push(if deviation > 1e-12 * mean.abs() { deviation } else { 1.0 });
            column /= scales[scales.len() - 1];
        }
        let gram = &features * features.transpose() + DMatrix::identity(count, count) * penalty;
        let inverse = gram.cholesky()?.inverse();
        inverse.iter().all(|value| value.is_finite()).then_some(Self { features, means, scales, inverse, penalty })
    }

    /// Fits each class against the rest, with targets of 1 and -1. `labels` has each row's class, and a row whose label
    /// is `classes` or more is in none. Also returns the mean squared error of a row that is left out of the fit.
    pub fn fit(&self, labels: &[usize], classes: usize) -> (LinearScores, f64) {
        let count = labels.len();
        let mut targets = DMatrix::from_fn(count, classes, |row, class| if labels[row] == class { 1.0 } else { -1.0 });
        let centres = targets.row_mean();
        targets.row_iter_mut().for_each(|mut row| row -= &centres);
        let dual = &self.inverse * targets;
        // A row's residual is penalty × its dual coefficient. Leaving it out divides that by 1 - its leverage.
        let left_out = |row: usize| {
            let unexplained = self.penalty * self.inverse[(row, row)] - 1.0 / count as f64;
            dual.row(row).norm_squared() * (self.penalty / unexplained).powi(2)
        };
        let mut parameters = Vec::new();
        for (weights, centre) in self.features.tr_mul(&dual).column_iter().zip(&centres) {
            let weights =
                Vec::from_iter(weights.iter().zip(&self.scales).map(|(weight, scale)| (weight / scale) as f32));
            let at_the_mean: f64 =
                weights.iter().zip(&self.means).map(|(&weight, mean)| f64::from(weight) * mean).sum();
            parameters.extend(weights.into_iter().chain([(centre - at_the_mean) as f32]));
        }
        (LinearScores { parameters }, (0..count).map(left_out).sum::<f64>() / count as f64)
    }
}

impl LinearScores {
    /// One class's weights, for rows of this width.
    pub fn weights(&self, class: usize, width: usize) -> &[f32] {
        &self.parameters[class * (width + 1)..][..width]
    }

    pub fn score(&self, class: usize, row: &[f32]) -> f64 {
        let terms = self.parameters[class * (row.len() + 1)..].iter().zip(row.iter().chain(&[1.0]));
        terms.map(|(&weight, &value)| f64::from(weight) * f64::from(value)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_and_the_leave_one_out_error_equal_scikit_learn() {
        let value = |row: i32, column: i32| match column {
            4 => 7.0,
            _ => (f64::from(column + 1) * f64::from(row * row * (column + 1)).sin() + f64::from(column)) as f32,
        };
        let rows = Vec::from_iter((0..12).map(|row| Vec::from_iter((0..30).map(|column| value(row, column)))));
        let ridge = Ridge::new(&Vec::from_iter(rows.iter().map(Vec::as_slice)), 3.0).unwrap();
        let (scores, error) = ridge.fit(&[0, 1, 1, 2, 1, 0, 1, 1, 1, 1, 0, 1], 3);
        let new_row = Vec::from_iter((0..30).map(|column| column as f32 / 2.0));
        // RidgeClassifier(alpha=3).decision_function after StandardScaler, and twelve fits of Ridge with one row left
        // out
        let actual = [0, 1, 2].map(|class| scores.score(class, &new_row)).into_iter().chain([error]);
        for (actual, expected) in actual.zip([0.58999355, -0.67101847, -0.91897508, 3.78879776]) {
            assert!((actual - expected).abs() < 1e-5, "{actual} {expected}");
        }
        assert!(Ridge::new(&[&[1.0], &[f32::NAN]], 1.0).is_none() && Ridge::new(&[&[1.0]], 1.0).is_none());
    }
}
