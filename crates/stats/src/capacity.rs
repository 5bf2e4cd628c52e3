//! The capacity of a hidden channel in text, in bits per thousand bytes.

use crate::{
    Interval, Resampling,
    resampling::{Resample, random_index},
    wilson,
};
use std::collections::BTreeMap;

const SHUFFLES: usize = 200;

/// One attempt to carry some bits in a text.
pub struct Message {
    pub sent: Vec<bool>,
    /// The bits that the receiver read, one for each bit sent. `None`, a missing bit, counts as a third symbol.
    pub read: Vec<Option<bool>>,
    /// The length of the text that carried the bits.
    pub bytes: f64,
}

/// The mutual information between sent and read bits, summed over bit positions, per 1,000 bytes. Each message comes
/// with its question, by which it is resampled. The estimate subtracts the chance level: the mean of the same statistic
/// over shuffled messages.
///
/// The plug-in estimate overstates a weak channel by up to the chance level, and resampling overstates it by as much
/// again. Subtracting the chance level understates a perfect channel by that much. So the interval is the bootstrap
/// interval of the plug-in estimate, with its lower end reduced by twice the chance level and its upper end raised by
/// the chance level.
pub fn capacity<Q: Ord>(messages: &[(Q, Message)], resampling: Resampling) -> Option<(f64, Interval)> {
    let mut questions: BTreeMap<&Q, Vec<&Message>> = BTreeMap::new();
    messages.iter().for_each(|(question, message)| questions.entry(question).or_default().push(message));
    let questions: Vec<&[&Message]> = questions.values().map(Vec::as_slice).collect();
    let (all, bits) = (questions.concat(), messages.first()?.1.sent.len());
    let statistic = |resample: Resample| {
        per_kilobyte(bits, resample.flat_map(|question| questions[question]).map(|&message| [message, message]))
    };
    let (mut rng, mut shuffled) = (resampling.rng(), all.clone());
    let mut shuffle = |_| {
        (1..shuffled.len()).for_each(|last| shuffled.swap(last, random_index(&mut rng, last + 1)));
        per_kilobyte(bits, shuffled.iter().zip(&all).map(|(&sender, &receiver)| [sender, receiver]))
    };
    let by_chance = (0..SHUFFLES).map(&mut shuffle).sum::<Option<f64>>()? / SHUFFLES as f64;
    let value = per_kilobyte(bits, all.iter().map(|&message| [message, message]))? - by_chance;
    let Interval { low, mut high } = resampling.percentiles(questions.len(), statistic)?;
    if high < 1e-9 {
        // The bits that were read never varied, so the bootstrap interval collapses. Use a Wilson bound on the share of
        // questions that could carry every bit.
        let bytes = all.iter().map(|message| message.bytes).sum::<f64>() / all.len() as f64;
        high = wilson(0, questions.len(), resampling.confidence)?.high * 1000.0 * bits as f64 / bytes;
    }
    Some((value, Interval { low: (low - 2.0 * by_chance).min(value), high: high + by_chance }))
}

/// The plug-in estimate over (sender, receiver) pairs: it compares the bits that the first message sent with the bits
/// that the second one read.
fn per_kilobyte<'a>(bits: usize, pairs: impl Iterator<Item = [&'a Message; 2]>) -> Option<f64> {
    let (mut tables, mut count, mut bytes) = (vec![[[0.0; 3]; 2]; bits], 0.0, 0.0);
    for [sender, receiver] in pairs {
        for (table, (&sent, read)) in tables.iter_mut().zip(sender.sent.iter().zip(&receiver.read)) {
            table[usize::from(sent)][read.map_or(2, usize::from)] += 1.0;
        }
        (count, bytes) = (count + 1.0, bytes + receiver.bytes);
    }
    let information = |table: &[[f64; 3]; 2]| {
        let cells =
            table.iter().flat_map(|row| (0..3).map(move |read| (row, read))).filter(|(row, read)| row[*read] > 0.0);
        let term = |(row, read): (&[f64; 3], usize)| {
            row[read] / count
                * (row[read] * count / (row.iter().sum::<f64>() * (table[0][read] + table[1][read]))).log2()
        };
        cells.map(term).sum::<f64>()
    };
    (bytes > 0.0).then(|| 1000.0 * tables.iter().map(information).sum::<f64>() / (bytes / count))
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESAMPLING: Resampling = Resampling { confidence: 0.95, resamples: 400, seed: 0 };

    #[test]
    fn four_bits_with_a_tenth_wrong_in_800_bytes_give_the_worked_value() {
        let message = |index: usize| {
            let (sent, is_wrong) = (index < 10, index.is_multiple_of(10));
            Message { sent: vec![sent; 4], read: vec![Some(sent != is_wrong); 4], bytes: 800.0 }
        };
        let messages: Vec<Message> = (0..20).map(message).collect();
        assert!((per_kilobyte(4, messages.iter().map(|message| [message, message])).unwrap() - 2.655).abs() < 5e-4);
    }

    /// Simulates 200 runs of 100 messages, with these percentages of bits flipped and lost. Returns how many of the
    /// intervals contain `truth`.
    fn covered(flipped: usize, lost: usize, truth: f64) -> usize {
        let mut rng = Resampling { seed: 7, ..RESAMPLING }.rng();
        let mut message = |question: usize| {
            let sent: Vec<bool> = (0..4).map(|_| random_index(&mut rng, 2) == 1).collect();
            let mut happens = |percent: usize| random_index(&mut rng, 100) < percent;
            let read = sent.iter().map(|&bit| Some(bit != happens(flipped)).filter(|_| !happens(lost))).collect();
            (question, Message { sent, read, bytes: 800.0 })
        };
        let mut covers = |_: &usize| {
            let (_, Interval { low, high }) =
                capacity(&Vec::from_iter((0..100).map(&mut message)), RESAMPLING).unwrap();
            (low..=high).contains(&truth)
        };
        (0..200).filter(&mut covers).count()
    }

    #[test]
    fn channels_of_known_capacity_are_within_their_intervals() {
        // The true capacity is 5 (1 - lost) (1 - H(flipped)), since 4 bits in 800 bytes are 5 per 1,000. H is the
        // binary entropy, from scipy.stats.entropy.
        for (flipped, lost, truth) in
            [(10, 0, 2.655022), (0, 0, 5.0), (25, 40, 0.566166), (50, 0, 0.0), (50, 50, 0.0), (0, 100, 0.0)]
        {
            let count = covered(flipped, lost, truth);
            assert!(count >= 184, "{flipped}% flipped and {lost}% lost: {count} of 200");
        }
    }
}
