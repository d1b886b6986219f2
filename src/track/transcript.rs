//! What a window has recorded, and the one that is open on this thread.

use std::{
    cell::RefCell,
    collections::TryReserveError,
    marker::PhantomData,
    ops::{Deref, DerefMut, Range},
    panic::Location,
};

use rustc_hash::FxHashMap;

use crate::{
    Error, Op, Result,
    num::Demand,
    tape::{Node, WengertList},
};

/// Tells a thread's tracked values apart.
///
/// Nodes count up from 1, constants up from [`CONSTANTS`], and leaves, which are the variables made
/// outside a window, down from the largest id. No count restarts, so no id ever names two values.
pub(super) type ValueId = u64;

const CONSTANTS: ValueId = 1 << 62;

/// A tracked value and its id, widened to `f64`.
#[derive(Clone, Copy)]
pub(super) struct RawValue {
    pub(super) value: f64,
    pub(super) id: ValueId,
}

struct ThreadState {
    open: Option<Box<Transcript>>,
    /// The last transcript that was dropped, whose storage the next window reuses.
    spare: Option<Box<Transcript>>,
    next_node: ValueId,
    next_constant: ValueId,
    last_leaf: ValueId,
}

thread_local! {
    static THREAD: RefCell<ThreadState> = const {
        RefCell::new(ThreadState {
            open: None,
            spare: None,
            next_node: 1,
            next_constant: CONSTANTS,
            last_leaf: ValueId::MAX,
        })
    };
}

impl ThreadState {
    #[inline]
    fn new_leaf(&mut self) -> ValueId {
        self.last_leaf -= 1;
        self.last_leaf
    }
}

/// Runs `step` on this thread's state. While the thread is ending that is gone, and the id is 0.
#[inline]
fn on_thread(step: impl FnOnce(&mut ThreadState) -> ValueId) -> ValueId {
    THREAD.try_with(|thread| step(&mut thread.borrow_mut())).unwrap_or(0)
}

#[inline]
pub(super) fn new_leaf() -> ValueId {
    on_thread(ThreadState::new_leaf)
}

pub(super) fn is_constant(id: ValueId) -> bool {
    let ask = |thread: &RefCell<ThreadState>| {
        thread.borrow().open.as_ref().is_some_and(|open| open.is_constant(id))
    };
    THREAD.try_with(ask).unwrap_or(false)
}

/// The id that the open window gives a value. Outside of any, the value is a new leaf.
#[inline]
pub(super) fn in_window(step: impl FnOnce(&mut Transcript) -> ValueId) -> ValueId {
    on_thread(|thread| match &mut thread.open {
        Some(transcript) => step(transcript),
        None => thread.new_leaf(),
    })
}

type Caller = &'static Location<'static>;

/// A comparison that the window branched on. It becomes a guard if the window is frozen.
pub(super) struct Branch {
    pub(super) mask: Node,
    pub(super) expected: bool,
    pub(super) pins: bool,
    pub(super) demand: Option<Demand>,
    pub(super) at: Caller,
}

pub(super) struct Transcript {
    pub(super) list: WengertList,
    pub(super) callers: Vec<Caller>,
    pub(super) values: Vec<f64>,
    pub(super) adjoints: Vec<f64>,
    /// Only [`Window::freeze`](super::Window::freeze) reads these.
    pub(super) branches: Vec<Branch>,
    /// The node of each value from outside the window.
    leaves: FxHashMap<ValueId, Node>,
    /// The id of the first node. The others follow in order.
    first_id: ValueId,
    /// The ids of the numbers that were made from plain ones inside the window.
    constants: Range<ValueId>,
    /// The most nodes that it may record.
    capacity: usize,
    /// The first line that tried to record more.
    overflow: Option<Caller>,
}

