//! Matrix products by cuBLAS, on row-major matrices, with sums in f32.

use super::{Address, Stream, stream::out_of_memory};
use candle_core::{DType, Error, Result};
use cudarc::cublas::{
    result::{self, CublasError},
    sys::{self, cublasComputeType_t, cublasOperation_t, cublasStatus_t, cudaDataType},
};
use std::{ffi::c_void, rc::Rc};

pub struct Blas {
    stream: Rc<Stream>,
    handle: sys::cublasHandle_t,
    /// The compute type for products of f32 operands.
    wide_compute: cublasComputeType_t,
}

/// A batch of matrices.
#[derive(Clone, Copy)]
pub struct Operand {
    pub address: Address,
    /// The number of elements in a stored row.
    pub width: usize,
    /// The distance in elements from one matrix of the batch to the next.
    pub stride: usize,
    pub is_transposed: bool,
}

impl Operand {
    pub fn new(address: Address, width: usize) -> Self {
        Self { address, width, stride: 0, is_transposed: false }
    }

    pub fn transposed(self) -> Self {
        Self { is_transposed: !self.is_transposed, ..self }
    }
}

/// The sizes of the product [batch, rows, inner] × [batch, inner, columns].
#[derive(Clone, Copy)]
pub struct Shape {
    pub batch: usize,
    pub rows: usize,
    pub inner: usize,
    pub columns: usize,
}

impl Blas {
    /// `model` is the type of the model's weights. If it has 16 bits, f32 operands go through the tensor cores as TF32,
    /// which is as precise as f16.
    pub fn new(stream: Rc<Stream>, model: DType) -> Result<Self> {
        let wide_compute = match model {
            DType::F32 => cublasComputeType_t::CUBLAS_COMPUTE_32F,
            _ => cublasComputeType_t::CUBLAS_COMPUTE_32F_FAST_TF32,
        };
        let blas = Self { handle: result::create_handle().map_err(failed)?, stream, wide_compute };
        // SAFETY: the handle and the stream are alive, and `blas` keeps the stream alive.
        unsafe { result::set_stream(blas.handle, blas.stream.handle.cast()) }.map_err(failed)?;
        // By default cuBLAS may add up the parts of a long sum in the 16-bit type of its result.
        let math = sys::cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the handle is alive, and the call reads no memory.
        unsafe { sys::cublasSetMathMode(blas.handle, math) }.result().map_err(failed)?;
        Ok(blas)
    }

    /// `out` = `left` × `right`, plus `out` itself if `is_added`. Both factors have the type `dtype`, and `out` has
    /// floats.
    pub fn multiply(&self, dtype: DType, operands: [Operand; 3], shape: Shape, is_added: bool) -> Result<()> {
        self.multiply_into([dtype, DType::F32], operands, shape, is_added)
    }

    /// Like `multiply`, but `out_dtype` may also be the factors' type.
    pub fn multiply_into(
        &self,
        [dtype, out_dtype]: [DType; 2],
        [left, right, out]: [Operand; 3],
        Shape { batch, rows, inner, columns }: Shape,
        is_added: bool,
    ) -> Result<()> {
        let [kind, out_kind] = [dtype, out_dtype].map(|dtype| match dtype {
            DType::BF16 => cudaDataType::CUDA_R_16BF,
            DType::F16 => cudaDataType::CUDA_R_16F,
            _ => cudaDataType::CUDA_R_32F,
        });
        let compute = if dtype == DType::F32 { self.wide_compute } else { cublasComputeType_t::CUBLAS_COMPUTE_32F };
        let operation = |operand: Operand| match operand.is_transposed {
            true => cublasOperation_t::CUBLAS_OP_T,
            false => cublasOperation_t::CUBLAS_OP_N,
        };
        let (alpha, beta) = (1.0_f32, f32::from(u8::from(is_added)));
        self.stream.count(1, batch * inner * columns * dtype.size_in_bytes());
        // cuBLAS is column-major, so it is asked for the transpose: rightᵀ × leftᵀ.
        // SAFETY: the only host memory that cuBLAS reads is the two scalars, and it reads them before it returns.
        unsafe {
            result::gemm_strided_batched_ex(
                self.handle,
                operation(right),
                operation(left),
                columns as i32,
                rows as i32,
                inner as i32,
                (&raw const alpha).cast(),
                right.address.0 as *const c_void,
                kind,
                right.width as i32,
                right.stride as i64,
                left.address.0 as *const c_void,
                kind,
                left.width as i32,
                left.stride as i64,
                (&raw const beta).cast(),
                out.address.0 as *mut c_void,
                out_kind,
                out.width as i32,
                out.stride as i64,
                batch as i32,
                compute,
                sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        }
        .map_err(failed)
    }
}

impl Drop for Blas {
    fn drop(&mut self) {
        // SAFETY: this `Blas` is the handle's only owner, so the handle is destroyed once and never used again.
        let _ = unsafe { result::destroy_handle(self.handle) };
    }
}

fn failed(CublasError(status): CublasError) -> Error {
    match status {
        cublasStatus_t::CUBLAS_STATUS_ALLOC_FAILED => out_of_memory(),
        _ => Error::Msg(format!("cuBLAS reports {status:?}")),
    }
}
