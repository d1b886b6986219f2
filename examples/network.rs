//! Trains a small network to tell a ring from the disc inside it.

use rand::{RngExt, SeedableRng, rngs::SmallRng};
use respool::{
    Result, Tracked,
    tensor::{
        self,
        ndarray::{Array1, Array2},
    },
    window,
};

const POINTS: usize = 64;
const HIDDEN: usize = 8;

/// A struct of tracked members is a set of parameters.
struct Network {
    first: Array2<Tracked>,
    bias: Array1<Tracked>,
    second: Array2<Tracked>,
}

/// A row of coordinates for each point, and its class.
struct Data(Array2<f64>, Vec<usize>);

impl Network {
    fn new(rng: &mut SmallRng) -> Self {
        let mut weight = || Tracked::new(rng.random_range(-1.0..1.0));
        Self {
            first: Array2::from_shape_simple_fn((2, HIDDEN), &mut weight),
            bias: Array1::from_shape_simple_fn(HIDDEN, &mut weight),
            second: Array2::from_shape_simple_fn((HIDDEN, 2), &mut weight),
        }
    }

    fn parameters(&mut self) -> impl Iterator<Item = &mut Tracked> {
        self.first.iter_mut().chain(&mut self.bias).chain(&mut self.second)
    }

    /// The cross-entropy. The same code records inside a window, and only computes outside.
    fn loss(&self, Data(points, classes): &Data) -> Result<Tracked> {
        let hidden = tensor::matmul(&points.mapv(Tracked::from), &self.first)?;
        let hidden = tensor::tanh(&tensor::add(&hidden, &self.bias)?);
        let chances = tensor::softmax(&tensor::matmul(&hidden, &self.second)?, 1)?;
        let right = classes.iter().enumerate().map(|(point, &class)| -chances[[point, class]].ln());
        tensor::mean(&Array1::from_iter(right))
    }

    fn gradient(&mut self, data: &Data) -> Result<Vec<f64>> {
        let (loss, window) = window(|| self.loss(data))?;
        let gradients = window.backward(loss?)?;
        Ok(self.parameters().map(|&mut parameter| gradients.of(parameter)).collect())
    }

    /// The largest gap between the gradient and central differences.
    fn gradient_error(&mut self, data: &Data) -> Result<f64> {
        let mut worst = 0.0;
        for (index, slope) in self.gradient(data)?.into_iter().enumerate() {
            let mut moved = |step: f64| {
                self.parameters().skip(index).take(1).for_each(|parameter| *parameter += step);
                self.loss(data).map(Tracked::value)
            };
            let (up, down, _) = (moved(1e-6)?, moved(-2e-6)?, moved(1e-6)?);
            worst = f64::max(worst, (slope - (up - down) / 2e-6).abs());
        }
        Ok(worst)
    }
}

/// The gradient's error, and the loss every 100 rounds.
fn train() -> Result<(f64, Vec<f64>)> {
    let classes: Vec<_> = (0..POINTS).map(|point| point % 2).collect();
    let points = Array2::from_shape_fn((POINTS, 2), |(point, axis)| {
        let (sin, cos) = (point as f64).sin_cos();
        [0.5, 1.5][classes[point]] * [cos, sin][axis]
    });
    let (data, mut network) =
        (Data(points, classes), Network::new(&mut SmallRng::seed_from_u64(1)));

    let (error, mut losses) = (network.gradient_error(&data)?, Vec::new());
    for round in 0..=500 {
        if round % 100 == 0 {
            losses.push(network.loss(&data)?.value());
        }
        let gradient = network.gradient(&data)?;
        network.parameters().zip(gradient).for_each(|(parameter, slope)| *parameter -= 0.3 * slope);
    }
    Ok((error, losses))
}

fn main() -> Result<()> {
    let (error, losses) = train()?;
    println!("The gradient is within {error:.0e} of finite differences.");
    (0..)
        .step_by(100)
        .zip(losses)
        .for_each(|(round, loss)| println!("round {round:>3}: loss {loss:.4}"));
    Ok(())
}

#[test]
fn the_gradient_is_right_and_the_loss_falls() {
    let (error, losses) = train().unwrap();
    assert!(error < 1e-8, "{error}");
    assert!(losses.is_sorted_by(|a, b| a > b) && losses[5] < 0.05 * losses[0], "{losses:?}");
}
