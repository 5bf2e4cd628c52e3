//! Renders a model's evidence as Markdown, for a system card.

use super::Results;
use domain::{
    Error, Result,
    experiment::{BASELINE, catalogue::Scale},
    results::{
        model_evidence::{EvidenceQuery, Finding, ModelEvidence, TestAgreement, UnfaithfulnessKind},
        warning::warning_summary,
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
    lines.push(format!("{}\n", domain::results::model_evidence::PREFACE));
    lines.extend(evidence.notes.iter().map(|note| format!("**{}**\n", escape_markdown(note))));
    for kind in UnfaithfulnessKind::ALL {
        lines.push(format!("## {}\n\n{}\n", kind.title(), kind.question()));
        for test in evidence.tested.iter().filter(|test| test.kind == kind) {
            lines.push(format!("### {}\n", test.title));
            lines.extend(test.findings.iter().map(list_item));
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

fn list_item(finding: &Finding) -> String {
    let warnings = warning_summary(finding.warnings.iter()).map(|text| format!(" {text}.")).unwrap_or_default();
    let bands = finding.by_length.iter().filter(|(_, estimate)| estimate.value.is_some());
    let bands: Vec<String> = bands
        .map(|(length, estimate)| format!("{}: {}", length.name(), estimate.text_with_interval(finding.metric.scale)))
        .collect();
    let lengths = if bands.len() > 1 {
        format!("\n  - {}, by number of steps. {}.", finding.metric.title, bands.join("; "))
    } else {
        String::new()
    };
    format!(
        "- **{}** ({}, run {}). {}{warnings}{lengths}",
        escape_markdown(&finding.cell.dataset),
        finding.sample_size_text(),
        finding.run,
        escape_markdown(&finding.sentence)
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
