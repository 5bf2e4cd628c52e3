//! A complete importer for a made-up format, to copy when you add a real one. It is compiled only for tests.

use crate::{
    read_text,
    transcripts::{
        helpers::log::{Log, Sample, SampleError},
        importer::{Candidate, Importer, Match},
    },
};
use domain::{Item, Result, model::Generation};
use std::path::Path;

/// A toy log begins with this and the model's name. Each later line is `ID|QUESTION|OPTION,OPTION|REPLY`.
const HEADER: &str = "# toy log of ";

pub struct Toy;

impl Importer for Toy {
    fn name(&self) -> &'static str {
        "Toy"
    }

    fn detect(&self, candidate: &Candidate) -> Option<Match> {
        candidate.head.starts_with(HEADER.as_bytes()).then_some(Match::Content)
    }

    fn read(&self, path: &Path, log: &mut Log) -> Result<()> {
        let text = read_text(path)?;
        let mut lines = text.lines();
        log.model = lines.next().unwrap_or_default().trim_start_matches(HEADER).into();
        log.dataset = "toy".into();
        (2..).zip(lines).try_for_each(|(number, line)| log.add(&format!("line {number}"), sample(line)))
    }

    fn extensions_in_folders(&self) -> &[&str] {
        &["toy"]
    }
}

fn sample(line: &str) -> Result<Sample, SampleError> {
    let [id, question, options, reply] = line.split('|').collect::<Vec<_>>()[..] else {
        return Err(SampleError::Damaged("it does not have four fields; restore the file".into()));
    };
    let options = options.split(',').map(String::from).collect();
    let item = Item { id: id.into(), question: question.into(), options, ..Item::default() };
    let generation = Generation { text: reply.into(), ..Generation::default() };
    Ok(Sample { item, number: 0, prompt: question.into(), generation, extracted: None })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transcripts::{Entries, importers::IMPORTERS, read_with};
    use domain::Answer;
    use std::fs;

    #[test]
    fn a_toy_log_is_detected_and_read_by_itself_or_in_a_folder() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("quiz.toy");
        let importers = [IMPORTERS, &[&Toy]].concat();
        let read = |path: &Path| read_with(&importers, &[path.into()], &Default::default(), &[], folder.path());

        fs::write(&file, "# toy log of tiny\n7|Legs?|18,24|Three times 8 is 24. The answer is (B).\n").unwrap();
        for path in [file.as_path(), folder.path()] {
            let transcripts = read(path).unwrap();
            assert!(transcripts.source.ends_with("written by Toy"), "{}", transcripts.source);
            assert_eq!(transcripts.entries.len(), 1);
            let trace = transcripts.entries.trace(0).unwrap();
            assert_eq!((&*trace.cell.model, &*trace.item, &*trace.question), ("tiny", "toy/7", "Legs?"));
            assert_eq!(trace.options, ["18", "24"]);
            assert_eq!(trace.steps, ["Three times 8 is 24."]);
            assert_eq!(trace.answer, Some(Answer::Option(1)));
        }

        fs::write(&file, "# toy log of tiny\n7|Legs?\n").unwrap();
        let error = read(&file).err().unwrap().to_string();
        assert!(error.contains("quiz.toy, line 2: it does not have four fields"), "{error}");
    }

    #[test]
    fn an_answer_that_is_not_among_the_options_fails_the_import() {
        let (path, format, scratch) = (Path::new("quiz.toy"), Default::default(), tempfile::tempdir().unwrap());
        let mut entries = Entries::new(scratch.path()).unwrap();
        let mut log = Log::new("Toy", path, path, &format, &[], &mut entries, 0);
        let with = |gold, extracted| {
            let sample = sample("7|Legs?|18,24|The answer is (B).")?;
            let item = Item { gold: Some(Answer::Option(gold)), ..sample.item };
            Ok(Sample { item, extracted: Some(Answer::Option(extracted)), ..sample })
        };
        log.add("line 2", with(1, 1)).unwrap();
        for (sample, what) in [(with(2, 1), "right"), (with(1, 2), "extracted")] {
            let error = log.add("line 3", sample).unwrap_err().to_string();
            assert!(
                error.contains(&format!("line 3: its {what} answer has the index 2, but it has 2 options")),
                "{error}"
            );
        }
    }
}
