//! The matrix product. It is unsafe because `gemm` takes raw pointers.

/// A view of some values as a matrix.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    values: &'a [f32],
    row_step: usize,
    column_step: usize,
}

impl<'a> Matrix<'a> {
    /// A row-major view with a row stride of `step`.
    pub fn rows(values: &'a [f32], step: usize) -> Self {
        Self { values, row_step: step, column_step: 1 }
    }

    pub fn transposed(self) -> Self {
        Self { row_step: self.column_step, column_step: self.row_step, ..self }
    }

    fn holds(self, rows: usize, columns: usize) -> bool {
        (rows - 1) * self.row_step + (columns - 1) * self.column_step < self.values.len()
    }
}

/// Adds `scale * left * right` to `out`, which has a row stride of `out_step`.
#[allow(unsafe_code)]
pub fn add_product(
    out: &mut [f32],
    out_step: usize,
    [rows, inner, columns]: [usize; 3],
    left: Matrix,
    right: Matrix,
    scale: f32,
) {
    assert!(
        Matrix::rows(out, out_step).holds(rows, columns)
            && left.holds(rows, inner)
            && right.holds(inner, columns)
    );
    // SAFETY: the assertion shows that every element lies in its slice.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            rows, columns, inner,
            out.as_mut_ptr(), 1, out_step as isize, true,
            left.values.as_ptr(), left.column_step as isize, left.row_step as isize,
            right.values.as_ptr(), right.column_step as isize, right.row_step as isize,
            1.0, scale, false, false, false, gemm::Parallelism::None,
        );
    };
}
