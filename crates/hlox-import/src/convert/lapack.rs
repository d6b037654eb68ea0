//! The calls to LAPACK that JAX emits for XLA's CPU, as hlox's own factorisations.
//!
//! Those report a failure by NaN in their results, which is also what JAX makes of LAPACK's `info`.
//! So `info` is always zero, as are the results that LAPACK uses only as workspace.

use std::sync::Arc;

use hlox_ir::{
    Attribute, BinaryOp, Builder, CustomCall, Dims, DotDims, ElementType, Op, Padding, Precision, TensorType,
    Transposition, TriangularSolve, UnaryOp, Value, Values,
};
use smallvec::smallvec;

use super::build::Build;
use super::tridiagonal;
use crate::error::{Result, bail, ensure};
use crate::special::{bits, formula};

struct Call<'a> {
    builder: &'a mut Builder,
    call: &'a CustomCall,
    operands: &'a [Value],
    /// The first operand: a matrix for each position along the leading axes.
    matrix: TensorType,
}

/// The results of `call`, if its target is one such as `lapack_sgetrf_ffi`.
pub fn expand(builder: &mut Builder, call: &CustomCall, operands: &[Value]) -> Result<Option<Values>> {
    let name = call.target.strip_prefix("lapack_").and_then(|name| name.strip_suffix("_ffi")?.get(1..));
    let (Some(name), Some(&first)) = (name, operands.first()) else { return Ok(None) };
    let matrix = builder.type_of(first);
    ensure!(matrix.rank() >= 2 || name == "gtsv", "{} takes matrices, and not {matrix}", call.target);
    let mut this = Call { builder, call, operands, matrix };
    let mut results = match name {
        "potrf" => this.cholesky()?,
        "trsm" => this.triangular_solve()?,
        "getrf" => this.lu()?,
        "geqrf" => this.same_results("Qr", &[], 2)?,
        "geqp3" => this.same_results("hlox_geqp3", &[], 3)?,
        "orgqr" | "ungqr" => this.same_results(HOUSEHOLDER_PRODUCT, &[], 1)?,
        "ormqr" | "unmqr" => this.times_reflectors()?,
        "gehrd" => this.same_results("hlox_hessenberg", &[], 2)?,
        "sytrd" | "hetrd" => {
            this.same_results("hlox_tridiagonal", &[("lower", this.letter("uplo")? == b'L')], 4)?
        }
        "syevd" | "heevd" => this.same_results("hlox_eigh", &[("lower", this.letter("uplo")? == b'L')], 2)?,
        "gesdd" | "gesvd" => this.singular_values()?,
        "geev" => this.eigenvalues()?,
        "gees" => this.schur()?,
        "gtsv" => tridiagonal::solve(this.builder, operands)?,
        _ => return Ok(None),
    };
    for ty in call.results.iter().skip(results.len()) {
        results.push(builder.integer(ty.clone(), 0)?);
    }
    Ok(Some(results))
}

const HOUSEHOLDER_PRODUCT: &str = "ProductOfElementaryHouseholderReflectors";

