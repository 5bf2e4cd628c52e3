//! The child processes that render, as their parent sees them. Each is reused until a template ends it.

use crate::{Fault, child::MOST_MEMORY};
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

/// Of one rendering. Real templates take less than a millisecond.
const MOST_SECONDS: u32 = 10;

/// Time is counted in these, so that a process that was suspended does not blame the template.
const TICKS_A_SECOND: u32 = 50;

const MOST_IDLE: usize = 8;

static POOL: OnceLock<Pool> = OnceLock::new();

/// From now on, templates are rendered by this program, started with this argument. It must then call [`crate::serve`].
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
    /// Both are lines of JSON.
    pub fn render(&self, setup: &str, request: &str) -> Result<String, Fault> {
        let mut reused = self.idle().pop();
        loop {
            let is_new = reused.is_none();
            let mut renderer = reused.take().map_or_else(|| Renderer::start(self.argument), Ok).map_err(|error| {
                Fault::Stopped(format!("the process that renders templates cannot be started ({error})"))
            })?;
            let problem = match renderer.ask(setup, request) {
                Ok(answer) => {
                    let mut idle = self.idle();
                    if idle.len() < MOST_IDLE {
                        idle.push(renderer);
                    }
                    drop(idle);
                    return serde_json::from_str(&answer)
                        .map_err(|error| Fault::Stopped(format!("its result cannot be read ({error})")))?;
                }
                Err(RecvTimeoutError::Timeout) => format!("it takes more than {MOST_SECONDS} seconds"),
                // Something else may have ended it while it was idle.
                Err(RecvTimeoutError::Disconnected) if !is_new => continue,
                Err(RecvTimeoutError::Disconnected) => {
                    format!("it needs more than {} MiB of memory, or nests too deeply", MOST_MEMORY >> 20)
                }
            };
            return Err(Fault::Stopped(problem));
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
        // On Linux this name still works when the program's file has been replaced.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = Command::new(program);
        // A preloaded sanitizer or profiler reserves more memory than the child may have.
        command.arg(argument).env("RUST_BACKTRACE", "0").env_remove("LD_PRELOAD");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // Ctrl-C is for the parent, which would otherwise take the child's end for the template's fault.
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
        let tick = || match self.answers.recv_timeout(Duration::from_secs(1) / TICKS_A_SECOND) {
            Err(RecvTimeoutError::Timeout) => None,
            ending => Some(ending),
        };
        let rest = || (1..MOST_SECONDS * TICKS_A_SECOND).find_map(|_| tick());
        tick().or_else(|| without_blocking_tasks(rest)).unwrap_or(Err(RecvTimeoutError::Timeout))
    }
}

impl Drop for Renderer {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// A server's other requests go on while this one waits for a slow template.
fn without_blocking_tasks<T>(wait: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(wait),
        _ => wait(),
    }
}
