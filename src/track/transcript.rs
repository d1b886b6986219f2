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

/// Tells a thread's tracked values apart. Nodes, constants and leaves each have a range of their own,
/// and count on through every window, so that no id ever names two values.
pub(super) type Id = u64;

const CONSTANTS: Id = 1 << 62;

/// A tracked value, whatever its type.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub(super) value: f64,
    pub(super) id: Id,
}

struct Thread {
    open: Option<Box<Transcript>>,
    /// The last one that was done with, for its storage.
    spare: Option<Box<Transcript>>,
    next_node: Id,
    next_constant: Id,
    last_leaf: Id,
}

thread_local! {
    static THREAD: RefCell<Thread> =
        const { RefCell::new(Thread { open: None, spare: None, next_node: 1, next_constant: CONSTANTS, last_leaf: Id::MAX }) };
}

impl Thread {
    #[inline]
    fn new_leaf(&mut self) -> Id {
        self.last_leaf -= 1;
        self.last_leaf
    }
}

/// While the thread is ending, there is nothing to record on.
#[inline]
fn on_thread(step: impl FnOnce(&mut Thread) -> Id) -> Id {
    THREAD.try_with(|thread| step(&mut thread.borrow_mut())).unwrap_or(0)
}

#[inline]
pub(super) fn new_leaf() -> Id {
    on_thread(Thread::new_leaf)
}

pub(super) fn is_constant(id: Id) -> bool {
    let ask = |thread: &RefCell<Thread>| {
        thread.borrow().open.as_ref().is_some_and(|open| open.is_constant(id))
    };
    THREAD.try_with(ask).unwrap_or(false)
}

/// The id that the open window gives a value. Outside of any, the value is a new leaf.
#[inline]
pub(super) fn in_window(step: impl FnOnce(&mut Transcript) -> Id) -> Id {
    on_thread(|thread| match &mut thread.open {
        Some(transcript) => step(transcript),
        None => thread.new_leaf(),
    })
}

type Caller = &'static Location<'static>;

/// As a tape's guard.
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
    /// Only freezing needs them.
    pub(super) branches: Vec<Branch>,
    /// The node of each value from outside the window.
    leaves: FxHashMap<Id, Node>,
    first_id: Id,
    /// Of the numbers that were made from plain ones inside the window.
    constants: Range<Id>,
    room: usize,
    /// Where the room ran out.
    overflow: Option<Caller>,
}

impl Transcript {
    /// Runs `body` with a transcript open, of `room` nodes that are set aside first if it is `fixed`.
    #[track_caller]
    pub(super) fn capture<R>(
        room: usize,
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
                            (open.first_id + open.values.len() as Id, open.constants.end);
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
            let restarted = transcript.restart(thread.next_node, room, fixed);
            restarted
                .map_err(|_| Error::OutOfMemory { what: format!("a window of {room} nodes") })?;
            transcript.constants = thread.next_constant..thread.next_constant;
            thread.open = Some(transcript);
            Ok(())
        })?;
        let mut lease = Lease { transcript: None, not_send: PhantomData };
        let close = Close(&mut lease);
        let result = body();
        drop(close);
        match lease.overflow {
            Some(at) => Err(Error::WindowFull { at: at.into(), nodes: room }),
            None => Ok((result, lease)),
        }
    }

    fn new() -> Self {
        let (callers, values, adjoints, branches, leaves, constants) = Default::default();
        let (list, first_id, room, overflow) = (WengertList::new(), 0, 0, None);
        Self {
            list,
            callers,
            values,
            adjoints,
            branches,
            leaves,
            first_id,
            constants,
            room,
            overflow,
        }
    }

    fn restart(&mut self, first_id: Id, room: usize, fixed: bool) -> Result<(), TryReserveError> {
        (self.first_id, self.room, self.overflow) = (first_id, room, None);
        let nodes = if fixed { room } else { 0 };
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
        let rough = |op: &Op| matches!(op, Op::Custom(partial) if !partial.defines(1));
        if let Some(node) = self.list.ops().iter().position(rough)
            && let Op::Custom(partial) = self.list.ops()[node]
        {
            return Err(partial.undefined(1, self.callers[node].into()));
        }
        self.list.sweep_back(&self.values, from, &mut self.adjoints);
        Ok(())
    }

    #[inline]
    pub(super) fn new_constant(&mut self) -> Id {
        self.constants.end += 1;
        self.constants.end - 1
    }

    /// One of an earlier window is a leaf here, like any other value from outside.
    #[inline]
    pub(super) fn is_constant(&self, id: Id) -> bool {
        self.constants.contains(&id)
    }

    /// The node that this window computed with this id.
    #[inline]
    pub(super) fn own_node(&self, id: Id) -> Option<Node> {
        let node = id.wrapping_sub(self.first_id);
        (node < self.values.len() as Id).then_some(node as Node)
    }

    /// Likewise, or that of a value from outside which it used.
    pub(super) fn node(&self, id: Id) -> Option<Node> {
        self.own_node(id).or_else(|| self.leaves.get(&id).copied())
    }

    /// Notes that the window went on as if `mask` were as `expected`.
    pub(super) fn branch(&mut self, mask: Pair, at: Caller, on: impl FnOnce(Node) -> Branch) {
        if !self.is_constant(mask.id)
            && let Some(mask) = self.enrol(mask, at)
        {
            self.branches.push(on(mask));
        }
    }

    /// An operand's node, which a constant or a value from outside may only get now.
    #[inline(always)]
    fn enrol(&mut self, Pair { value, id }: Pair, at: Caller) -> Option<Node> {
        match self.own_node(id) {
            None if self.is_constant(id) => self.push(Op::Const, [0; 3], value, at),
            None => match self.leaves.get(&id) {
                Some(&node) => Some(node),
                None => self.push_leaf(Pair { value, id }, at),
            },
            own => own,
        }
    }

    fn push_leaf(&mut self, Pair { value, id }: Pair, at: Caller) -> Option<Node> {
        let node = self.push(Op::Input, [0; 3], value, at)?;
        self.leaves.insert(id, node);
        Some(node)
    }

    /// `None` if there is no room.
    #[inline(always)]
    fn push(&mut self, op: Op, operands: [Node; 3], value: f64, at: Caller) -> Option<Node> {
        let node = self.values.len();
        if node >= self.room {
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
pub(super) fn record<const N: usize>(op: Op, operands: [Pair; N], value: f64, at: Caller) -> Id {
    #[inline(always)]
    fn push<const N: usize>(
        open: &mut Transcript,
        op: Op,
        operands: [Pair; N],
        value: f64,
        at: Caller,
    ) -> Option<Id> {
        if operands.iter().all(|operand| open.is_constant(operand.id)) {
            return None;
        }
        let mut nodes = [open.enrol(operands[0], at)?; 3];
        for which in 1..N {
            nodes[which] = open.enrol(operands[which], at)?;
        }
        Some(open.first_id + Id::from(open.push(op, nodes, value, at)?))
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
