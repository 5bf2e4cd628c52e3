//! Divides a device's memory among the weights, a pass's working space and the cache, before anything is loaded.

use crate::{Device, ModelMetadata, config::Config, kernels::cuda::padded_width, neutral, scheduler::Limits, train};
use domain::{Error, Result, experiment::cost::Memory, words::size};

/// The program, the tokenizer and the store.
const PROGRAM_BYTES: f64 = 200e6;

/// On a CPU the cache has at least this much, and room for at least this many tokens, where memory allows.
const CPU_CACHE: (f64, usize) = (1024.0 * 1024.0 * 1024.0, 12_288);

/// On a CPU, training keeps at most this much of a pass's activations.
const CPU_TAPE: f64 = 1e9;

/// On CUDA, the tokens of a pass, and the positions whose logits are computed at a time.
pub const CUDA_TOKENS_PER_PASS: usize = 4096;
pub const CUDA_POSITIONS: usize = 256;

/// The code and the scratch space of cuBLAS, and attention's partial results.
const CUDA_SCRATCH_BYTES: f64 = 800e6;

/// Under pressure a pass shrinks to this many tokens, and no further.
const SMALLEST_PASS: usize = 32;

/// Only the device changes a result. The rest change its cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub device: Device,
    /// Memory for keys and values. Unset, it is sized from what is free.
    pub cache_bytes: Option<u64>,
    /// The most tokens to cache, where another model needs the rest of the memory.
    pub most_cached: Option<usize>,
    /// In place of the device's own count of its free memory.
    pub free_bytes: Option<u64>,
    pub tokens_per_pass: Option<usize>,
    /// The tokens of the longest request, which the cache must hold.
    pub longest: usize,
    /// Set if the model is to be trained.
    pub lessons: Option<TrainingNeeds>,
}

/// The most that any of a model's lessons asks.
#[derive(Clone, Copy, Debug)]
pub struct TrainingNeeds {
    /// The tokens of an example.
    pub longest: usize,
    /// An adapter's, or 0.
    pub rank: usize,
    /// If it is to unlearn, how many steps are retained meanwhile.
    pub retained: Option<usize>,
}

pub struct Budget {
    pub memory: Memory,
    pub(crate) limits: Limits,
    pub(crate) bytes_per_token: usize,
    /// Logits are computed for this many positions at a time, which bounds their memory.
    pub(crate) positions: usize,
    /// For the activations that a backward pass needs. Those that do not fit are computed again.
    pub(crate) tape_bytes: usize,
}

