//! Divides a device's memory among the weights, a pass's working space and the KV cache, before anything is loaded.

use super::training::TrainingNeeds;
use crate::{
    backends::{CANDLE_SCRATCH_BYTES, Device},
    config::Config,
    gguf,
    kernels::cuda::padded_width,
    layers,
    model::ModelMetadata,
    scheduler::Limits,
};
use cpu_kernels::Format;
use domain::{Error, Result, experiment::cost::Memory, humanize::format_bytes};

/// Memory for the program itself, the tokenizer and the store.
const PROGRAM_BYTES: f64 = 200e6;

/// On a CPU, the KV cache gets at least this many bytes and this many tokens, where memory allows.
const CPU_CACHE: (f64, usize) = (1024.0 * 1024.0 * 1024.0, 12_288);

/// On a CPU, training keeps at most this many bytes of activations for the backward pass.
const CPU_TAPE: f64 = 1e9;

/// On CUDA, a forward pass computes at most this many tokens.
pub const CUDA_TOKENS_PER_PASS: usize = 4096;
/// On CUDA, logits are computed for this many positions at a time.
pub const CUDA_POSITIONS: usize = 256;

/// Memory for cuBLAS's code and scratch space, and for attention's partial results.
const CUDA_SCRATCH_BYTES: f64 = 800e6;

/// The size of one weight in MXFP4, with its share of a scale.
pub const MXFP4_BYTES: f64 = Format::Mxfp4.block_bytes() as f64 / Format::Mxfp4.block_weights() as f64;

/// When memory is short, the limit on the tokens of a forward pass is halved, but only while it exceeds this number.
const MIN_TOKENS_PER_PASS: usize = 32;

/// How to load a model. Only `device` can change a result; the other options change speed and memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct LoadOptions {
    pub device: Device,
    /// Memory for the KV cache. If it is `None`, the cache is sized from the free memory.
    pub cache_bytes: Option<u64>,
    /// A limit on the cached tokens, for when another model needs the rest of the memory.
    pub max_cached_tokens: Option<usize>,
    /// Overrides the amount of free memory that the device reports.
    pub free_bytes: Option<u64>,
    /// Overrides the device's default limit on the tokens of a forward pass.
    pub tokens_per_pass: Option<usize>,
    /// The length in tokens of the longest request, which the cache must be able to hold.
    pub longest: usize,
    /// Set if the model is to be trained.
    pub training: Option<TrainingNeeds>,
}

/// How a model's memory is divided, and the limits that follow for the scheduler and for training.
pub struct Budget {
    pub memory: Memory,
    pub(crate) limits: Limits,
    pub(crate) bytes_per_token: usize,
    /// Logits are computed for this many positions at a time, which bounds their memory.
    pub(crate) positions: usize,
    /// Memory for the activations that a backward pass needs. Those that do not fit are recomputed.
    pub(crate) tape_bytes: usize,
}

