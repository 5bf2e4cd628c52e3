//! Reads llama.cpp's GGUF format, in which one file holds a model's settings, its tokenizer and its weights. `header`
//! parses the file, and `config`, `vocabulary` and `tensors` translate it into what a Hugging Face checkpoint would
//! say.

mod config;
mod header;
mod tensors;
mod vocabulary;

pub use config::supports;
pub use header::Header;
