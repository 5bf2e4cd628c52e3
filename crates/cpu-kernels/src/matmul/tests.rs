//! Tests every kernel that this processor can run against sums in f64. The engine's tests check the quantised formats
//! against other programs' decoding.

use super::*;
use crate::{
    Format,
    testing::{assert_close, can_test, random, rows_of},
};
use half::{bf16, f16};

const UNQUANTISED: [Storage; 3] = [Storage::Bf16, Storage::F16, Storage::F32];

/// Returns a random [output, input] matrix, both packed and as f32 values.
fn matrix(storage: Storage, outputs: usize, inputs: usize) -> (Panels, Vec<f32>) {
    let (values, row_bytes) = (random(outputs * inputs, 1), storage.row_bytes(inputs));
    let encode = |one: &dyn Fn(f32) -> (Vec<u8>, f32)| {
        let (bytes, values): (Vec<_>, Vec<_>) = values.iter().map(|&value| one(value)).unzip();
        (bytes.concat(), values)
    };
    let (bytes, values) = match storage {
        Storage::Bf16 => encode(&|value| (bf16::from_f32(value).to_le_bytes().into(), bf16::from_f32(value).into())),
        Storage::F16 => encode(&|value| (f16::from_f32(value).to_le_bytes().into(), f16::from_f32(value).into())),
        Storage::F32 => encode(&|value| (value.to_le_bytes().into(), value)),
        Storage::Blocks(format) => {
            // With bit 6 clear in every byte, no scale is infinite or very large.
            let bytes = Vec::from_iter(random(outputs * row_bytes, 2).iter().map(|x| (128.0 * x) as i8 as u8 & !0x40));
            let decode = |row: &[u8]| {
                let mut weights = vec![[0.0]; inputs + 256];
                format.decode(row.as_chunks().0, &mut weights);
                weights[..inputs].concat()
            };
            let values = bytes.chunks(row_bytes).flat_map(decode).collect();
            (bytes, values)
        }
    };
    let read = |rows: Range<usize>| std::io::Result::Ok(bytes[rows.start * row_bytes..rows.end * row_bytes].to_vec());
    (Panels::pack(storage, (outputs, inputs), read).unwrap(), values)
}

fn packed(storage: Storage, outputs: usize, inputs: usize) -> (PackedMatrix, Vec<f32>) {
    let (part, values) = matrix(storage, outputs, inputs);
    (PackedMatrix::stacked(vec![part]), values)
}

/// The product of [row, input] with the transpose of [output, input], summed in f64.
fn exact_product(x: &[f32], weights: &[f32], inputs: usize) -> Vec<f32> {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum::<f64>() as f32;
    x.chunks(inputs).flat_map(|row| weights.chunks(inputs).map(move |output| dot(row, output))).collect()
}

fn transposed(values: &[f32], width: usize) -> Vec<f32> {
    (0..width).flat_map(|column| values.iter().skip(column).step_by(width).copied()).collect()
}

#[test]
fn the_product_its_plain_twin_and_the_backward_product_are_exact() {
    // Without AVX2 or NEON, `matmul` is the plain kernel too.
    can_test("AVX2 or NEON matmul", crate::backend() != "cpu-plain");
    for storage in UNQUANTISED {
        for (rows, inputs, outputs) in
            [(1, 1, 1), (2, 7, 16), (7, 33, 17), (16, 64, 300), (29, 35, 830), (61, 2900, 40)]
        {
            let (x, (packed, weights)) = (rows_of(&random(rows * inputs, 0), inputs), packed(storage, outputs, inputs));
            let expected = exact_product(&x, &weights, inputs);
            assert_close(&packed.matmul(&x), &expected, 2e-4);
            assert_close(&multiply(&x, &[(&packed, rows)], Instructions::Plain), &expected, 2e-4);
            let back = exact_product(&expected, &transposed(&weights, inputs), outputs);
            assert_close(&packed.matmul_backward(&rows_of(&expected, outputs)), &back, 1e-3);
        }
    }
}

