//! Reads how a run's conditions were prepared, and which training examples they chose.

use super::Results;
use crate::output::ByteStream;
use domain::{
    Error, Result,
    error::{Context, unknown_name},
    experiment::Cell,
    results::preparation::{ExampleFilter, Preparation},
};
use futures::{StreamExt, stream};
use std::collections::{BTreeSet, HashSet};

impl Results {
    pub async fn preparations(&self, id: &str) -> Result<Vec<Preparation>> {
        let run = self.run(id).await?;
        Ok(self.context.store.preparations(&run.id, None).await?.into_iter().map(|(_, record)| record).collect())
    }

    /// Like [`Self::preparations`], for a caller who may open the adapters. Each adapter is fetched to this machine,
    /// and its path is rewritten.
    pub async fn preparations_with_adapters(&self, id: &str) -> Result<Vec<Preparation>> {
        let mut records = self.preparations(id).await?;
        for adapter in records.iter_mut().filter_map(|record| record.training.as_mut()?.adapter.as_mut()) {
            self.context.artifacts().relocate(adapter).await?;
        }
        Ok(records)
    }

    pub async fn preparations_of(&self, id: &str, cell: &Cell) -> Result<Vec<Preparation>> {
        let index = self.run(id).await?.spec.experiment.cells().iter().position(|other| other == cell);
        let records = if index.is_some() { self.context.store.preparations(id, index).await? } else { Vec::new() };
        Ok(records.into_iter().map(|(_, record)| record).collect())
    }

    /// Streams the chosen examples as chat-format JSON Lines, one condition at a time.
    pub async fn examples(&self, id: &str, filter: &ExampleFilter) -> Result<ByteStream> {
        let (run, mut records) = (self.run(id).await?, self.context.store.preparations(id, None).await?);
        records.retain(|(_, record)| record.examples.is_some());
        if records.is_empty() {
            return Err(Error::NotFound(format!(
                "run {id} has chosen no examples; only conditions that show or train on some do, once they are set up"
            )));
        }
        let repeat = filter.repeat.map(|repeat| repeat.to_string()).unwrap_or_default();
        type Field = fn(&Preparation) -> String;
        let fields: [(&str, &String, Field); 4] = [
            ("model", &filter.model, |record| record.cell.model.clone()),
            ("dataset", &filter.dataset, |record| record.cell.dataset.clone()),
            ("condition", &filter.condition, |record| record.cell.condition.clone()),
            ("repeat", &repeat, |record| record.repeat.to_string()),
        ];
        for (noun, wanted, field) in fields.into_iter().filter(|(_, wanted, _)| !wanted.is_empty()) {
            let known: BTreeSet<String> = records.iter().map(|(_, record)| field(record)).collect();
            if !known.contains(wanted) {
                let problem = unknown_name(noun, wanted, known.iter().map(String::as_str));
                return Err(Error::Input(format!("among the conditions with examples: {problem}")));
            }
            records.retain(|(_, record)| field(record) == *wanted);
        }
        // An adapter that is tested on several datasets has a record for each, with the same examples.
        let (conditions, mut written) = (run.spec.experiment.conditions(), HashSet::new());
        let shared = conditions.iter().filter(|condition| condition.train_on().is_some_and(|named| !named.is_empty()));
        let shared: HashSet<&String> = shared.map(|condition| &condition.name).collect();
        records.retain(|(_, Preparation { cell, repeat, .. })| {
            !shared.contains(&cell.condition) || written.insert((cell.model.clone(), cell.condition.clone(), *repeat))
        });
        let store = self.context.store.clone();
        let lines = stream::iter(records).then(move |(cell, record)| {
            let (store, id) = (store.clone(), run.id.clone());
            async move {
                let mut lines = Vec::new();
                for chat in store.training_examples(&id, cell, record.repeat).await? {
                    serde_json::to_writer(&mut lines, &chat).or_failure("cannot write JSON")?;
                    lines.push(b'\n');
                }
                Ok(lines)
            }
        });
        Ok(lines.boxed())
    }
}
