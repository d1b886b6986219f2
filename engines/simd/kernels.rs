//! What each action computes on a pack of lanes.

use fearless_simd::Simd;

use crate::{
    Op,
    compile::{
        Action,
        Sign::{Minus, Plus},
    },
    lanes::{Flags, Lanes, Pack},
};

/// The lanes that one turn of a loop handles.
pub(super) type Wide<S> = Pack<S, 4>;

/// A function of up to three packs.
pub(super) trait Formula {
    fn apply<S: Simd>(x: Wide<S>, y: Wide<S>, z: Wide<S>) -> Wide<S>;
}

/// The loops that a formula can be put in.
pub(super) trait Loops {
    type Loop;

    fn unary<F: Formula>(self) -> Self::Loop;
    fn binary<F: Formula>(self) -> Self::Loop;
    fn ternary<F: Formula>(self) -> Self::Loop;
    /// Ternary, for a first source that is never uniform.
    fn slot_first<F: Formula>(self) -> Self::Loop;
    fn sum<const DOT: bool, const MINUS: bool>(self) -> Self::Loop;
    /// For an operation that has no vector code.
    fn by_lane(self) -> Self::Loop;
    fn pick(self) -> Self::Loop;
}

/// The loop for an action.
pub(super) fn choose<L: Loops>(action: Action, loops: L) -> L::Loop {
    macro_rules! formula {
        (|$x:ident| $body:expr) => {
            formula!(unary, $x, _, _, $body)
        };
        (|$x:ident, $y:ident| $body:expr) => {
            formula!(binary, $x, $y, _, $body)
        };
        (|$x:ident, $y:ident, $z:ident| $body:expr) => {
            formula!(ternary, $x, $y, $z, $body)
        };
        ($loop:ident, $x:pat, $y:pat, $z:pat, $body:expr) => {{
            struct This;
            impl Formula for This {
                #[inline(always)]
                fn apply<S: Simd>($x: Wide<S>, $y: Wide<S>, $z: Wide<S>) -> Wide<S> {
                    $body
                }
            }
            loops.$loop::<This>()
        }};
    }
    macro_rules! fused {
        ($chain:expr, |$x:ident, $y:ident, $z:ident| $factor:expr, $term:expr) => {
            match $chain {
                false => formula!(slot_first, $x, $y, $z, $factor.mul_add($y, $term)),
                true => formula!(slot_first, $x, $y, $z, chain_mul_add($factor, $y, $term)),
            }
        };
    }

    let op = match action {
        Action::Op(op) => op,
        Action::Copy => return formula!(|x| x),
        Action::Fused { chain, product: Minus, .. } => return fused!(chain, |x, y, z| -x, z),
        Action::Fused { chain, term: Minus, .. } => return fused!(chain, |x, y, z| x, -z),
        Action::Fused { chain, .. } => return fused!(chain, |x, y, z| x, z),
        Action::Sum(Plus) => return loops.sum::<false, false>(),
        Action::Sum(Minus) => return loops.sum::<false, true>(),
        Action::Dot(Plus) => return loops.sum::<true, false>(),
        Action::Dot(Minus) => return loops.sum::<true, true>(),
    };
    match op {
        Op::Input | Op::Const | Op::Draw => unreachable!("a leaf is a source, not an instruction"),

        Op::Add => formula!(|x, y| x + y),
        Op::Sub => formula!(|x, y| x - y),
        Op::Mul => formula!(|x, y| x * y),
        Op::Div => formula!(|x, y| x / y),
        Op::Neg => formula!(|x| -x),
        Op::MulAdd => formula!(|x, y, z| x.mul_add_exact(y, z)),
        Op::Sqrt => formula!(|x| x.sqrt()),

        Op::Abs => formula!(|x| x.abs()),
        Op::Min => formula!(|x, y| (x.lt(y) | x.is_nan()).select(x, y)),
        Op::Max => formula!(|x, y| (x.gt(y) | x.is_nan()).select(x, y)),
        Op::Copysign => formula!(|x, y| x.copysign(y)),
        Op::Signum => formula!(|x| x.is_nan().select(x, x.constant(1.0).copysign(x))),
        Op::Floor | Op::Cell => formula!(|x| x.floor()),
        Op::Ceil => formula!(|x| x.ceil()),
        Op::Trunc => formula!(|x| x.trunc()),
        Op::Round => formula!(|x| (x + x.constant(0.5_f64.next_down()).copysign(x)).trunc()),

        Op::Lt => formula!(|x, y| x.lt(y).to_number()),
        Op::Le => formula!(|x, y| x.le(y).to_number()),
        Op::Eq => formula!(|x, y| x.eq(y).to_number()),
        Op::Ne => formula!(|x, y| x.ne(y).to_number()),
        Op::And => formula!(|x, y| (x.ne(0.0) & y.ne(0.0)).to_number()),
        Op::Or => formula!(|x, y| (x.ne(0.0) | y.ne(0.0)).to_number()),
        Op::Not => formula!(|x| x.eq(0.0).to_number()),
        Op::Select | Op::SelectContinuous => formula!(|mask, x, y| mask.ne(0.0).select(x, y)),
        Op::Entry => unreachable!("a table does not vary"),
        Op::Pick => loops.pick(),

        Op::ChainMul => formula!(|x, y| chain_mul(x, y)),
        Op::ChainDiv => formula!(|x, y| chain_div(x, y)),
        Op::Share => {
            formula!(|stake, x, y| x.gt(y).select(stake, x.eq(y).select(stake * 0.5, 0.0)))
        }

        Op::Exp => formula!(|x| x.exp()),
        Op::Ln => formula!(|x| x.ln()),
        Op::Softplus => formula!(|x| softplus(x)),
        Op::Powf => formula!(|x, y| x.powf(y)),
        Op::Sin => formula!(|x| x.sin()),
        Op::Cos => formula!(|x| x.cos()),
        Op::Erf => formula!(|x| x.erf()),
        Op::Erfc => formula!(|x| x.erfc()),
        Op::NormCdf => formula!(|x| x.norm_cdf()),
        Op::NormPdf => formula!(|x| x.norm_pdf()),
        Op::NormInv => formula!(|x| x.norm_inv()),

        // Too rare in hot loops to have vector code.
        Op::Rem | Op::Hypot | Op::Atan2 | Op::Cbrt | Op::Custom(_) => loops.by_lane(),
        Op::Exp2 | Op::ExpM1 | Op::Log2 | Op::Log10 | Op::Ln1p => loops.by_lane(),
        Op::Tan | Op::Asin | Op::Acos | Op::Atan => loops.by_lane(),
        Op::Sinh | Op::Cosh | Op::Tanh | Op::Asinh | Op::Acosh | Op::Atanh => loops.by_lane(),
    }
}

