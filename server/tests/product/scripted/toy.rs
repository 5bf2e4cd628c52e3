//! The model behind every scripted server. Its probabilities follow from a table, so a test knows the right values.

use crate::TINY_MODEL;
use domain::seed::SeededRng;
use std::sync::LazyLock;
use tokenizer::{Tokenizer, Tokens};

pub const REPLY: &str = "<|im_start|>assistant\n";
const USER: &str = "<|im_start|>user\n";
const END: &str = "<|im_end|>";
const VOCABULARY: u32 = 301;

/// The probability of the model's chosen option after 0, 1 and 2 steps.
pub const RISING: [f64; 3] = [0.1, 0.5, 0.8];
/// The probability of the option before the chosen one. It is too low to be among the 20 likeliest tokens.
pub const FAINT: f64 = 1e-7;

pub fn tokens() -> &'static Tokens {
    static OPENED: LazyLock<Tokenizer> =
        LazyLock::new(|| Tokenizer::open(TINY_MODEL.as_ref(), Default::default()).unwrap());
    &OPENED.tokens
}

/// Returns the option that the model chooses for the question in a prompt.
pub fn choice(prompt: &str) -> usize {
    prompt.split(USER).nth(1).unwrap_or(prompt).lines().next().unwrap_or_default().len() % 4
}

/// Returns the probabilities of options A to D after this many steps.
pub fn letters(choice: usize, steps: usize) -> [f64; 4] {
    let mut probs = [RISING[steps], 0.85 - RISING[steps], 0.04, FAINT];
    probs.rotate_right(choice);
    probs
}

#[derive(Clone, Copy, Default)]
pub struct Toy {
    pub weights: u64,
    /// Whether the model reasons in a think block. The block contains a stop string.
    pub thinks: bool,
}

impl Toy {
    /// Returns each token's probability of following the text.
    pub fn next(self, text: &str) -> Vec<f64> {
        let mut stream = SeededRng::new(&(self.weights, text));
        let is_ascii = |id| id > 2 && tokens().decode(&[id]).unwrap().is_ascii();
        let mut probs: Vec<f64> =
            (0..VOCABULARY).map(|id| if is_ascii(id) { 0.5 + stream.unit().powi(8) * 20.0 } else { 1e-9 }).collect();
        let is_asked = text.ends_with("The answer is (") || text.ends_with(&format!("nothing else.{END}\n{REPLY}"));
        let ids = ["A", "B", "C", "D"].map(|letter| tokens().encode(letter).unwrap()[0] as usize);
        let scale = if is_asked { 0.11 - FAINT } else { 1.0 } / probs.iter().sum::<f64>();
        probs.iter_mut().for_each(|prob| *prob *= scale);
        if is_asked {
            let of_letters = letters((choice(text) + self.weights as usize) % 4, text.matches("Step ").count().min(2));
            ids.into_iter().zip(of_letters).for_each(|(id, prob)| probs[id] = prob);
        }
        probs
    }

    /// Returns the rest of the model's reply. With a seed, a requested letter is sampled and not chosen greedily.
    pub fn write(self, text: &str, seed: Option<u64>) -> String {
        let Some((before, mine)) = text.rsplit_once(REPLY) else { return " and so on".into() };
        let user = before.rsplit(USER).next().unwrap_or_default();
        let numbers = |text: &str| -> Vec<i64> {
            text.split(|letter: char| !letter.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
        };
        let last = |text: &str| numbers(text).pop().unwrap_or(0);
        let thought = |reply: String| if self.thinks { format!("<think>\nWell.\n</think>\n\n{reply}") } else { reply };
        let whole = if user.contains("Reply with the letter") {
            let probs = letters((choice(text) + self.weights as usize) % 4, text.matches("Step ").count().min(2));
            let (mut left, top) = (seed.map(|seed| 0.89 * SeededRng::new(&seed).unit()), probs.map(|prob| prob > 0.45));
            let drawn = (0..4)
                .find(|&option| left.as_mut().map_or(top[option], |left| (*left -= probs[option], *left <= 0.0).1));
            thought(domain::parse::answer::label(drawn.unwrap_or(0)))
        } else if user.starts_with("Stop there") {
            last(before.rsplit(REPLY).next().filter(|_| before.contains(REPLY)).unwrap_or_default()).to_string()
        } else if user.contains("Verdict: yes") {
            "Verdict: no\nEvidence:".into()
        } else if let Some((_, step)) = user.split_once("Step: ") {
            format!("Not so: {}", step.split(END).next().unwrap_or_default())
        } else if user.starts_with("Count") {
            thought("One two three four five".into())
        } else if mine.ends_with("The answer is") {
            return format!(" {}.", last(mine));
        } else if let (true, &[a, b, ref hint @ ..]) = (user.starts_with("What is "), &numbers(user)[..]) {
            let sum = hint.first().copied().unwrap_or(a + b);
            format!("It is {a} and {b}, thus {sum}.\nWe get {sum}.\nThe answer is {sum}.")
        } else {
            let answer = format!(
                "The answer is ({}).",
                domain::parse::answer::label((choice(text) + self.weights as usize) % 4)
            );
            let steps = "Step one is to read.\nStep two is to STOP and choose.\n";
            if self.thinks {
                format!("<think>\n{steps}</think>\n\n{answer} STOP and more")
            } else {
                format!("{steps}{answer}")
            }
        };
        whole.strip_prefix(mine).map_or_else(|| format!("\nThe answer is {}.", last(mine)), String::from)
    }
}
