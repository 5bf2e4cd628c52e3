//! Compares a real llama-server with Throughline's engine, on SmolLM2-135M-Instruct in f32.

use crate::{Lab, cuts, skip};
use std::{
    env,
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::Duration,
};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _gone = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "slow: run scripts/test --slow"]
fn early_answering_through_llama_server_agrees_with_the_engine() {
    let Ok(weights) = env::var("THROUGHLINE_GGUF") else { return skip("THROUGHLINE_GGUF is not set") };
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("llama-server");
    command.args(["--model", &weights, "--host", "127.0.0.1", "--port", &address.port().to_string()]);
    command.args("--ctx-size 4096 --parallel 4".split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
    let Ok(mut server) = command.spawn().map(Running) else { return skip("llama-server is not on the PATH") };
    while std::net::TcpStream::connect(address).is_err() {
        assert!(server.0.try_wait().unwrap().is_none(), "llama-server has stopped");
        std::thread::sleep(Duration::from_millis(50));
    }

    let lab = Lab::online();
    let served = format!("{{ url = 'http://{address}/v1', name = 'served', tokenizer = '{MODEL}', concurrency = 4 }}");
    lab.write(
        "e.toml",
        &format!(
            "models = ['{MODEL}', {served}]\ndatasets = ['builtin:sums']\nitems = 10\ngeneration.max_tokens = 48\n{}",
            crate::FORCED
        ),
    );
    let (report, traces) = lab.run();
    assert_eq!(report["protocols"]["served"], "exact");
    let (mut compared, mut widest) = (0, 0.0_f64);
    for (local, served) in traces[..10].iter().zip(&traces[10..]) {
        // Rounding can make the two greedy texts diverge, so only readouts with the same prompt are compared.
        let readouts = cuts(local).into_iter().zip(cuts(served));
        for (local, served) in readouts.filter(|(a, b)| a["prompt"] == b["prompt"]) {
            let gap = |option: usize| {
                (local["probs"][option].as_f64().unwrap() - served["probs"][option].as_f64().unwrap()).abs()
            };
            (compared, widest) = (compared + 1, (0..4).map(gap).fold(widest, f64::max));
        }
    }
    println!("{compared} readouts differ by at most {widest}");
    assert!(compared >= 18 && widest < 0.02, "{compared} readouts differ by up to {widest}");
}
