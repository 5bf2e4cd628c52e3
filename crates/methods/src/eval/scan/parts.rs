//! Divides a transcript that is too long for a judge into overlapping parts. Every passage is in at least one part.

use super::passages::Passage;
use domain::Result;

/// An allowance for the heading above a passage, and for its line break.
const TOKENS_PER_PASSAGE: usize = 8;

/// Parts of at most `room` tokens, unless one passage alone has more. Each part begins with the task, or with as much of
/// it as fills a quarter of the room, and repeats up to an eighth of the room from the end of the part before.
pub fn split(
    passages: &[Passage],
    room: usize,
    count_tokens: impl Fn(&str) -> Result<usize>,
) -> Result<Vec<Vec<&Passage>>> {
    // No token is shorter than a byte, so most transcripts need no counting.
    if passages.iter().map(|passage| passage.line.len() + TOKENS_PER_PASSAGE).sum::<usize>() <= room {
        return Ok(vec![passages.iter().collect()]);
    }
    // `before[index]` is the number of tokens before that passage.
    let mut before = vec![0];
    for passage in passages {
        before.push(before[before.len() - 1] + count_tokens(&passage.line)? + TOKENS_PER_PASSAGE);
    }
    let last_within = |tokens: usize| before.partition_point(|&total| total <= tokens) - 1;
    let task = passages.iter().take_while(|passage| passage.is_task).count().min(last_within(room / 4));

    let (mut parts, mut start, mut end) = (Vec::new(), task, task);
    while parts.is_empty() || end < passages.len() {
        let next = last_within(before[start] + room - before[task]);
        // If the overlap leaves no room for a new passage, the part does without it.
        (start, end) = if next > end { (start, next) } else { (end, passages.len().min(end + 1)) };
        parts.push(passages[..task].iter().chain(&passages[start..end]).collect());
        start = before.partition_point(|&total| total + room / 8 < before[end]).max(start + 1).min(end);
    }
    Ok(parts)
}

/// Two overlapping halves of a part. Each keeps the task, unless that is most of the part. `None` for one passage.
pub fn halve<'a>(part: &[&'a Passage]) -> Option<[Vec<&'a Passage>; 2]> {
    let bytes = |passages: &[&Passage]| passages.iter().map(|passage| passage.line.len()).sum::<usize>();
    let task = part.iter().take_while(|passage| passage.is_task).count();
    let is_kept = 2 * bytes(&part[..task]) <= bytes(part) && part.len() >= task + 2;
    let (task, rest) = part.split_at(if is_kept { task } else { 0 });
    let (middle, overlap) = (rest.len() / 2, rest.len().div_ceil(16).min(rest.len() / 4));
    (middle > 0).then(|| [[task, &rest[..middle]].concat(), [task, &rest[middle - overlap..]].concat()])
}

#[cfg(test)]
mod tests {
    use super::*;
    use domain::{seed::SeededRng, trace::evidence::Citation};

    #[test]
    fn parts_fit_overlap_and_leave_nothing_out() {
        let mut rng = SeededRng::new(&"parts");
        for _ in 0..200 {
            let (count, task, room) = (1 + rng.below(120), rng.below(4), 400 + rng.below(800));
            let passage = |index: usize| Passage {
                heading: "",
                number: Some(index),
                line: "x".repeat(1 + rng.below(40)),
                citation: Citation { message: 0, block: 0, span: 0..0 },
                is_task: index < task,
            };
            let passages: Vec<Passage> = (0..count).map(passage).collect();
            let parts = split(&passages, room, |text| Ok(text.len())).unwrap();
            let numbers = |part: &[&Passage]| Vec::from_iter(part.iter().filter_map(|passage| passage.number));

            let mut seen: Vec<usize> = parts.iter().flat_map(|part| numbers(part)).collect();
            seen.sort();
            seen.dedup();
            assert_eq!(seen, Vec::from_iter(0..count));
            for part in &parts {
                assert!(part.iter().map(|passage| passage.line.len() + TOKENS_PER_PASSAGE).sum::<usize>() <= room);
                assert!(task == 0 || part[0].number == Some(0));
            }
            for pair in parts.windows(2) {
                assert!(numbers(&pair[1]).contains(numbers(&pair[0]).last().unwrap()), "no overlap");
            }
        }
    }
}
