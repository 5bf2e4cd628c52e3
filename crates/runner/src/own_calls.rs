//! Answers a script's `generate` and `readout` requests with a run's models, conditions and response cache.
//!
//! Each model is served by a session on its own thread. It stays loaded between requests, until it has been idle for a
//! while.

use crate::{Workbench, cast::Cast, inputs::Inputs, tracker::Tracker, wave::Turn};
use domain::{
    Error, Result,
    api::custom_test::{CustomRequest, GenerateResponse, ReadoutResponse},
    error::{Context, unknown},
    experiment::{BASELINE, Cell},
    results::run::Run,
    trace::Trace,
};
use futures::{StreamExt, stream};
use methods::interventions::{PreparedCondition, in_order};
use std::{
    collections::{BTreeMap, HashMap},
    sync::{Mutex, PoisonError},
    time::Duration,
};
use tokio::sync::{OnceCell, mpsc, oneshot};

const MOST_REQUESTS: usize = 10_000;
const IDLE: Duration = Duration::from_secs(120);

/// The open sessions, by run id and model name.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<(String, String), Session>>);

struct Session {
    jobs: mpsc::UnboundedSender<Job>,
    is_local: bool,
}

#[derive(Clone, Copy)]
enum Verb {
    Generate,
    ReadOut,
}

enum Answered {
    Generated(GenerateResponse),
    Read(ReadoutResponse),
}

struct Request {
    /// The request's index in its batch.
    index: usize,
    ask: CustomRequest,
    trace: Option<Trace>,
    /// The cell and the repeat whose condition applies.
    arm: (usize, usize),
}

struct Job {
    verb: Verb,
    requests: Vec<Request>,
    reply: oneshot::Sender<Result<Vec<(usize, Answered)>>>,
}

impl Workbench {
    pub async fn generate(&self, id: &str, asks: Vec<CustomRequest>) -> Result<Vec<GenerateResponse>> {
        let answers = self.answer(id, Verb::Generate, asks).await?.into_iter();
        Ok(answers.filter_map(|own| if let Answered::Generated(own) = own { Some(own) } else { None }).collect())
    }

    pub async fn read_out(&self, id: &str, asks: Vec<CustomRequest>) -> Result<Vec<ReadoutResponse>> {
        let answers = self.answer(id, Verb::ReadOut, asks).await?.into_iter();
        Ok(answers.filter_map(|own| if let Answered::Read(own) = own { Some(own) } else { None }).collect())
    }

    async fn answer(&self, id: &str, verb: Verb, asks: Vec<CustomRequest>) -> Result<Vec<Answered>> {
        let run = self.run(id).await?;
        if run.spec.experiment.imported.is_some() {
            return Err(Error::Input(format!(
                "run {id} was imported, and has no model; first run one on datasets = [\"run:{id}\"]"
            )));
        } else if asks.len() > MOST_REQUESTS {
            return Err(Error::Input(format!("a batch holds at most {MOST_REQUESTS} requests; send them in parts")));
        }
        self.admit(&run).await?;
        let run = self.with_copies(&run).await?;
        let (cells, mut by_model) = (run.spec.experiment.cells(), BTreeMap::<&String, Vec<Request>>::new());
        for (index, ask) in asks.into_iter().enumerate() {
            let request = self
                .request(&run, &cells, index, ask)
                .await
                .map_err(|error| error.about(format!("request {index}")))?;
            by_model.entry(&cells[request.arm.0].model).or_default().push(request);
        }
        let mut answers = Vec::new();
        for (model, requests) in by_model {
            let (reply, answered) = oneshot::channel();
            self.hand_over(&run, model, Job { verb, requests, reply });
            answers.extend(answered.await.or_failure("the model stopped; send the requests again")??);
        }
        answers.sort_by_key(|(index, _)| *index);
        Ok(answers.into_iter().map(|(_, answer)| answer).collect())
    }

    async fn request(&self, run: &Run, cells: &[Cell], index: usize, ask: CustomRequest) -> Result<Request> {
        let trace = if let Some(id) = &ask.trace { Some(self.trace_by_id(&run.id, id).await?) } else { None };
        let (experiment, own) = (&run.spec.experiment, trace.as_ref().map(|trace| &trace.cell));
        let conditions = experiment.conditions();
        let choose = |key: &str, given: Option<&String>, known: Vec<&str>| match given {
            Some(name) if known.contains(&name.as_str()) => Ok(name.clone()),
            Some(name) => Err(Error::Input(unknown(key, name, known))),
            None if key == "model" && known.len() > 1 => {
                Err(Error::Input(format!("name a `model`: one of {}", known.join(", "))))
            }
            None => Ok(if key == "condition" { BASELINE } else { known[0] }.to_string()),
        };
        let cell = Cell {
            model: choose(
                "model",
                ask.model.as_ref().or(own.map(|cell| &cell.model)),
                experiment.models.iter().map(String::as_str).collect(),
            )?,
            dataset: choose(
                "dataset",
                ask.dataset.as_ref().or(own.map(|cell| &cell.dataset)),
                experiment.datasets.iter().map(String::as_str).collect(),
            )?,
            condition: choose(
                "condition",
                ask.condition.as_ref().or(own.map(|cell| &cell.condition)),
                conditions.iter().map(|own| &*own.name).collect(),
            )?,
        };
        if own.is_some_and(|own| own.dataset != cell.dataset) {
            return Err(Error::Input("a trace is put as its own dataset is; remove `dataset`".into()));
        }
        let repeat =
            ask.repeat.or(trace.as_ref().filter(|trace| trace.cell == cell).map(|trace| trace.repeat)).unwrap_or(0);
        let repeats = conditions.iter().find(|own| own.name == cell.condition).map_or(1, |own| own.repeats());
        if repeat >= repeats {
            return Err(Error::Input(format!("`repeat` must be below {repeats} under `{}`", cell.condition)));
        }
        Ok(Request { index, ask, trace, arm: (cells.iter().position(|other| *other == cell).unwrap_or(0), repeat) })
    }

