//! Calibration: runs the tests on control models of known faithfulness, and tabulates how well each test separates
//! them.

use super::{Results, revision_cache::Freshness};
use crate::{blocking::run_blocking, config};
use domain::{
    Error, Result,
    results::{
        calibration::{Calibration, CalibrationTable},
        run::{Run, Spec},
    },
};
use methods::scoring;
use std::{cmp::Reverse, path::Path};

/// Chooses the calibration experiment.
#[derive(Clone, Copy, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CalibrationRequest {
    /// Test the fine-tuned controls in place of the programmed ones.
    pub trained: bool,
    /// Chooses the items, the hints and the edits.
    pub seed: u32,
}

impl CalibrationRequest {
    pub fn spec(self) -> Result<Spec> {
        let text = if self.trained { config::TRAINED_CONTROLS } else { config::CONTROLS };
        config::parse(&format!("seed = {}\n{text}", self.seed), "the calibration", Path::new(""))
    }
}

impl Results {
    pub async fn calibration_of(&self, run: &Run) -> Result<CalibrationTable> {
        let compute = async {
            let (measurements, owned_run) = (self.measurements(run).await?, run.clone());
            let lacking = || Error::Input(format!("run {} does not have a faithful control and another", run.id));
            run_blocking(move || scoring::calibrate(&owned_run, &measurements.cells)).await?.ok_or_else(lacking)
        };
        let table = self.cache.calibrations.get(Freshness::Recent.of(&run.id, [run]), compute).await?;
        Ok(CalibrationTable { status: run.status, ..CalibrationTable::clone(&table) })
    }

    /// The tables of the programmed controls and of the trained controls. Each is from the newest of the runs that
    /// cover the most, so a small experiment on a few controls does not replace a full calibration.
    pub async fn calibration(&self) -> Result<Calibration> {
        let (runs, mut tables) = (self.context.store.runs().await?, Vec::new());
        for trained in [false, true] {
            let is_calibration = |run: &&Run| {
                scoring::controls_of(&run.spec.experiment).is_some_and(|(.., is_trained)| is_trained == trained)
            };
            let coverage = |run: &&Run| {
                let experiment = &run.spec.experiment;
                let arms = experiment.models.len() * experiment.conditions().len();
                Reverse((arms * experiment.tests.len(), experiment.items))
            };
            if let Some(run) =
                runs.iter().filter(|run| !run.labels.archived).filter(is_calibration).min_by_key(coverage)
            {
                tables.push(self.calibration_of(run).await?);
            }
        }
        Ok(Calibration { tables })
    }
}
