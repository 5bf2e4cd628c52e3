//! Tests that training gives the same adapter after it is stopped, fails to save, or finds its files damaged.

use super::{
    overlays::{Expected, train},
    *,
};
use domain::model::overlay::{FineTuneProgress, FineTuneRequest, Lora};
use futures::StreamExt;
use throughline_engine::ADAPTER_FILES;

const STATE: &str = "state.safetensors";

fn fine_tune_request(epochs: usize) -> FineTuneRequest {
    Expected::of("llama3").fine_tune_request(Lora { epochs, batch: 1, learning_rate: 0.01, ..Lora::default() })
}

/// The losses, and the adapter's hash.
fn outcome(reports: &[FineTuneProgress]) -> (Vec<f64>, String) {
    let last = reports.last().unwrap();
    (last.losses.clone(), last.adapter.as_ref().unwrap().digest.clone())
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

/// Damaged versions of a file: empty, truncated, ending in the zeros that a power cut leaves, with one bit flipped, and
/// replaced by JSON of another shape.
fn damaged(bytes: &[u8]) -> [Vec<u8>; 5] {
    let (mut zeroed, mut flipped, middle) = (bytes.to_vec(), bytes.to_vec(), bytes.len() / 2);
    zeroed[middle..].fill(0);
    flipped[middle] ^= 1;
    [Vec::new(), bytes[..middle].into(), zeroed, flipped, b"[]".into()]
}

#[test]
fn stopped_training_resumes_to_the_same_bits_and_finished_training_costs_nothing() {
    let (model, [whole, stopped]) = (load(&fixture("bf16")), [(); 2].map(|()| TempDir::new().unwrap()));
    let undisturbed = outcome(&train(&model, fine_tune_request(100), whole.path()).unwrap());
    assert!(undisturbed.0[199] < 0.5 * undisturbed.0[0]);

    assert_eq!(
        block_on(model.fine_tune("lab/tiny", fine_tune_request(100), stopped.path()).unwrap().take(2).count()),
        2
    );
    let resumed = train(&model, fine_tune_request(100), stopped.path()).unwrap();
    assert!(resumed[0].losses.len() > 2);
    assert_eq!(outcome(&resumed), undisturbed);

    let before = model.work();
    let again = train(&model, fine_tune_request(100), stopped.path()).unwrap();
    assert_eq!((&again[0].adapter, model.work()), (&resumed.last().unwrap().adapter, before));
}

#[test]
fn a_save_that_fails_leaves_no_partial_file_and_only_an_intact_state_is_resumed() {
    let (model, root) = (load(&fixture("bf16")), TempDir::new().unwrap());
    let (folder, run) =
        (model.adapter_folder(&fine_tune_request(2), root.path()), || train(&model, fine_tune_request(2), root.path()));
    let undisturbed = outcome(&run().unwrap());

    let mut state = Vec::new();
    for name in ADAPTER_FILES {
        fs::remove_dir_all(&folder).unwrap();
        // A folder with the file's name makes the write fail.
        fs::create_dir_all(folder.join(name)).unwrap();
        assert!(
            matches!(run(), Err(Error::Failure(message)) if message.contains("cannot write") && message.contains(name))
        );
        assert!(names(&folder).iter().all(|name| !name.ends_with(".partial")));
        state = fs::read(folder.join(STATE)).unwrap();
        fs::remove_dir(folder.join(name)).unwrap();
        let resumed = run().unwrap();
        assert!(resumed[0].losses.len() > 1 && outcome(&resumed) == undisturbed, "{name}");
        assert_eq!(names(&folder), ADAPTER_FILES);
    }

    for (index, bytes) in damaged(&state).into_iter().enumerate() {
        fs::remove_dir_all(&folder).and_then(|()| fs::create_dir(&folder)).unwrap();
        fs::write(folder.join(STATE), bytes).unwrap();
        let redone = run().unwrap();
        assert!(redone[0].losses.len() == 1 && outcome(&redone) == undisturbed, "{index}");
    }
}

#[test]
fn a_damaged_adapter_is_trained_again() {
    let (model, root) = (load(&fixture("bf16")), TempDir::new().unwrap());
    let (folder, run) = (model.adapter_folder(&fine_tune_request(2), root.path()), || {
        train(&model, fine_tune_request(2), root.path()).unwrap()
    });
    let undisturbed = outcome(&run());
    for name in ADAPTER_FILES {
        let intact = fs::read(folder.join(name)).unwrap();
        for (index, bytes) in damaged(&intact).into_iter().enumerate() {
            fs::write(folder.join(name), bytes).unwrap();
            assert_eq!(outcome(&run()), undisturbed, "{name}, {index}");
            assert!(fs::read(folder.join(name)).unwrap() == intact, "{name}, {index}");
        }
    }

    let mut record: Value = serde_json::from_slice(&fs::read(folder.join("training.json")).unwrap()).unwrap();
    record.as_object_mut().unwrap().remove("checksum").unwrap();
    fs::write(folder.join("training.json"), record.to_string()).unwrap();
    assert_eq!(run().len(), 1, "a record with no checksum is still read");
}