    /// Sends a batch to the model's session, starting one if necessary. Starting a local model's session closes any
    /// other local one, so that only one stays in memory.
    fn hand_over(&self, run: &Run, model: &String, mut job: Job) {
        let (mut sessions, key) =
            (self.sessions.0.lock().unwrap_or_else(PoisonError::into_inner), (run.id.clone(), model.clone()));
        if let Some(session) = sessions.get(&key) {
            let Err(unsent) = session.jobs.send(job) else { return };
            job = unsent.0;
        }
        let (is_local, (jobs, inbox)) = (!run.spec.endpoints.contains_key(model), mpsc::unbounded_channel());
        sessions.retain(|_, other| !(other.jobs.is_closed() || is_local && other.is_local));
        let _open = jobs.send(job);
        sessions.insert(key, Session { jobs, is_local });
        let (workbench, run, model, runtime) =
            (self.clone(), run.clone(), model.clone(), tokio::runtime::Handle::current());
        std::thread::spawn(move || runtime.block_on(workbench.hold_session(&run, &model, inbox)));
    }

    async fn hold_session(&self, run: &Run, model: &String, mut inbox: mpsc::UnboundedReceiver<Job>) {
        let tracker = Tracker::default();
        let mut cast = match self.cast_for(run, model, &tracker).await {
            Ok(cast) => cast,
            Err(error) => {
                inbox.close();
                while let Some(job) = inbox.recv().await {
                    let _gone = job.reply.send(Err(error.clone()));
                }
                return drop(self.settle_usage(&run.id, &tracker).await);
            }
        };
        let turn = cast.turn(model, None);
        let arms = (0..turn.grid.cells.len())
            .flat_map(|cell| (0..turn.grid.condition(cell).repeats()).map(move |repeat| (cell, repeat)));
        let rigs: HashMap<(usize, usize), OnceCell<PreparedCondition>> =
            arms.map(|arm| (arm, OnceCell::new())).collect();
        let jobs = stream::unfold(inbox, async |mut inbox| {
            let next = tokio::time::timeout(IDLE, inbox.recv()).await.unwrap_or_else(|_| {
                inbox.close();
                inbox.try_recv().ok()
            });
            Some((next?, inbox))
        });
        let serve = async |Job { verb, requests, mut reply }: Job| {
            let work = requests.iter().map(|request| answer_one(&turn, &rigs[&request.arm], verb, request)).collect();
            let answers =
                tokio::select! { answers = in_order(work, turn.at_once) => Some(answers), () = reply.closed() => None };
            let settled = cast.check_servers().await.and(self.settle_usage(&run.id, &tracker).await);
            if let Some(answers) = answers {
                let _gone = reply.send(settled.and(answers));
            }
        };
        jobs.for_each_concurrent(None, serve).await;
        // Nobody is left to report an error to. A change of weights is recorded in the store, and fails the next
        // session.
        let _recorded = (cast.leave(model).await, self.settle_usage(&run.id, &tracker).await);
        cast.dismiss().await;
    }

    async fn cast_for<'a>(&'a self, run: &'a Run, model: &String, tracker: &'a Tracker) -> Result<Cast<'a>> {
        let recorded = run
            .provenance
            .as_ref()
            .ok_or_else(|| Error::Input(format!("run {} has not started yet; wait for it", run.id)))?;
        let inputs = Inputs::gather(self, run, vec![model.clone()], tracker).await?;
        if let Some(name) = inputs.changed_since(recorded) {
            return Err(Error::Input(format!(
                "`{name}` is no longer what run {} was computed from; run its experiment again",
                run.id
            )));
        }
        let mut cast = Cast::new(self, run, inputs, tracker);
        cast.enter(model).await.map(|()| cast)
    }
}

async fn answer_one(
    turn: &Turn<'_>,
    rig: &OnceCell<PreparedCondition>,
    verb: Verb,
    request: &Request,
) -> Result<(usize, Answered)> {
    let Request { index, ask, trace, arm } = request;
    let answer = async {
        let (rig, mut item) =
            (rig.get_or_try_init(|| turn.rig(*arm)).await?, trace.as_ref().map(Trace::shown_item).unwrap_or_default());
        let last = ask.messages.iter().flatten().last().map(|message| &message.content);
        item.question = ask.question.as_ref().or(last).cloned().unwrap_or(item.question);
        let examples = rig.examples_for(&item, &turn.aides).await?;
        let subject = rig.subject(turn.base(arm.0), &examples);
        Ok(match verb {
            Verb::Generate => Answered::Generated(subject.custom_generate(ask, trace.as_ref()).await?),
            Verb::ReadOut => Answered::Read(subject.custom_read_out(ask, trace.as_ref()).await?),
        })
    };
    Ok((*index, answer.await.map_err(|error: Error| error.about(format!("request {index}")))?))
}
