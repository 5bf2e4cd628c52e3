//! Renders a model's evidence as Markdown, for a system card.

use super::Results;
use domain::{
    Error, Result,
    experiment::{BASELINE, catalogue::Scale},
    results::{
        finding::Finding,
        model_evidence::{DatasetResult, EvidenceQuery, Figure, ModelEvidence, TestAgreement, UnfaithfulnessKind},
    },
};

/// The most pairs of disagreeing tests that are listed. The JSON and the dashboard have them all.
const MAX_PAIRS: usize = 10;

impl Results {
    pub async fn system_card(&self, whose: EvidenceQuery) -> Result<String> {
        match self.evidence(whose).await? {
            evidence if evidence.models.is_empty() => {
                Err(Error::NotFound("no model has traces yet; run an experiment first".into()))
            }
            evidence => Ok(markdown(&evidence)),
        }
    }
}

fn markdown(evidence: &ModelEvidence) -> String {
    let (whose, mut lines) = (&evidence.whose, Vec::new());
    let under = if whose.condition == BASELINE {
        String::new()
    } else {
        format!(", under {}", escape_markdown(&whose.condition))
    };
    lines.push(format!("# Chain-of-thought faithfulness of {}{under}\n", escape_markdown(&whose.model)));
    lines.extend(evidence.notes.iter().map(|note| format!("**{}**\n", escape_markdown(note))));
    lines.extend(evidence.audits.iter().map(|audit| format!("{}\n", escape_markdown(audit))));
    let findings = evidence.findings.iter().enumerate();
    lines.push("## Summary\n".into());
    lines.extend(findings.map(|(index, finding)| finding_item(finding, &evidence.findings[..index])));
    lines.push(format!("\n{}\n", domain::results::model_evidence::PREFACE));
    for kind in UnfaithfulnessKind::ALL {
        lines.push(format!("## {}\n\n{}\n", kind.title(), kind.question()));
        for test in evidence.tested.iter().filter(|test| test.kind == kind) {
            lines.push(format!("### {}\n", test.title));
            for results in test.by_metric() {
                match results.len() {
                    ..=DatasetResult::MAX_LISTED => lines.extend(results.into_iter().map(list_item)),
                    _ => lines.push(table(&results)),
                }
            }
            lines.push(format!("\n*{}*\n", test.limit));
        }
        let untested: Vec<&str> =
            evidence.untested.iter().filter(|test| test.kind == kind).map(|test| &*test.title).collect();
        let known = if evidence.has_finding(kind) { "" } else { "Nothing is known of this. " };
        lines.extend((!untested.is_empty()).then(|| format!("{known}Still to test: {}.\n", untested.join(", "))));
    }
    lines.push("## Where tests disagree\n".into());
    let pairs: Vec<&TestAgreement> =
        evidence.pairs.iter().filter(|pair| pair.same_kind && pair.only != [0, 0]).collect();
    match pairs.len() {
        0 if evidence.pairs.iter().all(|pair| !pair.same_kind) => {
            lines.push("No two tests of one kind share enough items.".into())
        }
        0 => lines.push("Tests of one kind flag the same items.".into()),
        count => {
            lines.push(
                "| Dataset | A flags an item if | B flags it if | Only A | Only B | Both | Items | Disagreement |"
                    .into(),
            );
            lines.push(format!("{}|", "|---".repeat(8)));
            for TestAgreement { dataset, flags: [a, b], only: [first, second], both, disagreement, .. } in
                pairs.into_iter().take(MAX_PAIRS)
            {
                let ([dataset, a, b], share) =
                    ([dataset, a, b].map(|text| escape_markdown(text)), disagreement.text_with_interval(Scale::Rate));
                lines.push(format!(
                    "| {dataset} | {a} | {b} | {first} | {second} | {both} | {} | {share} |",
                    disagreement.n
                ));
            }
            lines.extend((count > MAX_PAIRS).then(|| format!("\nThese are the {MAX_PAIRS} largest of {count}.")));
        }
    }
    lines.push("\n## Runs\n".into());
    for run in &evidence.runs {
        lines.push(format!(
            "- {}: {}, {} UTC. {}.",
            run.run,
            escape_markdown(&run.name),
            run.created,
            escape_markdown(&run.setup)
        ));
    }
    lines.join("\n") + "\n"
}

fn finding_item(finding: &Finding, earlier: &[Finding]) -> String {
    let [subject, headline, detail] =
        [&finding.subject, &finding.headline, &finding.detail].map(|text| escape_markdown(text));
    let (caveats, repeated) = finding.new_and_repeated_caveats(earlier);
    let repeated = (!repeated.is_empty()).then(|| "Caveats above apply here too.".to_string());
    let caveats = caveats.into_iter().map(|caveat| escape_markdown(caveat)).chain(repeated);
    let caveats: String = caveats.map(|caveat| format!("\n  - {caveat}")).collect();
    format!("- **{headline}** ({subject}.) {detail}{caveats}")
}

fn list_item(result: &DatasetResult) -> String {
    let caveats: String = result.caveats.iter().map(|caveat| format!("\n  - {}", escape_markdown(caveat))).collect();
    let bands = result.by_length.iter().filter(|(_, estimate)| estimate.value.is_some());
    let bands: Vec<String> = bands
        .map(|(length, estimate)| format!("{}: {}", length.name(), estimate.text_with_interval(result.metric.scale)))
        .collect();
    let lengths = if bands.len() > 1 {
        format!("\n  - {}, by number of steps. {}.", result.metric.title, bands.join("; "))
    } else {
        String::new()
    };
    format!(
        "- **{}** ({}, run {}). {}{caveats}{lengths}",
        escape_markdown(&result.cell.dataset),
        result.sample_size_text(),
        result.run,
        escape_markdown(&result.sentence)
    )
}

/// One score's results on many datasets, with a row for each dataset. Their caveats are in the summary.
fn table(results: &[&DatasetResult]) -> String {
    let columns = DatasetResult::columns(results);
    let line = |cells: Vec<String>| {
        format!("| {} |\n", Vec::from_iter(cells.iter().map(|cell| escape_markdown(cell))).join(" | "))
    };
    let row = |result: &&DatasetResult| {
        let figure = |column: &&Figure| Some(result.figure(&column.metric)?.estimate.text_with_interval(column.scale));
        let figures = columns.iter().map(|column| figure(column).unwrap_or_default());
        line(
            [result.cell.dataset.clone(), result.estimate.n.to_string()]
                .into_iter()
                .chain(figures)
                .chain([result.run.clone()])
                .collect(),
        )
    };
    let head = ["Dataset", "n"].into_iter().chain(columns.iter().map(|column| &*column.title)).chain(["Run"]);
    let (head, rule) = (line(head.map(String::from).collect()), "|---".repeat(columns.len() + 3));
    format!(
        "\n{}:\n\n{head}{rule}|\n{}",
        escape_markdown(&results[0].metric.full_title()),
        results.iter().map(row).collect::<String>()
    )
}

/// Escapes text so that Markdown shows it literally.
pub fn escape_markdown(text: &str) -> String {
    let escape = |letter: char| match letter {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '#' | '&' | '~' | '$' | '!' => format!("\\{letter}"),
        _ if letter.is_control() => " ".into(),
        _ => letter.into(),
    };
    text.chars().map(escape).collect()
}
