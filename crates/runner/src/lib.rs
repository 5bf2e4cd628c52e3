//! Turns an experiment into stored measurements, and those into everything that is shown or exported.
//!
//! Start at [`Services`], which holds one of each service. A run passes through the modules in this order:
//!
//! | Module | Job | Service | |---|---|---| | [`config`] | Parses and validates an experiment file | | | `runs` |
//! Checks a run against the access policy, and queues it | [`Runs`] | | `plan` | Loads datasets or the run to scan,
//! refuses conditions that would fail, and estimates tokens and memory | | | `models` | Loads or connects to the
//! models, behind the response cache | | | `execute` | Divides a run into jobs, and computes them | [`Worker`] | |
//! `results` | Derives scores, reports and comparisons | [`Results`] | | `transfer` | Imports and exports |
//! [`Transfer`] | | `annotate` | Collects people's labels and ratings | [`Annotations`] | | `custom` | Serves a user's
//! own test script | [`ModelSessions`], [`CustomScores`] | | `admin` | Backs up, prunes and diagnoses an installation |
//! [`Admin`] |

mod admin;
mod annotate;
mod artifacts;
mod blocking;
pub mod config;
mod context;
mod custom;
mod environment;
mod execute;
mod files;
mod models;
mod output;
mod plan;
mod progress;
mod redaction;
mod results;
mod runs;
mod services;
mod time_left;
mod transfer;

pub use admin::{
    Admin,
    disk::{DiskUsage, Prunable},
    doctor::{Check, Health, check_device, check_installation},
};
pub use annotate::{
    Annotations,
    rating_sheets::{SheetKind, plausibility_of_sheet},
};
pub use context::Context;
pub use custom::{scores::CustomScores, sessions::ModelSessions};
pub use engine::Device;
pub use environment::Environment;
pub use execute::{StopSignal, Worker, WorkerOptions};
pub use methods::audit::{summary as audit_summary, tests_left_out as tests_left_out_of_audit};
pub use models::remotes::probe;
pub use output::ByteStream;
pub use plan::{
    estimate::estimate,
    sources::{LoadedDataset, load_dataset},
};
pub use redaction::{Redaction, Redactor};
pub use results::{Results, calibration::CalibrationRequest, system_card::escape_markdown};
pub use runs::Runs;
pub use services::Services;
pub use transfer::{
    Transfer,
    export::{frames::Frame, line::ExportLine},
    uploads::ReceivedFile,
};