impl Budget {
    /// Refuses a model that cannot fit.
    pub fn new(outline: &ModelMetadata, options: &Options) -> Result<Self> {
        let Options { device, cache_bytes, .. } = *options;
        let (config, free) = (&outline.config, options.free_bytes.map_or_else(|| device.free_bytes(), Ok)? as f64);
        let (weights, per_token) = (weight_bytes(outline, device), bytes_per_token(outline, device));
        let longest = options.longest.clamp(1, config.context);
        let least_cache = longest as f64 * per_token;
        if cache_bytes.is_some_and(|bytes| (bytes as f64) < least_cache) {
            return Err(Error::Input(too_small(longest, per_token as usize)));
        }

        let needed = weights + cache_bytes.map_or(least_cache, |bytes| bytes as f64);
        let training =
            options.lessons.map_or(0.0, |lessons| train::working_bytes(config, outline.dtype, device, lessons));
        let working_bytes = |config, device, tokens| working_bytes(config, device, tokens) + training;
        let mut tokens_per_pass = options.tokens_per_pass.unwrap_or(match device {
            Device::Cuda(_) => CUDA_TOKENS_PER_PASS,
            Device::Metal => 2048,
            _ => 288,
        });
        while tokens_per_pass > SMALLEST_PASS && needed + working_bytes(config, device, tokens_per_pass) > free {
            tokens_per_pass /= 2;
        }
        let working = working_bytes(config, device, tokens_per_pass);
        if needed + working > free {
            let advice = match cache_bytes {
                _ if weights + working > free && weights + working - training <= free => {
                    "training takes most of the working space; choose a smaller model, or a device with more memory"
                }
                _ if weights + working > free => "choose a smaller model, or a device with more memory",
                Some(_) => "lower THROUGHLINE_CACHE_MB, or unset it",
                None => "lower `max_tokens`, or free some memory",
            };
            let [all, weights, cache, free] =
                [needed + working, weights, needed - weights, free].map(|bytes| size(bytes as u64));
            return Err(Error::Input(format!(
                "it needs {all} of memory ({weights} of weights, {cache} of cache, and working space), but {free} is \
                 free; {advice}"
            )));
        }

        let most_tape = options.lessons.map_or(0.0, |lessons| train::tape_bytes(config, device, lessons));
        let tape =
            most_tape.min(0.25 * (free - needed - working)).min(if device.is_gpu() { f64::MAX } else { CPU_TAPE });
        let (working, spare) = (working + tape, free - weights - working - tape);
        let cache = match cache_bytes {
            Some(bytes) => bytes as f64,
            // Its buffers may be rounded up to twice their size.
            None if device == Device::Metal => 0.45 * spare,
            None if device.is_gpu() => 0.9 * spare,
            // Main memory has other users.
            None => CPU_CACHE.0.max(CPU_CACHE.1.max(4 * longest) as f64 * per_token).min(0.6 * spare),
        };
        // No run uses more, and candle's kernels count a layer's values in 32 bits.
        let most = (64 * longest.max(config.context.min(8192)))
            .min((1 << 31) / (2 * config.heads.key_value * config.heads.width).max(config.hidden));
        let slots = ((cache / per_token) as usize).min(most).min(options.most_cached.unwrap_or(most)).max(longest);
        let [weights, working, cache, free] =
            [weights, working, slots as f64 * per_token, free].map(|bytes| bytes as u64);
        Ok(Self {
            memory: Memory { weights, working, cache, free, cache_tokens: slots as u64 },
            limits: Limits { slots, tokens_per_pass, long_after: config.long_after() },
            bytes_per_token: per_token as usize,
            positions: positions(device),
            tape_bytes: tape as usize,
        })
    }
}

pub fn too_small(tokens: usize, bytes_per_token: usize) -> String {
    format!(
        "a request of up to {tokens} tokens does not fit the cache; lower `max_tokens`, or set THROUGHLINE_CACHE_MB to \
         at least {}",
        (tokens as f64 * bytes_per_token as f64 / f64::from(1 << 20)).ceil(),
    )
}

/// On Metal, candle rounds every buffer up to a power of two.
fn weight_bytes(outline: &ModelMetadata, device: Device) -> f64 {
    let (config, size) = (&outline.config, outline.dtype.size_in_bytes() as f64);
    let embedding = config.vocabulary as f64 * config.hidden as f64;
    let held = |bytes: f64| if device == Device::Metal { bytes.log2().ceil().exp2() } else { bytes };
    let layer: f64 = config.layer_matrices().iter().map(|weights| held(size * weights)).sum();
    let head = held(embedding * if matches!(device, Device::Cpu | Device::Cuda(_)) { size } else { 4.0 });
    config.layers.len() as f64 * layer + head + if config.parts.tied_embeddings { 0.0 } else { held(size * embedding) }
}

/// Its keys and values in every layer, and its final state.
fn bytes_per_token(outline: &ModelMetadata, device: Device) -> f64 {
    let (Config { layers, heads, hidden, .. }, size) = (&outline.config, outline.dtype.size_in_bytes());
    let (head, state) = match device {
        Device::Cpu => (4 * heads.width, 4 * hidden),
        Device::Cuda(_) => (size * padded_width(heads.width), size * hidden),
        _ => (size * heads.width, 4 * hidden),
    };
    layers.len() as f64 * (2 * heads.key_value * head) as f64 + state as f64
}

fn positions(device: Device) -> usize {
    if matches!(device, Device::Cuda(_)) { CUDA_POSITIONS } else { 96 }
}

fn working_bytes(config: &Config, device: Device, tokens_per_pass: usize) -> f64 {
    let activations = tokens_per_pass * (3 * config.intermediate + 2 * config.heads.projected() + 4 * config.hidden);
    let bytes = 4.0 * (activations + positions(device) * config.vocabulary) as f64;
    match device {
        Device::Cpu => PROGRAM_BYTES + bytes,
        Device::Cuda(_) => CUDA_SCRATCH_BYTES + bytes,
        // Each of candle's operations makes a new tensor.
        _ => PROGRAM_BYTES + 3.0 * bytes + neutral::SCRATCH_BYTES as f64,
    }
}
