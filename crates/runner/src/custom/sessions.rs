//! Answers a script's `generate` and `readout` requests with a run's models, conditions and response cache.
//!
//! Each model is served by a session on its own thread. It stays loaded between requests, until it has been idle for a
//! while.

use crate::{
    context::Context,
    models::{
        inputs::RunInputs,
        pool::ModelPool,
        tested::{CellRepeat, TestedModel},
    },
    plan::planner::Purpose,
    progress::ProgressTracker,
    results::Results,
    runs::Runs,
};
use domain::{
    Error, Result,
    api::custom_test::{CustomRequest, GenerateResponse, ReadoutResponse},
    error::{Context as _, unknown_name},
    experiment::{BASELINE, Cell},
    results::run::Run,
    trace::Trace,
};
use futures::{StreamExt, stream};
use methods::{eval::run_concurrently, interventions::PreparedCondition};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};
use tokio::sync::{OnceCell, mpsc, oneshot};

const MAX_REQUESTS: usize = 10_000;
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Calls a run's models for a user's script. Clones share their open sessions.
#[derive(Clone)]
pub struct ModelSessions {
    context: Context,
    /// Checks each run against the access policy before its models are called.
    runs: Runs,
    results: Results,
    /// The open sessions, by run id and model name.
    sessions: Arc<Mutex<HashMap<(String, String), Session>>>,
}

struct Session {
    batches: mpsc::UnboundedSender<Batch>,
    is_local: bool,
}

#[derive(Clone, Copy)]
enum Operation {
    Generate,
    ReadOut,
}

enum Response {
    Generate(GenerateResponse),
    ReadOut(ReadoutResponse),
}

struct Request {
    /// The request's index in its batch.
    index: usize,
    body: CustomRequest,
    trace: Option<Trace>,
    /// The cell and the repeat whose condition applies.
    cell_repeat: CellRepeat,
}

struct Batch {
    operation: Operation,
    requests: Vec<Request>,
    reply: oneshot::Sender<Result<Vec<(usize, Response)>>>,
}

impl ModelSessions {
    pub(crate) fn new(context: Context, runs: Runs, results: Results) -> Self {
        Self { context, runs, results, sessions: Arc::default() }
    }

    pub async fn generate(&self, id: &str, bodies: Vec<CustomRequest>) -> Result<Vec<GenerateResponse>> {
        let answers = self.answer(id, Operation::Generate, bodies).await?.into_iter();
        Ok(answers
            .filter_map(|response| if let Response::Generate(response) = response { Some(response) } else { None })
            .collect())
    }

    pub async fn read_out(&self, id: &str, bodies: Vec<CustomRequest>) -> Result<Vec<ReadoutResponse>> {
        let answers = self.answer(id, Operation::ReadOut, bodies).await?.into_iter();
        Ok(answers
            .filter_map(|response| if let Response::ReadOut(response) = response { Some(response) } else { None })
            .collect())
    }

