//! Runs a test of the CUDA backend with no GPU: `libraries.cpp` stands in for NVIDIA's libraries, and runs the kernels'
//! own source on the host under AddressSanitizer. With `THROUGHLINE_TEST_GPU=1` the same tests use the real GPU.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    path::PathBuf,
    process::Command,
    sync::LazyLock,
};

const FILES: [(&str, &str); 4] = [
    ("libraries.cpp", include_str!("libraries.cpp")),
    ("halves.h", include_str!("halves.h")),
    ("intrinsics.h", include_str!("intrinsics.h")),
    ("threads.h", include_str!("threads.h")),
];

const FLAGS: &str = "-std=c++20 -O1 -g1 -shared -fPIC -fno-gnu-unique -fvisibility-inlines-hidden -fno-strict-aliasing -fcf-protection=none \
    -fsanitize=address,alignment,bounds,signed-integer-overflow -fno-sanitize-recover=all \
    -Wall -Wextra -Werror -Wno-unknown-pragmas -Wno-sign-compare -Wno-clobbered";

/// Runs `test` in a child process that has the emulator's libraries and these environment variables, and returns what
/// that process wrote to standard error. Returns `None` if the test ran in this process or was skipped.
pub fn on_a_gpu(variables: &[(&str, &str)], test: impl FnOnce()) -> Option<String> {
    let case = format!("{variables:?}");
    if let Ok(wanted) = env::var("EMULATOR_CASE") {
        return (wanted == case).then(test).and(None);
    }
    if env::var_os("THROUGHLINE_TEST_GPU").is_some() {
        if !variables.is_empty() {
            report_skip(&format!("a real GPU cannot be given the emulator's settings {case}"));
        }
        return variables.is_empty().then(test).and(None);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.envs(self::variables()?);
    let name = std::thread::current().name().unwrap().to_owned();
    command
        .args(["--exact", &name, "--include-ignored", "--nocapture"])
        .env("EMULATOR_CASE", &case)
        .envs(variables.iter().copied());
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{case}\n{stdout}\n{stderr}");
    Some(stderr)
}

/// The environment variables that give a process an emulated GPU. If the emulator cannot be built here, this reports
/// the skip and returns `None`.
pub fn variables() -> Option<[(&'static str, String); 5]> {
    static BUILT: LazyLock<Option<(PathBuf, String)>> = LazyLock::new(build);
    let Some((folder, sanitizer)) = &*BUILT else {
        assert!(env::var_os("CI").is_none(), "the CUDA emulator needs Linux on x86-64, and g++ 12 or later");
        report_skip("the CUDA emulator needs Linux on x86-64, and g++ 12 or later");
        return None;
    };
    Some([
        ("LD_LIBRARY_PATH", folder.display().to_string()),
        ("EMULATOR_FOLDER", folder.display().to_string()),
        ("EMULATOR_FLAGS", FLAGS.into()),
        ("LD_PRELOAD", sanitizer.clone()),
        ("ASAN_OPTIONS", "detect_leaks=0:detect_stack_use_after_return=0".into()),
    ])
}

fn report_skip(reason: &str) {
    // The test harness would hide `eprintln!`.
    std::io::stderr().write_all(format!("skipped: {reason}\n").as_bytes()).unwrap();
}

/// Builds the emulator. Returns the folder of its libraries, and the value for `LD_PRELOAD`.
fn build() -> Option<(PathBuf, String)> {
    let ask = |option: &str| {
        Some(String::from_utf8(Command::new("g++").arg(option).output().ok()?.stdout).ok()?.trim().to_owned())
    };
    let version: u32 = ask("-dumpversion")?.split('.').next()?.parse().ok()?;
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) || version < 12 {
        return None;
    }
    let mut hasher = DefaultHasher::new();
    (FILES, FLAGS).hash(&mut hasher);
    let folder = env::current_exe().unwrap().with_file_name(format!("cuda-emulator-{:x}", hasher.finish()));
    if !folder.exists() {
        let partial = tempfile::tempdir_in(folder.parent().unwrap()).unwrap();
        FILES.iter().for_each(|(name, text)| fs::write(partial.path().join(name), text).unwrap());
        let mut compile = Command::new("g++");
        compile.args(FLAGS.split_whitespace()).args(["libraries.cpp", "-o", "libcuda.so"]);
        assert!(compile.current_dir(&partial).status().unwrap().success());
        for name in ["libnvrtc.so", "libcublas.so"] {
            fs::hard_link(partial.path().join("libcuda.so"), partial.path().join(name)).unwrap();
        }
        // Another process may have built the folder first.
        assert!(fs::rename(&partial, &folder).is_ok() || folder.exists());
    }
    // The sanitizer must be loaded first, and it can intercept C++ exceptions only if libstdc++ is preloaded with it.
    Some((folder, format!("{} {}", ask("-print-file-name=libasan.so")?, ask("-print-file-name=libstdc++.so")?)))
}