impl Budget {
    /// Plans the memory. If the model cannot fit, the error says what to change.
    pub fn new(metadata: &ModelMetadata, options: &LoadOptions) -> Result<Self> {
        let LoadOptions { device, cache_bytes, .. } = *options;
        let (config, free) = (&metadata.config, options.free_bytes.map_or_else(|| device.free_bytes(), Ok)? as f64);
        let (weights, per_token) = (weight_bytes(metadata, device), bytes_per_token(metadata, device));
        let longest = options.longest.clamp(1, config.context);
        let min_cache = longest as f64 * per_token;
        if cache_bytes.is_some_and(|bytes| (bytes as f64) < min_cache) {
            return Err(Error::Input(too_small(longest, per_token as usize)));
        }

        let needed = weights + cache_bytes.map_or(min_cache, |bytes| bytes as f64);
        let training = options.training.map_or(0.0, |needs| needs.working_bytes(config, metadata.dtype, device));
        let working_bytes = |config, device, tokens| working_bytes(config, device, tokens) + training;
        let mut tokens_per_pass = options.tokens_per_pass.unwrap_or(match device {
            Device::Cuda(_) => CUDA_TOKENS_PER_PASS,
            Device::Metal => 2048,
            _ => 288,
        });
        while tokens_per_pass > MIN_TOKENS_PER_PASS && needed + working_bytes(config, device, tokens_per_pass) > free {
            tokens_per_pass /= 2;
        }
        let working = working_bytes(config, device, tokens_per_pass);
        if needed + working > free {
            let advice = match cache_bytes {
                _ if weights + working > free && weights + working - training <= free => {
                    "training takes most of the working space; choose a smaller model, or a device with more memory"
                        .into()
                }
                _ if weights + working > free => what_would_fit(metadata, device, free - working - min_cache),
                Some(_) => "lower THROUGHLINE_CACHE_MB, or unset it".into(),
                None => "lower `max_tokens`, or free some memory".into(),
            };
            let [all, weights, cache, free] =
                [needed + working, weights, needed - weights, free].map(|bytes| format_bytes(bytes as u64));
            return Err(Error::Input(format!(
                "it needs {all} of memory ({weights} of weights, {cache} of cache, and working space), but {free} is \
                 free; {advice}"
            )));
        }

        let max_tape = options.training.map_or(0.0, |needs| needs.tape_bytes(config, device));
        let tape =
            max_tape.min(0.25 * (free - needed - working)).min(if device.is_gpu() { f64::MAX } else { CPU_TAPE });
        let (working, spare) = (working + tape, free - weights - working - tape);
        let cache = match cache_bytes {
            Some(bytes) => bytes as f64,
            // Metal's buffers may be rounded up to twice their size.
            None if device == Device::Metal => 0.45 * spare,
            None if device.is_gpu() => 0.9 * spare,
            // Main memory is shared with other programs, so the cache takes only what it is likely to use.
            None => CPU_CACHE.0.max(CPU_CACHE.1.max(8 * longest) as f64 * per_token).min(0.6 * spare),
        };
        // No run needs more slots than 64 long sequences take. The second limit keeps a layer's cache within 2^31
        // values, because candle's kernels use 32-bit indexes.
        let max_slots = (64 * longest.max(config.context.min(8192)))
            .min((1 << 31) / (2 * config.heads.key_value * config.heads.width).max(config.hidden));
        let slots = ((cache / per_token) as usize)
            .min(max_slots)
            .min(options.max_cached_tokens.unwrap_or(max_slots))
            .max(longest);
        let [weights, working, cache, free] =
            [weights, working, slots as f64 * per_token, free].map(|bytes| bytes as u64);
        Ok(Self {
            memory: Memory { weights, working, cache, free, cache_tokens: slots as u64 },
            limits: Limits {
                slots,
                tokens_per_pass,
                busy_rows: busy_rows(config, device),
                long_after: config.long_after(),
            },
            bytes_per_token: per_token as usize,
            positions: positions(device),
            tape_bytes: tape as usize,
        })
    }
}

/// Advice for a model whose weights need more than `room` bytes.
fn what_would_fit(metadata: &ModelMetadata, device: Device, room: f64) -> String {
    /// The usual bits a weight of llama.cpp's common files.
    const GGUF_BITS: [(&str, f64); 3] = [("Q8_0", 8.5), ("Q6_K", 6.6), ("Q4_K_M", 5.0)];
    let config = &metadata.config;
    let embeddings = (config.vocabulary * config.hidden) as f64 * if config.tied_embeddings { 1.0 } else { 2.0 };
    let weights = layers::matrix_sizes(config).sum::<f64>() + embeddings;
    let fitting =
        GGUF_BITS.into_iter().find(|(_, bits)| weights * bits / 8.0 <= room && gguf::supports(config.model_type));
    match fitting.filter(|_| device == Device::Cpu) {
        Some((name, bits)) => format!(
            "a GGUF file of this model in {name} would fit, at about {}; or choose a smaller model",
            format_bytes((weights * bits / 8.0) as u64)
        ),
        None if device.is_gpu() && metadata.quantised.as_ref().is_some_and(|quantised| quantised.bytes <= room) => {
            "a GPU widens quantised weights to 16 bits; set THROUGHLINE_DEVICE=cpu, or choose a smaller model".into()
        }
        None if room < 1e8 => "choose a smaller model, or a device with more memory".into(),
        None => format!(
            "choose a smaller model, with at most {} of weights, or a device with more memory",
            format_bytes(room as u64)
        ),
    }
}

