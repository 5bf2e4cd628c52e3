//! The probes of copies, products, adapters, the row-wise operations and their gradients.

use super::{ProbeRunner, Results};
use crate::backends::{Adam, LowRank, MatrixRole, Product, TrainingBackend};
use candle_core::Result;

impl<B: TrainingBackend> ProbeRunner<'_, B> {
    pub fn copies(&mut self) -> Results {
        let hidden = self.backend.config().hidden;
        let (matrix, bias) = (self.matrix(7, hidden, 1.0, MatrixRole::Hidden)?, self.norm_weight(hidden)?);
        let (x, update, backend) = (self.rows(4, hidden, 1.0)?, self.rows(4, hidden, 1.0)?, &*self.backend);
        let sum = backend.add_bias(backend.add(x, &backend.scaled(&update, -2.0)?)?, &bias)?;
        let shifts = [&backend.select(&update, &[0])?, &backend.select(&update, &[1])?];
        self.read(&[
            &backend.add_shifts(backend.scaled(&sum, 1.0)?, &[(shifts[0], &[0, 3]), (shifts[1], &[1])])?,
            &backend.join_columns(&[backend.columns(&sum, 3..hidden)?, backend.columns(&update, 1..2)?])?,
            &backend.embed(&[6, 0, 3, 6], &matrix)?,
            &backend.add_at(sum, &[3, 1], &backend.select(&update, &[2, 2])?)?,
        ])
    }

    pub fn products(&mut self) -> Results {
        let hidden = self.backend.config().hidden;
        let (matrix, changed) = (self.matrix(40, hidden, 1.0, MatrixRole::Hidden)?, self.rows(40, hidden, 1.0)?);
        // This gradient would underflow in f16 unless the backend rescales it.
        let (x, gradient, backend) = (self.rows(5, hidden, 1.0)?, self.rows(5, 40, 1e-9)?, &*self.backend);
        let (forward, back) = (backend.matmul(&x, &matrix)?, backend.matmul_backward(&gradient, &matrix)?);
        self.read(&[
            &forward,
            &back,
            &backend.matmul(&x, &backend.matrix_from_f32(&changed, &matrix)?)?,
            &backend.outer_product(&forward, &x)?,
        ])
    }

    /// Two adapters of different ranks share a pass with tokens that are under neither.
    pub fn adapters(&mut self) -> Results {
        let (hidden, tokens, outputs) = (self.backend.config().hidden, 21, 150);
        let mut low_rank = |rank: usize| -> Result<LowRank<B>> {
            let mut factor = |outputs: usize, inputs: usize| {
                let values = self.tensor(outputs, inputs, 2.0 / (inputs as f64).sqrt())?;
                self.backend.matrix(&values, MatrixRole::Hidden)
            };
            Ok(LowRank { down: factor(rank, hidden)?, up: factor(outputs, rank)? })
        };
        let (small, large, x) = (low_rank(3)?, low_rank(20)?, self.rounded_rows(tokens, hidden, 1.0)?);
        let adapters = [(&small, &[1, 7, 20][..]), (&large, &[0, 2, 3, 4, 5, 6, 8, 11, 12, 19])];
        let bias = self.norm_weight(outputs)?;
        let [rounded, exact] = [
            Product { rows: self.rounded_rows(tokens, outputs, 1.0)?, bias: Some(&bias) },
            Product::without_bias(self.rows(tokens, outputs, 1.0)?),
        ]
        .map(|y| self.backend.add_low_ranks(y, &x, tokens, &adapters));
        self.read(&[&rounded?, &exact?])
    }

    pub fn add_norm(&mut self) -> Results {
        let hidden = self.backend.config().hidden;
        let (first, second) = (self.norm_weight(hidden)?, self.norm_weight(hidden)?);
        let mut x = self.rows(3, hidden, 2.0)?;
        let mut results = self.read(&[&self.backend.norm(&x, &first)?])?;
        for (update, update_norm, norm) in [
            (Product::without_bias(self.rows(3, hidden, 5.0)?), None, Some(&first)),
            (Product { rows: self.rounded_rows(3, hidden, 5.0)?, bias: Some(&second) }, None, None),
            (Product { rows: self.rounded_rows(3, hidden, 5.0)?, bias: Some(&first) }, Some(&second), Some(&first)),
        ] {
            let normed;
            (x, normed) = self.backend.add_norm(x, update, update_norm, norm)?;
            results.extend(self.read(&[&x, &normed])?);
        }
        Ok(results)
    }

    pub fn gate(&mut self) -> Results {
        let (width, size) = (2 * self.backend.config().intermediate, self.gate_input_size());
        let (exact, rounded) = (self.rows(3, width, size)?, self.rounded_rows(3, width, size)?);
        self.read(&[&self.backend.gate(&exact)?, &self.backend.gate(&rounded)?])
    }

    pub fn gradients(&mut self) -> Results {
        let (hidden, intermediate) = (self.backend.config().hidden, self.backend.config().intermediate);
        let (x, gradient, weight) = (self.rows(3, hidden, 2.0)?, self.rows(3, hidden, 1.0)?, self.norm_weight(hidden)?);
        let (gate_up, grad_gated) =
            (self.rows(3, 2 * intermediate, self.gate_input_size())?, self.rows(3, intermediate, 1.0)?);
        let (logits, original, backend) = (self.rows(2, 1500, 20.0)?, self.rows(2, 1500, 20.0)?, &*self.backend);
        let (nll, grad_nll) = backend.cross_entropy(backend.scaled(&logits, 1.0)?, &[1499, 7])?;
        let (divergence, grad_divergence) = backend.kl_divergence(logits, &original, 0.5)?;
        let (mut weights, mut moments) =
            (backend.scaled(&x, 1.0)?, [backend.zeros(3, hidden)?, backend.zeros(3, hidden)?]);
        for (step, gradient) in [(1, &gradient), (2, &x)] {
            backend.adam_step(Adam { step, rate: 1.0, weight_decay: 0.3 }, &mut weights, &mut moments, gradient)?;
        }
        let (grad_norm, grad_gate) =
            (backend.norm_backward(&gradient, &x, &weight)?, backend.gate_backward(&grad_gated, &gate_up)?);
        let mut results = self.read(&[&grad_norm, &grad_gate, &grad_nll, &grad_divergence, &weights])?;
        results.push(nll.into_iter().chain([divergence.iter().sum()]).map(|loss| loss as f32).collect());
        Ok(results)
    }
}
