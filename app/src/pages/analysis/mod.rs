//! Pages that span several runs or models: [`compare`], [`series`], [`evidence`] and [`calibration`].

mod audit;
pub mod calibration;
pub mod compare;
pub mod evidence;
pub mod series;
