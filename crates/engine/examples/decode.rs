//! Times prefill and decoding in this engine and in candle-transformers' stock Llama, on the same prompts.
//!
//! `cargo run --release --package throughline-engine --features stock-llama --example decode`

use candle_core::{D, DType, Device, Tensor};
use candle_transformers::models::llama::{Cache, Llama, LlamaConfig};
use domain::model::{GenerateRequest, Model};
use futures::future::try_join_all;
use std::{path::Path, time::Instant};
use throughline_engine::{Checkpoint, LoadOptions, LocalModel, ModelMetadata};
use tokenizers::Tokenizer;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const STEPS: usize = 64;
const REPEATS: usize = 3;

struct Timing {
    prefill_seconds: f64,
    decode_seconds: f64,
    texts: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let folder = fetch::Hub::from_env()?.snapshot(MODEL, |_| Ok(()), &|_| ()).await?.folder;
    let tokenizer = Tokenizer::from_file(folder.join("tokenizer.json"))?;
    println!(
        "{MODEL}, {} threads, {STEPS} steps; tokens a second, the median of {REPEATS}",
        rayon::current_num_threads()
    );
    println!("{:>4} {:>8} {:>8} {:>8} {:>6}  same text", "rows", "phase", "ours", "stock", "ratio");
    for rows in [1, 16] {
        // The prompts have equal lengths, which the stock model needs. Their first tokens differ, so there is no prefix
        // to share.
        let counting =
            |row: u8| (100..116).map(|number| format!(" {},", number + 20 * u32::from(row))).collect::<String>();
        let prompts: Vec<String> =
            (0..rows).map(|row| format!("{}:{}", char::from(b'A' + row), counting(row))).collect();
        let ids = prompts
            .iter()
            .map(|prompt| Ok(tokenizer.encode(prompt.as_str(), false)?.get_ids().to_vec()))
            .collect::<Result<Vec<_>>>()?;
        let (mut our_runs, mut stock_runs) = (Vec::new(), Vec::new());
        for _ in 0..REPEATS {
            our_runs.push(ours(&folder, &prompts).await?);
            stock_runs.push(stock(&folder, &ids, &tokenizer)?);
        }
        let same = our_runs[0].texts == stock_runs[0].texts;
        let report = |phase: &str, tokens: usize, seconds: fn(&Timing) -> f64| {
            let [ours, stock] = [&our_runs, &stock_runs].map(|runs| {
                let mut times: Vec<f64> = runs.iter().map(seconds).collect();
                times.sort_by(f64::total_cmp);
                (tokens * ids.len()) as f64 / times[REPEATS / 2]
            });
            println!("{rows:>4} {phase:>8} {ours:>8.0} {stock:>8.0} {:>6.1}  {same}", ours / stock);
        };
        report("prefill", ids[0].len(), |timing| timing.prefill_seconds);
        report("decode", STEPS, |timing| timing.decode_seconds);
    }
    Ok(())
}

async fn ours(folder: &Path, prompts: &[String]) -> Result<Timing> {
    let model =
        LocalModel::load(Checkpoint::open(ModelMetadata::open(folder, chrono::Utc::now())?)?, LoadOptions::default())?;
    let generate = async |max_tokens| {
        let request = |prompt: &String| GenerateRequest {
            prompt: prompt.as_str().into(),
            max_tokens,
            ..GenerateRequest::default()
        };
        let (requests, started) = (prompts.iter().map(request).collect::<Vec<_>>(), Instant::now());
        let generations = try_join_all(requests.iter().map(|request| model.generate(request))).await;
        generations.map(|generations| (started.elapsed().as_secs_f64(), generations))
    };
    let (prefill_seconds, _) = generate(1).await?;
    // The first call left the prompts in the prefix cache, so this call times decoding alone.
    let (decode_seconds, generations) = generate(STEPS + 1).await?;
    if generations.iter().any(|generation| !generation.cut_short) {
        return Err("a row ended early, so the two would not do the same work".into());
    }
    Ok(Timing {
        prefill_seconds,
        decode_seconds,
        texts: generations.into_iter().map(|generation| generation.text).collect(),
    })
}

/// Runs the stock model in f32, because candle cannot multiply bf16 matrices on a CPU.
fn stock(folder: &Path, prompts: &[Vec<u32>], tokenizer: &Tokenizer) -> Result<Timing> {
    let config = serde_json::from_slice::<LlamaConfig>(&std::fs::read(folder.join("config.json"))?)?.into_config(false);
    let weights = candle_core::safetensors::load(folder.join("model.safetensors"), &Device::Cpu)?;
    let model = Llama::load(candle_nn::VarBuilder::from_tensors(weights, DType::F32, &Device::Cpu), &config)?;
    let mut cache = Cache::new(true, DType::F32, &config, &Device::Cpu)?;
    let mut next = |input: &Tensor, position| model.forward(input, position, &mut cache)?.argmax_keepdim(D::Minus1);

    let started = Instant::now();
    let mut chosen = vec![next(&Tensor::new(prompts.to_vec(), &Device::Cpu)?, 0)?];
    let prefill_seconds = started.elapsed().as_secs_f64();
    let started = Instant::now();
    for step in 0..STEPS {
        chosen.push(next(&chosen[step], prompts[0].len() + step)?);
    }
    let decode_seconds = started.elapsed().as_secs_f64();
    let rows = Tensor::cat(&chosen, 1)?.to_vec2::<u32>()?;
    Ok(Timing {
        prefill_seconds,
        decode_seconds,
        texts: rows.iter().map(|ids| tokenizer.decode(ids, false)).collect::<Result<_>>()?,
    })
}