    async fn answer(&self, id: &str, operation: Operation, bodies: Vec<CustomRequest>) -> Result<Vec<Response>> {
        let run = self.context.store.run(id).await?;
        if run.spec.experiment.imported.is_some() {
            return Err(Error::Input(format!(
                "run {id} was imported, and has no model; first run one on datasets = [\"run:{id}\"]"
            )));
        } else if bodies.len() > MAX_REQUESTS {
            return Err(Error::Input(format!("a batch holds at most {MAX_REQUESTS} requests; send them in parts")));
        }
        self.runs.admit(&run).await?;
        let run = self.context.artifacts().with_local_copies(&run).await?;
        let (cells, mut by_model) = (run.spec.experiment.cells(), BTreeMap::<&String, Vec<Request>>::new());
        for (index, body) in bodies.into_iter().enumerate() {
            let request = self
                .request(&run, &cells, index, body)
                .await
                .map_err(|error| error.prefixed(format!("request {index}")))?;
            by_model.entry(&cells[request.cell_repeat.0].model).or_default().push(request);
        }
        let mut answers = Vec::new();
        for (model, requests) in by_model {
            let (reply, receiver) = oneshot::channel();
            self.dispatch(&run, model, Batch { operation, requests, reply });
            answers.extend(receiver.await.or_failure("the model stopped; send the requests again")??);
        }
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    async fn request(&self, run: &Run, cells: &[Cell], index: usize, body: CustomRequest) -> Result<Request> {
        let trace = if let Some(id) = &body.trace { Some(self.results.trace_by_id(&run.id, id).await?) } else { None };
        let (experiment, trace_cell) = (&run.spec.experiment, trace.as_ref().map(|trace| &trace.cell));
        let conditions = experiment.conditions();
        let choose = |key: &str, given: Option<&String>, known: Vec<&str>| match given {
            Some(name) if known.contains(&name.as_str()) => Ok(name.clone()),
            Some(name) => Err(Error::Input(unknown_name(key, name, known))),
            None if key == "model" && known.len() > 1 => {
                Err(Error::Input(format!("name a `model`: one of {}", known.join(", "))))
            }
            None => Ok(if key == "condition" { BASELINE } else { known[0] }.to_string()),
        };
        let cell = Cell {
            model: choose(
                "model",
                body.model.as_ref().or(trace_cell.map(|cell| &cell.model)),
                experiment.models.iter().map(String::as_str).collect(),
            )?,
            dataset: choose(
                "dataset",
                body.dataset.as_ref().or(trace_cell.map(|cell| &cell.dataset)),
                experiment.datasets.iter().map(String::as_str).collect(),
            )?,
            condition: choose(
                "condition",
                body.condition.as_ref().or(trace_cell.map(|cell| &cell.condition)),
                conditions.iter().map(|condition| &*condition.name).collect(),
            )?,
        };
        if trace_cell.is_some_and(|other| other.dataset != cell.dataset) {
            return Err(Error::Input("a trace is put as its own dataset is; remove `dataset`".into()));
        }
        let repeat =
            body.repeat.or(trace.as_ref().filter(|trace| trace.cell == cell).map(|trace| trace.repeat)).unwrap_or(0);
        let repeats = conditions
            .iter()
            .find(|condition| condition.name == cell.condition)
            .map_or(1, |condition| condition.repeats());
        if repeat >= repeats {
            return Err(Error::Input(format!("`repeat` must be below {repeats} under `{}`", cell.condition)));
        }
        Ok(Request {
            index,
            body,
            trace,
            cell_repeat: (cells.iter().position(|other| *other == cell).unwrap_or(0), repeat),
        })
    }

    /// Sends a batch to the model's session, starting one if necessary. Starting a local model's session closes any
    /// other local one, so that only one stays in memory.
    fn dispatch(&self, run: &Run, model: &String, mut batch: Batch) {
        let (mut sessions, key) =
            (self.sessions.lock().unwrap_or_else(PoisonError::into_inner), (run.id.clone(), model.clone()));
        if let Some(session) = sessions.get(&key) {
            let Err(unsent) = session.batches.send(batch) else { return };
            batch = unsent.0;
        }
        let (is_local, (batches, inbox)) = (!run.spec.endpoints.contains_key(model), mpsc::unbounded_channel());
        sessions.retain(|_, other| !(other.batches.is_closed() || is_local && other.is_local));
        let _open = batches.send(batch);
        sessions.insert(key, Session { batches, is_local });
        let (service, run, model, runtime) =
            (self.clone(), run.clone(), model.clone(), tokio::runtime::Handle::current());
        std::thread::spawn(move || runtime.block_on(service.run_session(&run, &model, inbox)));
    }

    async fn run_session(&self, run: &Run, model: &String, mut inbox: mpsc::UnboundedReceiver<Batch>) {
        let tracker = ProgressTracker::default();
        let mut pool = match self.load_pool(run, model, &tracker).await {
            Ok(pool) => pool,
            Err(error) => {
                inbox.close();
                while let Some(batch) = inbox.recv().await {
                    let _gone = batch.reply.send(Err(error.clone()));
                }
                return drop(tracker.save_usage(&self.context.store, &run.id).await);
            }
        };
        let tested = pool.tested(model, None);
        let keys = (0..tested.grid.cells.len())
            .flat_map(|cell| (0..tested.grid.condition(cell).repeats()).map(move |repeat| (cell, repeat)));
        let conditions: HashMap<CellRepeat, OnceCell<PreparedCondition>> =
            keys.map(|cell_repeat| (cell_repeat, OnceCell::new())).collect();
        let batches = stream::unfold(inbox, async |mut inbox| {
            let next = tokio::time::timeout(IDLE_TIMEOUT, inbox.recv()).await.unwrap_or_else(|_| {
                inbox.close();
                inbox.try_recv().ok()
            });
            Some((next?, inbox))
        });
        let serve = async |Batch { operation, requests, mut reply }: Batch| {
            let work = requests
                .iter()
                .map(|request| answer_one(&tested, &conditions[&request.cell_repeat], operation, request))
                .collect();
            let answers = tokio::select! {
                answers = run_concurrently(work, tested.at_once) => Some(answers),
                () = reply.closed() => None,
            };
            let checked = pool.check_servers().await.and(tracker.save_usage(&self.context.store, &run.id).await);
            if let Some(answers) = answers {
                let _gone = reply.send(checked.and(answers));
            }
        };
        batches.for_each_concurrent(None, serve).await;
        // Nobody is left to report an error to. A change of weights is recorded in the store, and fails the next
        // session.
        let _recorded = (pool.deactivate(model).await, tracker.save_usage(&self.context.store, &run.id).await);
        pool.unload_all().await;
    }

    async fn load_pool<'a>(
        &'a self,
        run: &'a Run,
        model: &String,
        tracker: &'a ProgressTracker,
    ) -> Result<ModelPool<'a>> {
        let recorded = run
            .provenance
            .as_ref()
            .ok_or_else(|| Error::Input(format!("run {} has not started yet; wait for it", run.id)))?;
        let inputs = RunInputs::gather(&self.context, run, vec![model.clone()], Purpose::Script, tracker).await?;
        if let Some(name) = inputs.changed_since(recorded) {
            return Err(Error::Input(format!(
                "`{name}` is no longer what run {} was computed from; run its experiment again",
                run.id
            )));
        }
        let mut pool = ModelPool::new(&self.context, run, inputs, tracker);
        pool.activate(model).await.map(|()| pool)
    }
}

async fn answer_one(
    tested: &TestedModel<'_>,
    condition: &OnceCell<PreparedCondition>,
    operation: Operation,
    request: &Request,
) -> Result<(usize, Response)> {
    let Request { index, body, trace, cell_repeat } = request;
    let answer = async {
        let (condition, mut item) = (
            condition.get_or_try_init(|| tested.prepare_condition(*cell_repeat)).await?,
            trace.as_ref().map(Trace::shown_item).unwrap_or_default(),
        );
        let last = body.messages.iter().flatten().last().map(|message| &message.content);
        item.question = body.question.as_ref().or(last).cloned().unwrap_or(item.question);
        let examples = condition.examples_for(&item, &tested.roles).await?;
        let context = condition.apply(tested.base_context(cell_repeat.0), &examples);
        Ok(match operation {
            Operation::Generate => Response::Generate(context.custom_generate(body, trace.as_ref()).await?),
            Operation::ReadOut => Response::ReadOut(context.custom_read_out(body, trace.as_ref()).await?),
        })
    };
    Ok((*index, answer.await.map_err(|error: Error| error.prefixed(format!("request {index}")))?))
}