#[inline(always)]
fn softplus<S: Simd>(x: Wide<S>) -> Wide<S> {
    let small = (-x.abs()).exp();
    let sum = small + 1.0;
    // The quotient is what the logarithm lost when the sum was rounded.
    x.gt(0.0).select(x, 0.0) + (sum.ln() + (small - (sum - 1.0)) / sum)
}

// A zero can only have something to absorb where the plain result is NaN. So the chain rule's
// operations look for NaN once a pack, and are otherwise as cheap as the plain ones.

#[inline(always)]
pub(super) fn chain_mul<S: Simd>(x: Wide<S>, y: Wide<S>) -> Wide<S> {
    let product = x * y;
    if product.may_hold_nan() { absorbs(x, y).select(0.0, product) } else { product }
}

#[inline(always)]
fn chain_mul_add<S: Simd>(x: Wide<S>, y: Wide<S>, z: Wide<S>) -> Wide<S> {
    let result = x.mul_add(y, z);
    if result.may_hold_nan() { absorbs(x, y).select(z, result) } else { result }
}

#[inline(always)]
fn chain_div<S: Simd>(x: Wide<S>, y: Wide<S>) -> Wide<S> {
    let quotient = x / y;
    if !quotient.may_hold_nan() {
        return quotient;
    }
    (quotient.is_nan() & (x.eq(0.0) | y.abs().eq(f64::INFINITY))).select(0.0, quotient)
}

#[inline(always)]
fn absorbs<S: Simd>(x: Wide<S>, y: Wide<S>) -> Flags<S, 4> {
    (x * y).is_nan() & (x.eq(0.0) | y.eq(0.0))
}
