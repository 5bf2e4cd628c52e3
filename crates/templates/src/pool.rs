//! The parent's pool of child processes that render templates. A child is reused until a template crashes it or times
//! out.

use crate::{RenderError, child::MAX_MEMORY};
use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Child, ChildStdin, Command, Stdio},
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError},
    },
    thread,
    time::Duration,
};
use tokio::runtime::{Handle, RuntimeFlavor};

/// The time limit for one rendering. Real templates take less than a millisecond.
const MAX_SECONDS: u32 = 10;

/// The wait is counted in short ticks and not by the clock, so that time spent suspended is not blamed on the template.
const TICKS_PER_SECOND: u32 = 50;

const MAX_IDLE: usize = 8;

static POOL: OnceLock<Pool> = OnceLock::new();

/// Makes all later rendering happen in child processes. Each child is this same program, started with `argument`, on
/// which it must call [`crate::serve`].
pub fn isolate(argument: &'static str) {
    POOL.get_or_init(|| Pool { argument, idle: Mutex::default() });
}

pub fn get() -> Option<&'static Pool> {
    POOL.get()
}

pub struct Pool {
    argument: &'static str,
    idle: Mutex<Vec<Renderer>>,
}

impl Pool {
    /// `setup` and `request` are each one line of JSON.
    pub fn render(&self, setup: &str, request: &str) -> Result<String, RenderError> {
        let mut reused = self.idle().pop();
        loop {
            let is_new = reused.is_none();
            let mut renderer = reused.take().map_or_else(|| Renderer::start(self.argument), Ok).map_err(|error| {
                RenderError::Stopped(format!("the process that renders templates cannot be started ({error})"))
            })?;
            let problem = match renderer.ask(setup, request) {
                Ok(answer) => {
                    let mut idle = self.idle();
                    if idle.len() < MAX_IDLE {
                        idle.push(renderer);
                    }
                    drop(idle);
                    return serde_json::from_str(&answer)
                        .map_err(|error| RenderError::Stopped(format!("its result cannot be read ({error})")))?;
                }
                Err(RecvTimeoutError::Timeout) => format!("it takes more than {MAX_SECONDS} seconds"),
                // A reused child may have been killed while it was idle, so try again with a new one.
                Err(RecvTimeoutError::Disconnected) if !is_new => continue,
                Err(RecvTimeoutError::Disconnected) => {
                    format!("it needs more than {} MiB of memory, or nests too deeply", MAX_MEMORY >> 20)
                }
            };
            return Err(RenderError::Stopped(problem));
        }
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Renderer>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Renderer {
    process: Child,
    requests: ChildStdin,
    answers: Receiver<String>,
}

impl Renderer {
    fn start(argument: &str) -> io::Result<Self> {
        // On Linux, this path still works after the program's file has been replaced.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        // Drop `LD_PRELOAD`, because a preloaded sanitizer or profiler reserves more than the child's memory limit.
        command.arg(argument).env("RUST_BACKTRACE", "0").env_remove("LD_PRELOAD");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // A separate process group keeps Ctrl-C from reaching the child. The parent would otherwise blame the template
        // for the child's exit.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut process = command.spawn()?;
        let (requests, output) = process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, answers) = mpsc::channel();
        let renderer = Self { process, requests, answers };
        let forward =
            move || BufReader::new(output).lines().map_while(Result::ok).try_for_each(|line| sender.send(line));
        thread::Builder::new().spawn(forward).map(|_| renderer)
    }

    fn ask(&mut self, setup: &str, request: &str) -> Result<String, RecvTimeoutError> {
        let sent = [setup, request].iter().try_for_each(|line| self.requests.write_all(line.as_bytes()));
        sent.map_err(|_| RecvTimeoutError::Disconnected)?;
        let tick = || match self.answers.recv_timeout(Duration::from_secs(1) / TICKS_PER_SECOND) {
            Err(RecvTimeoutError::Timeout) => None,
            outcome => Some(outcome),
        };
        let rest = || (1..MAX_SECONDS * TICKS_PER_SECOND).find_map(|_| tick());
        tick().or_else(|| without_blocking_tasks(rest)).unwrap_or(Err(RecvTimeoutError::Timeout))
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Tells tokio that this thread will block, so that a server's other requests go on while this one waits for a slow
/// template.
fn without_blocking_tasks<T>(wait: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
        _ => wait(),
    }
}
