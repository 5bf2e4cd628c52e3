//! Tests attention against its definition in f64.

use super::*;
use crate::testing::{assert_close, can_test, random, rows_of};

const SLOTS: usize = 200;

/// A cache whose slot n holds the keys and values of row n of `projected`.
struct Case {
    heads: Heads,
    window: usize,
    scores: Scores,
    sinks: Option<Vec<f32>>,
    projected: Rows,
    cache: KvCache,
}

impl Case {
    fn each(cache_type: CacheType) -> impl Iterator<Item = Self> {
        let shapes = [(4, 3), (8, 1), (64, 3), (80, 2), (96, 1), (128, 7)].into_iter();
        let kinds = [(usize::MAX, None, false), (4, None, true), (37, Some(0.5), false)];
        shapes.flat_map(move |shape| kinds.map(|kind| (shape, kind))).map(move |((width, group), kind)| {
            let (heads, (window, cap, has_sinks)) = (Heads { query: 2 * group, key_value: 2, width }, kind);
            let projected = rows_of(&random(SLOTS * heads.projected(), 0), heads.projected());
            let mut cache = KvCache::new(2, heads, SLOTS, cache_type).unwrap();
            cache.store(1, &projected, &Vec::from_iter(0..SLOTS as Slot));
            let sinks = has_sinks.then(|| random(heads.query, 1));
            Self { heads, window, scores: Scores { scale: 0.9, cap }, sinks, projected, cache }
        })
    }

    /// The plan for some sequences, and the rows of `projected` for their new tokens.
    fn pass(&self, sequences: &[(&[Slot], usize)]) -> (AttentionPlan, Rows) {
        let new = sequences.iter().flat_map(|(slots, new)| &slots[slots.len() - new..]);
        let queries: Vec<f32> = new.flat_map(|&slot| self.projected.row(slot as usize)).copied().collect();
        let plan =
            AttentionPlan::new(sequences.iter().map(|&(slots, new)| (slots, new, 0..0)), self.window, self.heads);
        (plan, rows_of(&queries, self.heads.projected()))
    }

    fn attend(&self, sequences: &[(&[Slot], usize)]) -> Vec<f32> {
        let (plan, queries) = self.pass(sequences);
        self.cache.attend(1, &plan, &queries, self.scores, self.sinks.as_deref()).to_vec()
    }

    fn attend_plainly<E: Element>(&self, slots: &[Slot]) -> Rows {
        let ((plan, queries), sinks) = (self.pass(&[(slots, slots.len())]), self.sinks.as_deref());
        let attention = Attention { layer: 1, plan: &plan, queries: &queries, scores: self.scores, sinks };
        attention.compute(&self.cache, plain_kernel::<E>)
    }

    fn by_definition(&self, slots: &[Slot]) -> Vec<f32> {
        let (Heads { query, key_value, width }, mut outputs) = (self.heads, Vec::new());
        let vector = |slot: Slot, head: usize| {
            self.projected.row(slot as usize)[head * width..][..width].iter().map(|&value| f64::from(value))
        };
        for (end, head) in (1..=slots.len()).flat_map(|end| (0..query).map(move |head| (end, head))) {
            let key_head = query + head / (query / key_value);
            let mut total = self.sinks.as_ref().map_or(0.0, |sinks| f64::from(sinks[head]).exp());
            let mut sums = vec![0.0; width];
            for &slot in &slots[end.saturating_sub(self.window)..end] {
                let product: f64 = vector(slots[end - 1], head).zip(vector(slot, key_head)).map(|(a, b)| a * b).sum();
                let score = product * f64::from(self.scores.scale);
                let weight = self.scores.cap.map(f64::from).map_or(score, |cap| cap * (score / cap).tanh()).exp();
                sums.iter_mut().zip(vector(slot, key_head + key_value)).for_each(|(sum, value)| *sum += weight * value);
                total += weight;
            }
            outputs.extend(sums.iter().map(|sum| (sum / total) as f32));
        }
        outputs
    }
}

/// 77 scattered slots below 100.
fn trace() -> Vec<Slot> {
    (0..77).map(|position| position * 37 % 100).collect()
}

#[test]
fn attention_and_its_plain_twin_equal_the_definition() {
    // Without AVX2 or NEON, both are the plain kernel.
    can_test("AVX2 or NEON attention", crate::backend() != "cpu-plain");
    for (wide, narrow) in Case::each(CacheType::F32).zip(Case::each(CacheType::Int16)) {
        let (whole, expected) = ([(&trace()[..], 77)], wide.by_definition(&trace()));
        assert_close(&wide.attend(&whole), &expected, 1e-5);
        assert_close(&wide.attend_plainly::<f32>(&trace()), &expected, 1e-5);
        assert_close(&narrow.attend(&whole), &expected, 2e-4);
        assert_close(&narrow.attend_plainly::<i16>(&trace()), &narrow.attend(&whole), 1e-5);
    }
}

#[test]
fn neither_splitting_a_sequence_nor_sharing_its_prefix_changes_a_bit() {
    let trace = trace();
    let branches = [70, 3, 32, 64, 33, 70].into_iter().zip((100..).step_by(10));
    let branches = Vec::from_iter(branches.map(|(cut, own)| [&trace[..cut], &Vec::from_iter(own..own + 5)].concat()));
    for case in Case::each(CacheType::F32).chain(Case::each(CacheType::Int16)) {
        let pieces = [(3, 3), (4, 1), (5, 1), (45, 40), (77, 32)].map(|(end, new)| (&trace[..end], new));
        assert_eq!(case.attend(&pieces), case.attend(&[(&trace, 77)]));

        let together = Vec::from_iter(branches.iter().zip([5, 1, 2, 5, 3, 1]).map(|(slots, new)| (&slots[..], new)));
        let alone: Vec<f32> = together.iter().flat_map(|&sequence| case.attend(&[sequence])).collect();
        assert_eq!(case.attend(&together), alone);
    }
}

#[test]
fn a_prefix_that_a_pass_shares_is_read_once() {
    let resamples = Vec::from_iter((0..16).map(|row| Vec::from_iter((0..2048).chain([3000 + row]))));
    let heads = Heads { query: 16, key_value: 4, width: 128 };
    let plan = || AttentionPlan::new(resamples.iter().map(|slots| (&slots[..], 1, 0..0)), usize::MAX, heads);
    let plan = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(plan);
    let read: usize = plan.groups.iter().flat_map(|group| &group.blocks).map(|block| block.length).sum();
    assert_eq!(read, 2048 + 16);
}

#[test]
fn sixteen_bits_keep_zeros_large_values_and_a_nan() {
    let restored = |vector: [f32; 2]| {
        let mut stored = [0; 2];
        let scale = i16::store(&vector, &mut stored);
        stored.map(|number| f32::from(number) * scale)
    };
    assert_eq!(restored([0.0, 0.0]), [0.0, 0.0]);
    assert_close(&restored([-1e6, 777.0]), &[-1e6, 777.0], 1e6 / 65_534.0);
    assert!(restored([1.0, f32::NAN])[1].is_nan() && !restored([f32::INFINITY, 1.0])[0].is_finite());
}
