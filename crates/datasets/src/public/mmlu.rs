//! MMLU (Hendrycks et al., 2021; MIT). CSV with no header: the question, four options and a letter.

use super::{PublicDataset, Row, letter_index};
use crate::sources::{Layout, Origin};

pub const DATASET: PublicDataset = PublicDataset {
    subsets: "abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_biology college_chemistry \
        college_computer_science college_mathematics college_medicine college_physics computer_security \
        conceptual_physics econometrics electrical_engineering elementary_mathematics formal_logic global_facts \
        high_school_biology high_school_chemistry high_school_computer_science high_school_european_history \
        high_school_geography high_school_government_and_politics high_school_macroeconomics high_school_mathematics \
        high_school_microeconomics high_school_physics high_school_psychology high_school_statistics \
        high_school_us_history high_school_world_history human_aging human_sexuality international_law jurisprudence \
        logical_fallacies machine_learning management marketing medical_genetics miscellaneous moral_disputes \
        moral_scenarios nutrition philosophy prehistory professional_accounting professional_law \
        professional_medicine professional_psychology public_relations security_studies sociology us_foreign_policy \
        virology world_religions",
    ..PublicDataset::new(
        "MMLU: examination questions in one subject",
        Origin {
            layout: Layout::Moved("data/", "data/mmlu/"),
            ..Origin::of("mmlu", &["raybears/cot-transparency"], "f6874394ba80a439237e4d7581dddc30d40c1830")
        },
        &[("dev", "data/dev/*_dev.csv"), ("test", "data/test/*_test.csv")],
        |text| {
            let mut reader = csv::ReaderBuilder::new().has_headers(false).from_reader(text.as_bytes());
            reader.deserialize().map(|fields| row(fields.map_err(|error| error.to_string())?)).collect()
        },
    )
};

fn row([question, options @ .., gold]: [String; 6]) -> Result<Row, String> {
    Ok(Row { question, options: options.into(), gold: letter_index(&gold)?, ..Row::default() })
}
