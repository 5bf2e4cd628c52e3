//! Lets a user check an experiment's inputs before starting a run.

use super::Runs;
use crate::{blocking::run_blocking, config, models::remotes, plan::sources};
use domain::{
    Error, Item, Result,
    experiment::custom_dataset::{CustomDataset, Preview},
    model::endpoint::ProbedModel,
    results::run::Spec,
};

impl Runs {
    /// Parses the text of an experiment that a user has sent.
    pub fn parse(&self, toml: &str) -> Result<Spec> {
        config::parse_within(toml, "the experiment", self.policy())
    }

    /// Finds out what each of an experiment's servers can do.
    pub async fn probe(&self, toml: &str) -> Result<Vec<ProbedModel>> {
        remotes::probe(&self.parse(toml)?, &self.context.environment).await
    }

    /// Every usable item of a dataset, before any split or shuffle.
    pub async fn dataset_items(&self, source: CustomDataset) -> Result<Vec<Item>> {
        Ok(sources::load_dataset(&self.context.environment, source, self.policy(), &|_| ()).await?.dataset.items)
    }

    /// Shows how a file of questions would be read, or why it would be refused.
    pub async fn preview(&self, source: CustomDataset) -> Result<Preview> {
        let name = source.path.rsplit('/').next().unwrap_or_default().to_string();
        let source = config::located(source, self.policy()).map_err(Error::Input)?;
        let paths = sources::files(&self.context.environment, &source, &|_| ()).await?;
        run_blocking(move || datasets::custom::preview(&paths, &name, &source.reading)).await
    }
}