impl Call<'_> {
    fn letter(&self, name: &str) -> Result<u8> {
        match self.call.config.get(name) {
            Some(&Attribute::Integer(letter)) => Ok(letter as u8),
            Some(&Attribute::Bool(flag)) => Ok(flag.into()),
            _ => bail!("{} needs the setting {name}", self.call.target),
        }
    }

    fn result_types(&self, count: usize) -> Result<Vec<TensorType>> {
        ensure!(count <= self.call.results.len(), "{} has too few results", self.call.target);
        Ok(self.call.results[..count].to_vec())
    }

    /// The matrix's type with other axes in place of its last two.
    fn for_each_matrix(&self, element: ElementType, dims: &[usize]) -> TensorType {
        TensorType::new(element, &[&self.matrix.dims[..self.matrix.rank() - 2], dims].concat())
    }

    fn rows(&self) -> usize {
        self.matrix.dims[self.matrix.rank() - 2]
    }

    fn routine(
        &mut self,
        target: &str,
        flags: &[(&str, bool)],
        operands: &[Value],
        results: Vec<TensorType>,
    ) -> Result<Values> {
        let config = flags.iter().map(|&(name, flag)| (name.into(), Attribute::Bool(flag))).collect();
        let call =
            CustomCall { target: target.into(), config, results, api_version: 4, ..CustomCall::default() };
        Ok(self.builder.add(Op::CustomCall(Arc::new(call)), operands)?)
    }

    /// A routine whose results are LAPACK's first `count`.
    fn same_results(&mut self, target: &str, flags: &[(&str, bool)], count: usize) -> Result<Values> {
        self.routine(target, flags, self.operands, self.result_types(count)?)
    }

    /// The other triangle stays as it was.
    fn cholesky(&mut self) -> Result<Values> {
        let (lower, rank) = (self.letter("uplo")? == b'L', self.matrix.rank());
        let factor = self.builder.one(Op::Cholesky { lower }, self.operands)?;
        let mut iota =
            |axis| self.builder.one(Op::Iota { ty: self.matrix.with_element(ElementType::I32), axis }, &[]);
        let operands = [factor, self.operands[0], iota(rank - 2)?, iota(rank - 1)?];
        Ok(smallvec![formula(self.builder, operands, |[factor, matrix, row, column]| {
            factor.unless(if lower { row.lt(column) } else { row.gt(column) }, matrix)
        })?])
    }

    /// Older versions of JAX pass a factor, which is always 1.
    fn triangular_solve(&mut self) -> Result<Values> {
        let solve = TriangularSolve {
            left_side: self.letter("side")? == b'L',
            lower: self.letter("uplo")? == b'L',
            unit_diagonal: self.letter("diag")? == b'U',
            transpose_a: match self.letter("trans_x")? {
                b'N' => Transposition::None,
                b'T' => Transposition::Transpose,
                _ => Transposition::Adjoint,
            },
        };
        let (matrices, factors) = self.operands.split_at(self.operands.len().min(2));
        let solution = self.builder.one(Op::TriangularSolve(solve), matrices)?;
        let scaled = factors.iter().try_fold(solution, |solution, &factor| {
            let factor = self.builder.spread(factor, &self.builder.type_of(solution).dims)?;
            self.builder.binary(BinaryOp::Multiply, solution, factor)
        });
        Ok(smallvec![scaled?])
    }

    /// LAPACK counts the pivots from 1.
    fn lu(&mut self) -> Result<Values> {
        let mut types = self.result_types(2)?;
        types.push(self.for_each_matrix(ElementType::I32, &[self.rows()]));
        let results = self.routine("hlox_lu", &[], self.operands, types)?;
        Ok(smallvec![results[0], formula(self.builder, [results[1]], |[pivots]| pivots + 1)?])
    }

    fn times_reflectors(&mut self) -> Result<Values> {
        let &[reflectors, factors, other] = self.operands else { bail!("expected 3 operands") };
        let (rank, rows) = (self.matrix.rank(), self.rows());
        let mut padding = vec![Padding::default(); rank];
        padding[rank - 1].high = rows as i64 - self.matrix.dims[rank - 1] as i64;
        let zero = self.builder.integer(TensorType::scalar(self.matrix.element), 0)?;
        let square = self.builder.one(Op::Pad(padding), &[reflectors, zero])?;
        let mut q =
            self.routine(HOUSEHOLDER_PRODUCT, &[], &[square, factors], vec![self.builder.type_of(square)])?
                [0];

        let (is_left, is_adjoint) = (self.letter("left")? != 0, self.letter("transpose")? != 0);
        if is_adjoint {
            q = formula(self.builder, [q], |[q]| bits::conj(q))?;
        }
        let batch: Dims = (0..rank - 2).collect();
        let dims = Box::new(DotDims {
            lhs_batch: batch.clone(),
            rhs_batch: batch,
            lhs_contracting: smallvec![rank - 1 - usize::from(is_left && is_adjoint)],
            rhs_contracting: smallvec![rank - 2 + usize::from(!is_left && is_adjoint)],
        });
        let product = Op::Dot { dims, element: self.matrix.element, precision: Precision::default() };
        Ok(self.builder.add(product, &if is_left { [q, other] } else { [other, q] })?)
    }

    /// The first result is workspace.
    fn singular_values(&mut self) -> Result<Values> {
        let mode = self.letter("mode")?;
        let types = self.result_types(if mode == b'N' { 2 } else { 4 })?;
        let flags = [("compute_uv", mode != b'N'), ("full_matrices", mode == b'A')];
        let mut results = self.routine("hlox_svd", &flags, self.operands, types[1..].to_vec())?;
        results.insert(0, self.operands[0]);
        Ok(results)
    }

    /// The eigenvalues, in two parts if the matrix is real, and then the left and right vectors.
    fn eigen(&mut self, matrix: Value, wanted: [bool; 2]) -> Result<(Values, Values)> {
        let Some(complex) = self.matrix.element.real().complex() else {
            bail!("the matrix must hold floats")
        };
        let vectors = self.matrix.with_element(complex);
        let mut types = vec![self.for_each_matrix(complex, &[self.rows()])];
        types.extend(wanted.into_iter().filter(|&wanted| wanted).map(|_| vectors.clone()));
        let flags = [("compute_left_eigenvectors", wanted[0]), ("compute_right_eigenvectors", wanted[1])];
        let mut results = self.routine("hlox_eig", &flags, &[matrix], types)?;

        let mut values: Values = smallvec![results.remove(0)];
        if !self.matrix.element.is_complex() {
            let parts = [UnaryOp::Real, UnaryOp::Imag].map(|part| self.builder.one(Op::Unary(part), &values));
            values = parts.into_iter().collect::<Result<_>>()?;
        }
        for side in (0..2).filter(|&side| !wanted[side]) {
            results.insert(side, self.builder.integer(vectors.clone(), 0)?);
        }
        Ok((values, results))
    }

    fn eigenvalues(&mut self) -> Result<Values> {
        let wanted = [self.letter("compute_left")? == b'V', self.letter("compute_right")? == b'V'];
        let (values, vectors) = self.eigen(self.operands[0], wanted)?;
        Ok(values.into_iter().chain(vectors).collect())
    }

    fn schur(&mut self) -> Result<Values> {
        ensure!(self.letter("sort")? == b'N', "the eigenvalues of a Schur form cannot be sorted");
        let has_vectors = self.letter("mode")? == b'V';
        let mut results = self.same_results(
            "hlox_schur",
            &[("compute_schur_vectors", has_vectors)],
            1 + usize::from(has_vectors),
        )?;
        results.resize(2, self.operands[0]);
        results.extend(self.eigen(results[0], [false; 2])?.0);
        Ok(results)
    }
}
