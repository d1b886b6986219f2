//! A contender's side of the exchange that `contender.py` describes.

use std::{io, time::Instant};

use anyhow::Result;
use serde_json::json;

/// A pass over all the draws. It gives the mean price, and then its gradient.
pub type Pass<'a> = Box<dyn FnMut() -> Result<Vec<f64>> + 'a>;

/// One way to compute a workload, compiled and ready.
pub struct Variant<'a> {
    pub formulation: String,
    /// Scenarios to a call.
    pub batch: usize,
    pub pass: Pass<'a>,
}

/// Offers the variants, then times each that is asked for.
pub fn answer(mut variants: Vec<Variant>) -> Result<()> {
    let offer: Vec<_> = variants.iter().map(|v| (&v.formulation, v.batch)).collect();
    println!("{}", json!(offer));
    for line in io::stdin().lines() {
        let variant = &mut variants[line?.parse::<usize>()?];
        let started = Instant::now();
        let means = (variant.pass)()?;
        println!("{}", json!((started.elapsed().as_secs_f64(), means)));
    }
    Ok(())
}