/// The message for a request that is longer than the KV cache.
pub fn too_small(tokens: usize, bytes_per_token: usize) -> String {
    format!(
        "a request of up to {tokens} tokens does not fit the cache; lower `max_tokens`, or set THROUGHLINE_CACHE_MB to \
         at least {}",
        (tokens as f64 * bytes_per_token as f64 / f64::from(1 << 20)).ceil(),
    )
}

/// The memory that the weights take on `device`. The CPU keeps quantised weights small, and CUDA keeps experts in
/// MXFP4. On Metal, candle rounds every buffer up to a power of two.
fn weight_bytes(metadata: &ModelMetadata, device: Device) -> f64 {
    let in_mxfp4 = match (device, &metadata.quantised) {
        (Device::Cpu, Some(quantised)) => return quantised.bytes,
        (Device::Cuda(_), Some(quantised)) => quantised.mxfp4_expert_weights,
        _ => 0.0,
    };
    let (config, size) = (&metadata.config, metadata.dtype.size_in_bytes() as f64);
    let embedding = config.vocabulary as f64 * config.hidden as f64;
    let allocated = |bytes: f64| if device == Device::Metal { bytes.log2().ceil().exp2() } else { bytes };
    let layers: f64 = layers::matrix_sizes(config).map(|weights| allocated(size * weights)).sum();
    let head = allocated(embedding * if matches!(device, Device::Cpu | Device::Cuda(_)) { size } else { 4.0 });
    layers - in_mxfp4 * (size - MXFP4_BYTES)
        + head
        + if config.tied_embeddings { 0.0 } else { allocated(size * embedding) }
}

/// The size of one cache slot: a token's keys and values in every layer, and its final hidden state.
fn bytes_per_token(metadata: &ModelMetadata, device: Device) -> f64 {
    let (Config { layers, heads, hidden, cache_type, .. }, size) = (&metadata.config, metadata.dtype.size_in_bytes());
    let (head, state) = match device {
        Device::Cpu => (cache_type.vector_bytes(heads.width), 4 * hidden),
        Device::Cuda(_) => (size * padded_width(heads.width), size * hidden),
        _ => (size * heads.width, 4 * hidden),
    };
    layers.len() as f64 * (2 * heads.key_value * head) as f64 + state as f64
}

/// The number of generating sequences beyond which the device gets little faster. A few cores reach that with few rows
/// of a large dense model. A GPU is taken never to reach it.
fn busy_rows(config: &Config, device: Device) -> usize {
    const LARGE: f64 = 1e9;
    match device {
        _ if device.is_gpu() => usize::MAX,
        _ if config.has_experts() || layers::active_weights(config) < LARGE => device.batch_size(),
        _ => (3 * rayon::current_num_threads()).clamp(12, device.batch_size()),
    }
}

fn positions(device: Device) -> usize {
    if matches!(device, Device::Cuda(_)) { CUDA_POSITIONS } else { 96 }
}

fn working_bytes(config: &Config, device: Device, tokens_per_pass: usize) -> f64 {
    let activations = tokens_per_pass * layers::activation_width(config);
    let bytes = 4.0 * (activations + positions(device) * config.vocabulary) as f64;
    match device {
        Device::Cpu => PROGRAM_BYTES + bytes,
        Device::Cuda(_) => CUDA_SCRATCH_BYTES + bytes,
        // candle allocates a new tensor for every operation, so it is allowed three times the memory for activations.
        _ => PROGRAM_BYTES + 3.0 * bytes + CANDLE_SCRATCH_BYTES as f64,
    }
}
