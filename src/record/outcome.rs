//! What a model's closure may give back.

use crate::Result;

/// What a model's closure ends in: `()`, or a [`Result`] of that.
#[diagnostic::on_unimplemented(
    message = "a model ends in `()` or `Ok(())`, not in `{Self}`",
    note = "give a result to `rec.output(name, value)`"
)]
pub trait Outcome: sealed::IntoResult {}

impl Outcome for () {}
impl Outcome for Result<()> {}

mod sealed {
    use crate::Result;

    pub trait IntoResult {
        fn into_result(self) -> Result<()>;
    }

    impl IntoResult for () {
        fn into_result(self) -> Result<()> {
            Ok(())
        }
    }

    impl IntoResult for Result<()> {
        fn into_result(self) -> Self {
            self
        }
    }
}
