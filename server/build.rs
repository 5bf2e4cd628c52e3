//! Builds the dashboard's WebAssembly with a nested cargo, and compresses it for the binary to embed.

use brotli::{BrotliCompress, enc::BrotliEncoderParams};
use flate2::{Compression, write::GzEncoder};
use std::{
    env,
    error::Error,
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};
use walrus::{FunctionKind, Module, ModuleConfig};
use wasm_bindgen_cli_support::Bindgen;

const TARGET: &str = "wasm32-unknown-unknown";

/// The files that wasm-bindgen generates.
const FILES: [&str; 2] = ["app.js", "app_bg.wasm"];

/// The size limit of the WebAssembly in a `dist` build. It is measured in Brotli, which is what a browser downloads.
const MAX_BYTES: u64 = 1_200_000;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    for input in ["app", "crates/domain", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed=../{input}");
    }
    build().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn build() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    if cfg!(clippy) {
        // Clippy only needs the files to exist, and compiling the dashboard would take most of its time.
        let names = FILES.iter().flat_map(|file| ["", ".gz", ".br"].map(|ending| format!("{file}{ending}")));
        return Ok(names.into_iter().try_for_each(|name| fs::write(out.join(name), ""))?);
    }
    install_target()?;
    // OUT_DIR is PROFILE/build/PACKAGE/out. Cargo's variable PROFILE cannot tell `dist` from `release`.
    let profile_folder = out.ancestors().nth(3).unwrap_or(&out);
    let is_dist = profile_folder.ends_with("dist");
    // The cargo that runs this script has locked the profile's folder, so the nested cargo builds the dashboard in a
    // sibling folder, `front`.
    let wasm = compile(&profile_folder.with_file_name("front"), if is_dist { "wasm-dist" } else { "wasm" })?;
    let mut bindgen = Bindgen::new();
    bindgen.input_module("app", trimmed(&wasm)?).web(true)?.omit_default_module_path(false).generate(&out)?;
    for file in FILES {
        let (bytes, (gzip, brotli)) = (fs::read(out.join(file))?, if is_dist { (9, 11) } else { (6, 1) });
        let mut encoder = GzEncoder::new(Vec::new(), Compression::new(gzip));
        encoder.write_all(&bytes)?;
        fs::write(out.join(format!("{file}.gz")), encoder.finish()?)?;
        let (settings, mut packed) = (BrotliEncoderParams { quality: brotli, ..Default::default() }, Vec::new());
        BrotliCompress(&mut bytes.as_slice(), &mut packed, &settings)?;
        fs::write(out.join(format!("{file}.br")), packed)?;
    }
    if is_dist { check_size(&out.join("app_bg.wasm.br"), &wasm) } else { Ok(()) }
}

/// Loads the module, and strips its function names and Leptos's asynchronous hydration.
///
/// Asynchronous hydration is a sixth of the code. Only `hydrate_lazy` runs it, and the dashboard never calls that. The
/// linker still keeps it, because every type-erased view holds a pointer to it.
fn trimmed(wasm: &Path) -> Result<Module> {
    const UNUSED: &str = " as tachys::view::any_view::IntoAny>::into_any::hydrate_async";
    let mut module = ModuleConfig::new().strict_validate(false).generate_name_section(false).parse_file(wasm)?;
    for function in module.funcs.iter_mut() {
        let name = rustc_demangle::demangle(function.name.as_deref().unwrap_or_default()).to_string();
        // The name begins with `<T` or `<_`, depending on the compiler's version.
        let is_unused = name.get(2..).is_some_and(|rest| rest.starts_with(UNUSED));
        if let (true, FunctionKind::Local(code)) = (is_unused, &mut function.kind) {
            let mut body = code.builder_mut().func_body();
            body.instrs_mut().clear();
            body.unreachable();
        }
    }
    blank_build_folders(&mut module);
    Ok(module)
}

/// Overwrites the builder's home folder with underscores. Panic messages hold the paths of library sources, so every
/// page and HTML export would otherwise reveal that folder. The length does not change, so no offset moves.
fn blank_build_folders(module: &mut Module) {
    let segments: Vec<_> = module.data.iter().map(|segment| segment.id()).collect();
    for (variable, default_name, subfolder) in
        [("CARGO_HOME", ".cargo", "registry"), ("RUSTUP_HOME", ".rustup", "toolchains")]
    {
        let Some(folder) =
            env::var_os(variable).map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(default_name)))
        else {
            continue;
        };
        let (start, length) = (folder.join(subfolder).into_os_string().into_encoded_bytes(), folder.as_os_str().len());
        for &segment in &segments {
            let bytes = &mut module.data.get_mut(segment).value;
            for at in 0..bytes.len() {
                if bytes[at..].starts_with(&start) {
                    bytes[at..at + length].fill(b'_');
                }
            }
        }
    }
}

fn check_size(packed: &Path, wasm: &Path) -> Result<()> {
    match fs::metadata(packed)?.len() {
        ..MAX_BYTES => Ok(()),
        bytes => Err(format!(
            "the dashboard's WebAssembly is {bytes} bytes in Brotli, and must be under {MAX_BYTES}; `twiggy top {}` \
             shows what is large, and the limit is in server/build.rs",
            wasm.display()
        )
        .into()),
    }
}

fn install_target() -> Result<()> {
    let library = Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    let is_installed = Path::new(String::from_utf8(library.stdout)?.trim()).is_dir();
    if is_installed || Command::new("rustup").args(["target", "add", TARGET]).status().is_ok_and(|end| end.success()) {
        return Ok(());
    }
    Err(format!("the dashboard needs Rust's WebAssembly target; run `rustup target add {TARGET}`").into())
}

fn compile(folder: &Path, profile: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var("CARGO")?);
    // The crate type is given here and not in `Cargo.toml`, because cargo skips link-time optimisation for a crate that
    // is built as both a cdylib and an rlib.
    cargo.args(["rustc", "--package=throughline-app", "--lib", "--crate-type=cdylib", "--features=hydrate"]);
    cargo.args(["--profile", profile, "--target", TARGET]);
    cargo.env("CARGO_TARGET_DIR", folder).env("CARGO_BUILD_BUILD_DIR", folder);
    // The outer build's compiler flags and lint wrapper are meant for the native binary, not for the WebAssembly.
    for variable in ["CARGO_ENCODED_RUSTFLAGS", "RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER"] {
        cargo.env_remove(variable);
    }
    if !cargo.status()?.success() {
        return Err("the dashboard's WebAssembly did not compile; see the errors above".into());
    }
    Ok(folder.join(TARGET).join(profile).join("throughline_app.wasm"))
}
