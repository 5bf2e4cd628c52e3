//! Runs the target named by `FUZZ_TARGET` under libFuzzer. `scripts/fuzz` builds and starts this program.

#![no_main]

use domain::{error::unknown_name, seed::SeededRng};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use std::{env, fs, panic, path::PathBuf, process, sync::LazyLock};
use throughline_fuzz::{ALL, Edit, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    ALL.iter().find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("{}", unknown_name("target", &name, ALL.iter().map(|target| target.name)));
        process::exit(2)
    })
});

fn start() {
    let (seeds, corpus) = (TARGET.seeds(), PathBuf::from(env::var_os("FUZZ_CORPUS").expect("scripts/fuzz sets it")));
    fs::create_dir_all(&corpus).unwrap();
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
    // These libraries panic on some damaged files, and Throughline catches that and reports an error. Do not abort on
    // those panics. One that is not caught still ends the fuzzing run.
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let is_caught = |file: &str| ["/parquet-", "/calamine-", "/bytes-"].iter().any(|name| file.contains(name));
        if !panic.location().is_some_and(|location| is_caught(location.file())) {
            abort(panic);
        }
    }));
}

fuzz_target!(init: start(), |bytes: &[u8]| {
    (TARGET.check)(bytes);
});

fuzz_mutator!(|bytes: &mut [u8], size: usize, max_size: usize, seed: u32| {
    if seed.is_multiple_of(3) {
        return fuzzer_mutate(bytes, size, max_size);
    }
    let mut random = SeededRng::new(&seed);
    let edit = Edit::from([(); 3].map(|()| random.below(1 << 30)));
    let edited = edit.apply(&bytes[..size], TARGET.words);
    let size = edited.len().min(max_size);
    bytes[..size].copy_from_slice(&edited[..size]);
    size
});