/// On every processor, a fast kernel must give the bits of one fused multiply-add after another.
#[test]
fn the_fast_kernels_sum_in_the_order_of_the_inputs() {
    let mut kernels = Vec::new();
    if can_test("AVX2 or NEON matmul", crate::backend() != "cpu-plain") {
        kernels.push(Instructions::fastest(1, 1));
    }
    #[cfg(target_arch = "x86_64")]
    kernels.extend(can_test("AVX-512 matmul", avx512::is_available()).then_some(Instructions::Avx512));
    for storage in UNQUANTISED.into_iter().chain([Storage::Blocks(Format::Fp8)]) {
        for (rows, inputs, outputs) in [(1, 1, 1), (9, 7, 32), (17, 33, 49), (61, 1400, 100)] {
            let (x, (packed, weights)) = (rows_of(&random(rows * inputs, 0), inputs), packed(storage, outputs, inputs));
            let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).fold(0.0, |sum, (a, b)| a.mul_add(*b, sum));
            let expected = x.chunks(inputs).flat_map(|row| weights.chunks(inputs).map(move |output| dot(row, output)));
            let expected: Vec<f32> = expected.collect();
            kernels.iter().for_each(|&kernel| assert_eq!(*multiply(&x, &[(&packed, rows)], kernel), expected));
        }
    }
}

#[test]
fn a_stack_of_mixed_formats_multiplies_as_its_decoded_weights_do() {
    use Format::*;
    let storages = [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4K, Q5K, Q6K, Mxfp4, Fp8]
        .map(Storage::Blocks)
        .into_iter()
        .chain([Storage::F16]);
    let (parts, weights): (Vec<_>, Vec<_>) = storages.map(|storage| matrix(storage, 131, 512)).unzip();
    let (packed, weights) = (PackedMatrix::stacked(parts), rows_of(&weights.concat(), 512));
    let (x, gradient) = (rows_of(&random(7 * 512, 0), 512), rows_of(&random(3 * 11 * 131, 0), 11 * 131));
    assert_eq!(*packed.rows(&Vec::from_iter(0..11 * 131), 1.0), *weights);
    assert_eq!(*packed.matmul(&x), *PackedMatrix::of_rows(&weights).matmul(&x));
    let back = exact_product(&gradient, &transposed(&weights, 512), 11 * 131);
    let largest = back.iter().fold(0.0, |largest, value| value.abs().max(largest));
    assert_close(&packed.matmul_backward(&gradient), &back, 1e-5 * largest);
}

#[test]
fn a_weight_is_the_same_packed_by_rows_or_by_columns() {
    let (x, (packed, weights)) = (rows_of(&random(9 * 37, 0), 37), packed(Storage::F32, 21, 37));
    assert_eq!(*PackedMatrix::of_rows(&rows_of(&weights, 37)).matmul(&x), *packed.matmul(&x));
    assert_eq!(*PackedMatrix::of_columns(&rows_of(&transposed(&weights, 37), 21)).matmul(&x), *packed.matmul(&x));
}

#[test]
fn a_row_has_the_same_bits_in_any_batch_and_any_group() {
    let (x, first, second) = (random(23 * 70, 0), packed(Storage::Bf16, 850, 70).0, packed(Storage::F16, 850, 70).0);
    let [by_first, by_second] = [&first, &second].map(|matrix| matrix.matmul(&rows_of(&x, 70)));
    for rows in 1..23 {
        assert_eq!(*first.matmul(&rows_of(&x[70..][..rows * 70], 70)), by_first[850..][..rows * 850]);
        let grouped = matmul_groups(&rows_of(&x, 70), &[(&first, rows), (&second, 23 - rows)]);
        assert_eq!(*grouped, [&by_first[..rows * 850], &by_second[rows * 850..]].concat());
    }
}