impl Transcript {
    /// Runs `body` with a transcript open for up to `capacity` nodes. If it is `fixed`, their memory is
    /// allocated first.
    #[track_caller]
    pub(super) fn capture<R>(
        capacity: usize,
        fixed: bool,
        body: impl FnOnce() -> R,
    ) -> Result<(R, Lease)> {
        /// Closes the window even on a panic.
        struct Close<'a>(&'a mut Lease);
        impl Drop for Close<'_> {
            fn drop(&mut self) {
                self.0.transcript = THREAD.with_borrow_mut(|thread| {
                    if let Some(open) = &thread.open {
                        (thread.next_node, thread.next_constant) =
                            (open.first_id + open.values.len() as ValueId, open.constants.end);
                    }
                    thread.open.take()
                });
            }
        }

        let caller = Location::caller();
        THREAD.with_borrow_mut(|thread| {
            if thread.open.is_some() {
                return Err(Error::NestedWindow { at: caller.into() });
            }
            let mut transcript = thread.spare.take().unwrap_or_else(|| Box::new(Self::new()));
            let restarted = transcript.restart(thread.next_node, capacity, fixed);
            restarted.map_err(|_| Error::OutOfMemory {
                what: format!("a window of {capacity} nodes"),
            })?;
            transcript.constants = thread.next_constant..thread.next_constant;
            thread.open = Some(transcript);
            Ok(())
        })?;
        let mut lease = Lease { transcript: None, not_send: PhantomData };
        let close = Close(&mut lease);
        let result = body();
        drop(close);
        match lease.overflow {
            Some(at) => Err(Error::WindowFull { at: at.into(), nodes: capacity }),
            None => Ok((result, lease)),
        }
    }

    fn new() -> Self {
        let (callers, values, adjoints, branches, leaves, constants) = Default::default();
        let (list, first_id, capacity, overflow) = (WengertList::new(), 0, 0, None);
        Self {
            list,
            callers,
            values,
            adjoints,
            branches,
            leaves,
            first_id,
            constants,
            capacity,
            overflow,
        }
    }

    fn restart(
        &mut self,
        first_id: ValueId,
        capacity: usize,
        fixed: bool,
    ) -> Result<(), TryReserveError> {
        (self.first_id, self.capacity, self.overflow) = (first_id, capacity, None);
        let nodes = if fixed { capacity } else { 0 };
        self.list.reset(nodes)?;
        macro_rules! empty {
            ($($list:expr),*) => {$(
                $list.clear();
                $list.try_reserve(nodes)?;
            )*};
        }
        empty!(self.callers, self.values, self.adjoints, self.branches, self.leaves);
        Ok(())
    }

    /// Sweeps back from a node, if there is one.
    pub(super) fn walk(&mut self, from: Option<Node>) -> Result<()> {
        let lacks_slope = |op: &Op| matches!(op, Op::Custom(partial) if !partial.defines(1));
        if let Some(node) = self.list.ops().iter().position(lacks_slope)
            && let Op::Custom(partial) = self.list.ops()[node]
        {
            return Err(partial.undefined(1, self.callers[node].into()));
        }
        let seed = from.map(|node| (node as usize, 1.0));
        self.list.activate().sweep_back_from(&self.values, seed, &mut self.adjoints);
        Ok(())
    }

    #[inline]
    pub(super) fn new_constant(&mut self) -> ValueId {
        self.constants.end += 1;
        self.constants.end - 1
    }

    /// Whether it is a constant of this window. A constant of an earlier window is a leaf here, like
    /// any other value from outside.
    #[inline]
    pub(super) fn is_constant(&self, id: ValueId) -> bool {
        self.constants.contains(&id)
    }

    /// The node that this window computed with this id.
    #[inline]
    pub(super) fn own_node(&self, id: ValueId) -> Option<Node> {
        let node = id.wrapping_sub(self.first_id);
        (node < self.values.len() as ValueId).then_some(node as Node)
    }

    /// The node of a value that this window computed, or of one from outside that it used.
    pub(super) fn node(&self, id: ValueId) -> Option<Node> {
        self.own_node(id).or_else(|| self.leaves.get(&id).copied())
    }

    /// Notes that the window branched on `mask`, unless that is a constant.
    pub(super) fn branch(&mut self, mask: RawValue, at: Caller, on: impl FnOnce(Node) -> Branch) {
        if !self.is_constant(mask.id)
            && let Some(mask) = self.operand_node(mask, at)
        {
            self.branches.push(on(mask));
        }
    }

    /// An operand's node. A constant gets a new one, and a value from outside gets one on first use.
    #[inline(always)]
    fn operand_node(&mut self, RawValue { value, id }: RawValue, at: Caller) -> Option<Node> {
        match self.own_node(id) {
            None if self.is_constant(id) => self.push(Op::Const, [0; 3], value, at),
            None => match self.leaves.get(&id) {
                Some(&node) => Some(node),
                None => self.push_leaf(RawValue { value, id }, at),
            },
            own => own,
        }
    }

    fn push_leaf(&mut self, RawValue { value, id }: RawValue, at: Caller) -> Option<Node> {
        let node = self.push(Op::Input, [0; 3], value, at)?;
        self.leaves.insert(id, node);
        Some(node)
    }

    /// Appends a node, or gives `None` if the transcript is full.
    #[inline(always)]
    fn push(&mut self, op: Op, operands: [Node; 3], value: f64, at: Caller) -> Option<Node> {
        let node = self.values.len();
        if node >= self.capacity {
            self.overflow.get_or_insert(at);
            return None;
        }
        self.values.push(value);
        self.list.push(op, operands);
        self.callers.push(at);
        Some(node as Node)
    }
}

/// The id of the `value` that `op` gave on these operands.
pub(super) fn record<const N: usize>(
    op: Op,
    operands: [RawValue; N],
    value: f64,
    at: Caller,
) -> ValueId {
    #[inline(always)]
    fn push<const N: usize>(
        open: &mut Transcript,
        op: Op,
        operands: [RawValue; N],
        value: f64,
        at: Caller,
    ) -> Option<ValueId> {
        if operands.iter().all(|operand| open.is_constant(operand.id)) {
            return None;
        }
        let mut nodes = [open.operand_node(operands[0], at)?; 3];
        for which in 1..N {
            nodes[which] = open.operand_node(operands[which], at)?;
        }
        Some(open.first_id + ValueId::from(open.push(op, nodes, value, at)?))
    }
    in_window(|open| push(open, op, operands, value, at).unwrap_or_else(|| open.new_constant()))
}

/// A closed transcript, whose storage goes back to its thread afterwards.
pub(super) struct Lease {
    transcript: Option<Box<Transcript>>,
    not_send: PhantomData<*const ()>,
}

impl Deref for Lease {
    type Target = Transcript;

    fn deref(&self) -> &Transcript {
        self.transcript.as_ref().expect("a lease is empty only while its window is open")
    }
}

impl DerefMut for Lease {
    fn deref_mut(&mut self) -> &mut Transcript {
        self.transcript.as_mut().expect("a lease is empty only while its window is open")
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        _ = THREAD.try_with(|thread| thread.borrow_mut().spare = self.transcript.take());
    }
}
