//! Planning: what is decided about a run before any scenario is computed.

pub(super) mod groups;
pub(super) mod layout;
pub(super) mod request;
