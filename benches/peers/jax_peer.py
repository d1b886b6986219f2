"""JAX: jit of lax.map over batches, vmap over a batch's scenarios, and lax.scan over time.

With cumsum or a triangular matrix in place of a scan, asian and lmm took about twice as long.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from contender import Formulation, Numbers, Pass, serve

Scan = Callable[..., Any]
# One scenario's price, from the inputs and its draws.
Price = Callable[[Array, Array], Array]
# A batch's total price, and the gradient of that.
Mode = Callable[[Price, Array, Array], Any]

DT, DELTA = 0.01, 0.25
XLA_FLAGS = [
    # Compiles a whole scan as one kernel, which is up to twice as fast as dispatching its steps.
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000",
    # By default XLA stops at 256 bits, even with AVX-512.
    "--xla_cpu_prefer_vector_width=512",
]


def positive(x: Array) -> Array:
    return jnp.maximum(x, 0)


def asian(scan: Scan, inputs: Array, draws: Array) -> Array:
    spot, strike, vol, rate, maturity = inputs
    dt = maturity / len(draws)
    drift, diffusion = (rate - vol * vol / 2) * dt, vol * jnp.sqrt(dt)

    def step(state: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], None]:
        spot, spots = state
        spot *= jnp.exp(drift + diffusion * z)
        return (spot, spots + spot), None

    (_, spots), _ = scan(step, (spot, 0.0), draws)
    return jnp.exp(-rate * maturity) * positive(spots / len(draws) - strike)


def heston(scan: Scan, inputs: Array, draws: Array) -> Array:
    spot, v0, kappa, theta, xi, rho, rate = inputs
    rho_complement = jnp.sqrt(1 - rho * rho)

    def step(state: tuple[Array, ...], pair: Array) -> tuple[tuple[Array, ...], None]:
        (x, v, spots), (a, b) = state, pair
        variance = jnp.where(v > 0, v, 0)
        # The inner where keeps the infinite slope of sqrt at 0 out of the gradient.
        sd = jnp.where(v > 0, jnp.sqrt(jnp.where(v > 0, v, 1) * DT), 0)
        x = x + (rate - variance / 2) * DT + sd * (rho * a + rho_complement * b)
        v = v + kappa * (theta - variance) * DT + xi * sd * a
        return (x, v, spots + jnp.exp(x)), None

    def to_next_date(state: Any, pairs: Array) -> tuple[Any, Any]:
        state, _ = scan(step, state, pairs)
        return state, state

    _, (x, _, spots) = lax.scan(to_next_date, (jnp.log(spot), v0, 0.0), draws.reshape(4, 25, 2))
    spot, steps = jnp.exp(x), jnp.arange(25, 101, 25)
    payoffs = positive(spot - 105) + positive(95 - spot) + positive(spots / steps - 100)
    return jnp.sum(jnp.exp(-rate * steps * DT) * payoffs)


def lmm(scan: Scan, inputs: Array, draws: Array) -> Array:
    rates, vols = inputs[:80], inputs[80:]

    def period(state: tuple[Array, Array], z: Array) -> tuple[tuple[Array, Array], None]:
        def advance(drift: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
            rate, vol = pair
            drift += DELTA * vol * rate / (1 + DELTA * rate)
            return drift, rate * jnp.exp(DELTA * vol * (drift - vol / 2 + z / DELTA**0.5))

        numeraire, rates = state
        _, later = scan(advance, 0.0, (rates[1:], vols[: len(rates) - 1]))
        return (numeraire * (1 + DELTA * rates[0]), jnp.append(later, 0.0)), None

    # A scan's state keeps its shape, so fixed rates give way to padding. Four scans shed most.
    numeraire = jnp.ones(())
    for stretch in draws.reshape(4, -1):
        (numeraire, rates), _ = scan(period, (numeraire, rates), stretch)
        rates = rates[: -len(stretch)]

    bonds = jnp.cumprod(1 / (1 + DELTA * rates))
    annuities = DELTA * jnp.cumsum(bonds)
    ends, strikes = np.array([4, 8, 20, 28, 40]) - 1, np.array([[0.045], [0.05], [0.055]])
    return 100 * jnp.sum(positive(1 - bonds[ends] - strikes * annuities[ends])) / numeraire


def checkpointed_scan(step: Callable[..., Any], start: Any, items: Any) -> Any:
    """Recomputes each step on the way back, rather than storing its intermediate values."""
    return lax.scan(jax.checkpoint(step, prevent_cse=False), start, items)


def total(price: Price, inputs: Array, draws: Array) -> Array:
    return jnp.sum(jax.vmap(price, (None, 1))(inputs, draws))


def summed(arrays: Any) -> Any:
    return jax.tree.map(partial(jnp.sum, axis=0), arrays)


def grad_of_vmap(price: Price, inputs: Array, draws: Array) -> Any:
    return jax.value_and_grad(partial(total, price))(inputs, draws)


def vmap_of_grad(price: Price, inputs: Array, draws: Array) -> Any:
    return summed(jax.vmap(jax.value_and_grad(price), (None, 1))(inputs, draws))


def forward(price: Price, inputs: Array, draws: Array) -> Any:
    gradient, value = jax.jacfwd(lambda x: (total(price, x, draws),) * 2, has_aux=True)(inputs)
    return value, gradient


def jitted(model: Callable[[Scan, Array, Array], Array], mode: Mode, scan: Scan) -> Formulation:
    def sums(inputs: Array, batches: Array) -> Array:
        return jnp.append(*summed(lax.map(partial(mode, partial(model, scan), inputs), batches)))

    def prepare(inputs: Numbers, draws: Numbers) -> Pass:
        replay, arguments = jax.jit(sums), jax.device_put((inputs, draws))
        # The conversion waits for the result.
        return lambda: np.asarray(replay(*arguments))

    return prepare


FORMULATIONS: dict[str, tuple[Mode, Scan]] = {
    "grad of vmap, checkpointed scan": (grad_of_vmap, checkpointed_scan),
    "vmap of grad, scan": (vmap_of_grad, lax.scan),
    "vmap of grad, scan unrolled by 4": (vmap_of_grad, partial(lax.scan, unroll=4)),
    "jacfwd, scan": (forward, lax.scan),
}
# The last two cost lmm too much: one in compiling, the other in its 159 tangents.
MODELS = {
    model.__name__: {name: jitted(model, *how) for name, how in list(FORMULATIONS.items())[:count]}
    for model, count in [(asian, 4), (heston, 4), (lmm, 2)]
}


def configure() -> None:
    """Call this before JAX computes anything."""
    os.environ.setdefault("XLA_FLAGS", " ".join(XLA_FLAGS))
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_cpu_enable_async_dispatch", False)


if __name__ == "__main__":
    configure()
    serve(MODELS, batches=[32, 64, 160, 320, 1600])
