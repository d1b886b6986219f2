//! How a tridiagonal Hessian's time grows with the inputs. The throughput is in inputs.

#![allow(missing_docs, reason = "criterion_group makes a public function")]

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use respool::{HessianPlan, Var};

fn tridiagonal(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("tridiagonal");
    for inputs in [10_000, 100_000] {
        let term = |x: &[Var]| 100.0 * (x[1] - x[0] * x[0]).powi(2) + (1.0 - x[0]).powi(2);
        let x = vec![0.5; inputs];
        let tape = respool::record_at(&x, |x| x.windows(2).map(term).sum::<Var>()).unwrap();
        let (plan, mut workspace) = (HessianPlan::new(&tape).unwrap(), tape.workspace());
        group.throughput(Throughput::Elements(inputs as u64)).sample_size(20);
        group.bench_function(BenchmarkId::new("plan", inputs), |b| {
            b.iter(|| HessianPlan::new(&tape).unwrap())
        });
        group.bench_function(BenchmarkId::new("evaluate", inputs), |b| {
            b.iter(|| workspace.sparse_hessian(&plan, &x).unwrap().value)
        });
    }
}

criterion_group!(benches, tridiagonal);
criterion_main!(benches);
