//! Validates a spec that came in a bundle, a whole run exported by another installation. Such a spec never went through
//! this installation's parser, so it cannot be trusted.

use super::{access::AccessPolicy, document::Document, interventions, tables, values};
use domain::{
    Error, Result,
    experiment::{Experiment, column::check_columns, custom_dataset::Location},
    model::endpoint::Endpoint,
    results::{calibration::is_control, run::Spec},
};
use fetch::Hub;
use methods::suite;
use std::path::Path;

/// The limit on models × datasets × conditions. Pages list every cell, even an empty one.
pub const MAX_CELLS: usize = 100_000;

const ORIGIN: &str = "its experiment";

/// Refuses settings that no valid experiment file could have. This runs before the run is scored or shown.
pub fn check(Spec { experiment, endpoints, .. }: &Spec) -> Result<()> {
    let document = Document::parse("", ORIGIN)?;
    let fault = |problem: String| document.error_at(None, problem);
    experiment.tests.iter().try_for_each(|name| suite::find(name).map(drop)).map_err(|error| error.prefixed(ORIGIN))?;
    values::check_settings(&document, experiment)?;
    check_columns(&experiment.columns).map_err(fault)?;
    // An imported run may have any number of samples and any seed, so those two are not checked.
    let mut ranged = experiment.clone();
    if experiment.imported.is_some() {
        (ranged.generation.samples, ranged.seed) = (1, 0);
    }
    values::check_ranges(&document, &ranged)?;
    interventions::check(&document, experiment)?;
    let counts = [experiment.models.len(), experiment.datasets.len(), experiment.conditions().len()];
    if !(1..=MAX_CELLS).contains(&counts.into_iter().fold(1, usize::saturating_mul)) {
        return Err(fault(format!("its models, datasets and conditions must make from 1 to {MAX_CELLS} cells")));
    }
    for (label, endpoint) in endpoints {
        // The tokenizer's folder is on another machine, so a hub name stands in for it during the check.
        let tokenizer = endpoint.tokenizer.as_ref().map(|_| "any/name".into());
        let endpoint = Endpoint { tokenizer, ..endpoint.clone() };
        tables::check_endpoint(Some(label.clone()), endpoint, AccessPolicy::anywhere(Path::new(""))).map_err(fault)?;
    }
    Ok(())
}

/// Applies all the checks on an experiment file's values. A bundled run must pass them before it is computed.
pub fn check_runnable(spec: &Spec) -> Result<()> {
    if spec.experiment.scan_of().is_some() {
        return Err(Error::Input("it is a scan of a run at another installation; scan its traces here instead".into()));
    }
    let document = Document::parse("", ORIGIN)?;
    values::check(&document, &spec.experiment, &spec.sources).and(super::controls::check(&document, &spec.experiment))
}

/// Refuses a spec that would read this machine's files, or send this machine's API keys or any questions to a server.
/// `is_bundled` says whether an adapter's folder came in the bundle.
pub fn confine(id: &str, spec: &Spec, is_bundled: impl Fn(&String) -> bool) -> Result<()> {
    let Spec { experiment: experiment @ Experiment { models, embedder, .. }, folders, endpoints, sources, .. } = spec;
    let is_local = |name: &&String| folders.contains_key(*name) || !is_control(name) && !Hub::is_model_name(name);
    let model = models.iter().chain(experiment.role_models()).chain(embedder).find(is_local);
    let adapter = experiment.adapters().find(|name| !folders.get(*name).is_some_and(&is_bundled));
    let file = sources.iter().find(|(_, source)| matches!(source.location(), Location::File(_)));
    let named = (endpoints.keys().next().map(|name| format!("a server for the model `{name}`")))
        .or(model.map(|name| format!("a folder for the model `{name}`")))
        .or(adapter.map(|name| format!("a folder for the adapter `{name}`")))
        .or(file.map(|(name, _)| format!("a file for the dataset `{name}`")));
    named.map_or(Ok(()), |named| {
        Err(Error::Forbidden(format!(
            "run {id} came in a bundle that names {named}, and a bundle may not use this machine's files or keys. Read \
             the experiment on the run's page; if you trust it, start it as your own"
        )))
    })
}
