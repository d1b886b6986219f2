//! The functions of numbers, by name.

use pyo3::{prelude::*, types::PyTuple};
use respool::{Mask, Var};

use crate::{
    arrays,
    error::{Result, type_error},
    source::at_users_line,
    value::{Kind, Value},
};

/// A function of numbers, recorded or plain, or of arrays of them that broadcast.
#[pyfunction]
#[pyo3(signature = (name, /, *operands))]
pub fn apply<'py>(name: &str, operands: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyAny>> {
    let (py, operands) = (operands.py(), Vec::from_iter(operands));
    arrays::broadcast(py, &operands, Kind::Plain, |operands| evaluate(name, operands))
}

/// Likewise of single ones, of which some are recorded.
pub fn call(py: Python, name: &str, operands: &[Value]) -> Result<Value> {
    at_users_line(py, || evaluate(name, operands))?
}

/// Defines `evaluate`, from the methods of `Var` and from formulas on values.
macro_rules! functions {
    (
        methods { $($method:ident($($other:ident),*))* }
        formulas { $($name:ident($($operand:ident),+) = $value:expr;)* }
    ) => {
        fn evaluate(name: &str, operands: &[Value]) -> Result<Value> {
            Ok(match (name, operands) {
                $((stringify!($method), &[x, $($other),*]) => {
                    x.number().$method($($other.number()),*).into()
                })*
                $((stringify!($name), &[$($operand),+]) => $value.into(),)*
                _ => {
                    let found = operands.len();
                    return Err(type_error(format!("`{name}` does not take {found} operands")));
                }
            })
        }
    };
}

functions! {
    methods {
        abs() min(y) max(y) clamp(low, high) copysign(sign) signum()
        floor() ceil() round() trunc() fract()
        mul_add(factor, term) recip() sqrt() cbrt() hypot(y) powf(exponent)
        exp() exp2() exp_m1() ln() log(base) log2() log10() ln_1p()
        sin() cos() tan() asin() acos() atan() atan2(y)
        sinh() cosh() tanh() asinh() acosh() atanh()
        erf() erfc() norm_cdf() norm_pdf() norm_inv()
        softplus() exprel() smooth_step(width) survival(after, variance)
        lt(y) le(y) gt(y) ge(y) eq(y) ne(y)
    }
    formulas {
        add(x, y) = x.number() + y.number();
        sub(x, y) = x.number() - y.number();
        mul(x, y) = x.number() * y.number();
        div(x, y) = x.number() / y.number();
        rem(x, y) = x.number() % y.number();
        neg(x) = -x.number();
        pos(x) = x.number();
        and(a, b) = a.mask() & b.mask();
        or(a, b) = a.mask() | b.mask();
        xor(a, b) = a.mask() ^ b.mask();
        not(a) = !a.mask();
        select(mask, x, y) = mask.mask().select(x.number(), y.number());
        select_continuous(mask, x, y) = mask.mask().select_continuous(x.number(), y.number());
        pow(x, exponent) = pow(x.number(), exponent);
        modulo(x, y) = modulo(x.number(), y.number());
        floor_div(x, y) = floor_div(x.number(), y.number());
        rint(x) = rint(x.number());
        sign(x) = x.number().signum() * x.number().ne(0.0).select(1.0, 0.0);
        powi(x, exponent) = x.number().powi(integer(exponent)?);
        log(x) = x.number().ln();
        square(x) = x.number().powi(2);
        degrees(x) = x.number() * 1_f64.to_degrees();
        radians(x) = x.number() * 1_f64.to_radians();
        is_nan(x) = is_nan(x.number());
        is_finite(x) = x.number().abs().lt(f64::INFINITY);
        fmin(x, y) = ignoring_nan(x.number(), y.number(), Var::min);
        fmax(x, y) = ignoring_nan(x.number(), y.number(), Var::max);
        heaviside(x, at_zero) = heaviside(x.number(), at_zero.number());
        ln_add_exp(x, y) = ln_add_exp(x.number(), y.number());
        logistic(x) = logistic(x.number());
    }
}

/// Python's `**`. The exponents that people write take the cheap operations that they stand for.
fn pow(x: Var, exponent: Value) -> Var {
    /// Beyond it, repeated squaring is the less accurate.
    const SMALL: f64 = 16.0;
    match exponent {
        Value::Float(0.5) => x.sqrt(),
        Value::Float(n) if n.fract() == 0.0 && n.abs() <= SMALL => x.powi(n as i32),
        _ => x.powf(exponent.number()),
    }
}

/// Python's `%`, which has the divisor's sign where Rust's has the dividend's.
fn modulo(x: Var, y: Var) -> Var {
    let rest = x % y;
    (rest.ne(0.0) & (rest.lt(0.0) ^ y.lt(0.0))).select(rest + y, rest)
}

/// Python's `//`. The floor of the quotient would not do, since the quotient is rounded.
fn floor_div(x: Var, y: Var) -> Var {
    ((x - modulo(x, y)) / y).round()
}

/// Python's `round`, which takes halves to even where Rust's takes them away from zero.
fn rint(x: Var) -> Var {
    x.fract().abs().eq(0.5).select(2.0 * (0.5 * x).round(), x.round())
}

fn integer(exponent: Value) -> Result<i32> {
    match exponent {
        Value::Float(n) if f64::from(n as i32) == n => Ok(n as i32),
        _ => Err(type_error("`powi` takes a plain integer; `powf` takes any exponent")),
    }
}

fn is_nan(x: Var) -> Mask<Var> {
    x.ne(x)
}

fn ignoring_nan(x: Var, y: Var, choose: fn(Var, Var) -> Var) -> Var {
    is_nan(x).select_continuous(y, is_nan(y).select_continuous(x, choose(x, y)))
}

fn heaviside(x: Var, at_zero: Var) -> Var {
    x.eq(0.0).select(at_zero, 0.5 + 0.5 * x.signum())
}

/// ln(eˣ + eʸ). It branches once, so that every derivative is right where they tie.
fn ln_add_exp(x: Var, y: Var) -> Var {
    let below = x.lt(y);
    let (high, low) = (below.select_continuous(y, x), below.select_continuous(x, y));
    high.abs().eq(f64::INFINITY).select_continuous(high, high + (low - high).exp().ln_1p())
}

/// SciPy's `expit`, from an exponential that cannot overflow.
fn logistic(x: Var) -> Var {
    let below = x.lt(0.0);
    let small = below.select_continuous(x, -x).exp();
    below.select_continuous(small, 1.0) / (1.0 + small)
}
