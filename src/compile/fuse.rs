//! Instruction selection: products merge into the sums that use them, and an adjoint that is only
//! summed over scenarios is never stored.

use std::ops::Range;

use super::{Action, Instruction, Sign, Source};
use crate::{Op, Tape};

/// What becomes of a node.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    /// An instruction computes it, unless it is a leaf.
    Stored,
    /// It is a product, which the instruction of its one user computes.
    Merged,
    /// It is a sum or difference, which also computes the product that is this operand of it.
    Fuses(usize),
    /// It is only summed over scenarios, into this sum and with this sign. It is never stored: its
    /// own terms are added to the sum directly.
    Term(u32, Sign),
}

/// The instructions for `body`, in which `source` says where each node's value is. The first outputs
/// go to the slots `results`, and each of the others to a sum.
pub(super) fn fuse(
    body: &Tape,
    results: Range<usize>,
    source: impl Fn(usize) -> Source,
) -> Vec<Instruction> {
    let num_results = results.len();
    let fates = fates(body, num_results);
    let mut code = Vec::with_capacity(body.num_nodes());
    let mut emit = |action, target, nodes: [usize; 3]| {
        code.push(Instruction { action, target, sources: nodes.map(&source) });
    };
    let factors = |product: usize| {
        let [x, y, _] = body.operand_table()[product].map(|node| node as usize);
        if matches!(source(x), Source::Slot(_)) { [x, y] } else { [y, x] }
    };

    // An output is written as soon as it is computed, so that its scratch slot can be reused.
    let mut outputs: Vec<_> = body.output_nodes().zip(0..).collect();
    outputs.sort_unstable();
    let mut outputs = outputs.into_iter().peekable();

    for node in 0..body.num_nodes() {
        let (Source::Slot(slot) | Source::Uniform(slot)) = source(node);
        let (op, operands) = (body.op(node), body.operand_table()[node].map(|node| node as usize));
        match fates[node] {
            _ if op.arity() == 0 => {}
            Fate::Merged => {}
            Fate::Stored => emit(Action::Op(op), slot, operands),
            Fate::Fuses(which) => {
                let (product, term) = (operands[which], operands[1 - which]);
                let ([x, y], signs) = (factors(product), signs(op));
                let chain = body.op(product) == Op::ChainMul;
                emit(
                    Action::Fused { chain, product: signs[which], term: signs[1 - which] },
                    slot,
                    [x, y, term],
                );
            }
            Fate::Term(sum, sign) if op == Op::ChainMul || op == Op::Mul => {
                let [x, y] = factors(node);
                emit(Action::Dot(sign), sum, [x, y, x]);
            }
            Fate::Term(sum, sign) => {
                for (term, own) in body.operands(node).zip(signs(op)) {
                    if !matches!(fates[term], Fate::Term(..)) {
                        emit(Action::Sum(sign.times(*own)), sum, [term; 3]);
                    }
                }
            }
        }
        while let Some((_, output)) = outputs.next_if(|&(at, _)| at == node) {
            if output < num_results {
                emit(Action::Copy, (results.start + output) as u32, [node; 3]);
            } else if !matches!(fates[node], Fate::Term(..)) {
                emit(Action::Sum(Sign::Plus), (output - num_results) as u32, [node; 3]);
            }
        }
    }
    code
}

fn fates(body: &Tape, num_results: usize) -> Vec<Fate> {
    let mut uses = vec![0_u8; body.num_nodes()];
    for node in
        (0..body.num_nodes()).flat_map(|node| body.operands(node)).chain(body.output_nodes())
    {
        uses[node] = uses[node].saturating_add(1);
    }
    let lone_product =
        |node: usize| uses[node] == 1 && matches!(body.op(node), Op::Mul | Op::ChainMul);
    let lone_term = |node: usize| match body.op(node) {
        Op::Add | Op::Sub | Op::Neg | Op::ChainMul => uses[node] == 1,
        // In `Dot`, zero times an infinity or NaN is zero. So it can stand for a plain product only
        // if one factor is a constant that is neither zero nor infinite.
        Op::Mul => {
            uses[node] == 1
                && body.operands(node).any(|n| body.constant(n).is_some_and(f64::is_normal))
        }
        _ => false,
    };

    let mut fates = vec![Fate::Stored; body.num_nodes()];
    for (sum, node) in
        (0..).zip(body.output_nodes().skip(num_results)).filter(|&(_, node)| lone_term(node))
    {
        fates[node] = Fate::Term(sum, Sign::Plus);
    }
    for node in (0..body.num_nodes()).rev() {
        match (fates[node], body.op(node)) {
            (Fate::Term(sum, sign), op) => {
                for (term, own) in
                    body.operands(node).zip(signs(op)).filter(|&(term, _)| lone_term(term))
                {
                    fates[term] = Fate::Term(sum, sign.times(*own));
                }
            }
            (_, Op::Add | Op::Sub) => {
                // Of two products it takes the later, whose factors are more likely to be in the cache.
                let products = body.operands(node).enumerate().filter(|&(_, n)| lone_product(n));
                if let Some((which, product)) = products.max_by_key(|&(_, n)| n) {
                    (fates[node], fates[product]) = (Fate::Fuses(which), Fate::Merged);
                }
            }
            _ => {}
        }
    }
    fates
}

/// The signs with which an operation adds up its operands: none, unless it is linear.
fn signs(op: Op) -> &'static [Sign] {
    match op {
        Op::Add => &[Sign::Plus, Sign::Plus],
        Op::Sub => &[Sign::Plus, Sign::Minus],
        Op::Neg => &[Sign::Minus],
        _ => &[],
    }
}

impl Sign {
    fn times(self, other: Self) -> Self {
        if self == other { Self::Plus } else { Self::Minus }
    }
}
