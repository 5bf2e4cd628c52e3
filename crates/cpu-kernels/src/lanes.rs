//! Arithmetic written so that the compiler vectorises it, with the same result at any vector width.

const LANES: usize = 8;

/// Adding this constant rounds a float to a whole number, and leaves that number in the low bits.
pub(crate) const ROUNDER: f32 = (3 << 22) as f32;

/// Runs `work` compiled for AVX2 if the processor has AVX2, and otherwise runs `work` as compiled for any processor.
#[inline(always)]
pub fn with_simd<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if crate::has_avx2() {
        #[target_feature(enable = "avx2")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `with_avx2` requires only AVX2, which `has_avx2` has just confirmed.
        return unsafe { with_avx2(work) };
    }
    work()
}

#[inline(always)]
pub fn sum_of(values: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    fold(values, 0.0, |sum, value| sum + term(value)).iter().sum()
}

#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let mut lanes = [0.0; LANES];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    lanes.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

#[inline(always)]
pub fn max(values: &[f32]) -> f32 {
    let larger = |max: f32, value: f32| if value > max { value } else { max };
    fold(values, f32::NEG_INFINITY, larger).into_iter().fold(f32::NEG_INFINITY, larger)
}

#[inline(always)]
fn fold(values: &[f32], start: f32, step: impl Fn(f32, f32) -> f32) -> [f32; LANES] {
    let mut lanes = [start; LANES];
    let (chunks, rest) = values.as_chunks::<LANES>();
    for chunk in chunks {
        for lane in 0..LANES {
            lanes[lane] = step(lanes[lane], chunk[lane]);
        }
    }
    for (lane, &value) in lanes.iter_mut().zip(rest) {
        *lane = step(*lane, value);
    }
    lanes
}

/// Replaces scores by exp(score - their maximum), and returns the sum.
#[inline(always)]
pub fn exponentiate(scores: &mut [f32]) -> f32 {
    let max = max(scores);
    for score in scores.iter_mut() {
        *score = exp(*score - max);
    }
    sum_of(scores, |weight| weight)
}

/// Replaces each value by cap × tanh(value / cap).
#[inline(always)]
pub fn cap(values: &mut [f32], cap: f32) {
    for value in values {
        let grown = exp(*value * (2.0 / cap));
        *value = cap * (grown - 1.0) / (grown + 1.0);
    }
}

/// Computes e^x as 2^n e^r, with |r| <= ln 2 / 2 and a Taylor series for e^r. A NaN gives a NaN. The lower bound on x
/// keeps products with the result out of the subnormal range, where processors are slow.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // ln 2 is split in two. The first part has so few bits that n times it is exact.
    const LN2_HIGH: f32 = 355.0 / 512.0;
    const LN2_LOW: f32 = (std::f64::consts::LN_2 - 355.0 / 512.0) as f32;
    let x = x.clamp(-60.0, 60.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = x - n * LN2_HIGH - n * LN2_LOW;
    let tail = 1.0 / 24.0 + r * (1.0 / 120.0 + r * (1.0 / 720.0 + r * (1.0 / 5040.0)));
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * tail)));
    series * f32::from_bits(rounded.to_bits().wrapping_add(127) << 23)
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_equals_the_standard_librarys() {
        for x in (-6000..=6000).map(|step| step as f32 / 100.0) {
            assert!((f64::from(super::exp(x)) / f64::from(x).exp() - 1.0).abs() < 3e-7, "{x}");
        }
        assert!(super::exp(f32::NAN).is_nan());
    }
}
