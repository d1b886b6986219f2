"""JAX on a card: the price and its gradient in f64, with the draws made there too.

Usage: python jax_gpu.py MODEL INPUTS_AS_JSON SECONDS BATCH...

It tries each formulation, generator and batch size until the seconds are up, and for each prints
a line of JSON: [description, scenarios a second, scenarios, mean price].
"""

import json
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
from jax import Array, lax

import jax_peer
from jax_peer import Mode, Price, checkpointed_scan, forward, grad_of_vmap, vmap_of_grad

DRAWS = {"asian": 252, "heston": 200, "lmm": 40}
# The batches that are timed together.
REPEATS = 8


def asian_in_arrays(inputs: Array, draws: Array) -> Array:
    spot, strike, vol, rate, maturity = inputs
    dt = maturity / len(draws)
    path = spot * jnp.exp(jnp.cumsum((rate - vol * vol / 2) * dt + vol * jnp.sqrt(dt) * draws))
    return jnp.exp(-rate * maturity) * jax_peer.positive(jnp.mean(path) - strike)


def formulations(name: str) -> dict[str, tuple[Mode, Price]]:
    """The likeliest winners come first, in case the time runs out."""
    model = getattr(jax_peer, name)
    # Each step of a scan is a launch, so unrolling lets XLA fuse several.
    unrolled = partial(model, partial(lax.scan, unroll=12))
    found: dict[str, tuple[Mode, Price]] = {}
    if name == "asian":
        found["grad of vmap, cumsum"] = grad_of_vmap, asian_in_arrays
    if name != "lmm":
        found["jacfwd, scan unrolled by 12"] = forward, unrolled
    return found | {
        "grad of vmap, checkpointed scan": (grad_of_vmap, partial(model, checkpointed_scan)),
        "grad of vmap, scan unrolled by 12": (grad_of_vmap, unrolled),
        "vmap of grad, scan": (vmap_of_grad, partial(model, lax.scan)),
    }


def batch_sums(mode: Mode, price: Price, shape: tuple[int, int]) -> Callable[[Array, Array], Array]:
    def sums(inputs: Array, key: Array) -> Array:
        # respool's normals have 32 random bits, so JAX's need no more.
        draws = jax.random.normal(key, shape, jnp.float32).astype(jnp.float64)
        return jnp.append(*mode(price, inputs, draws))

    compiled: Callable[[Array, Array], Array] = jax.jit(sums)
    return compiled


def main() -> None:
    jax.config.update("jax_enable_x64", True)
    name, inputs = sys.argv[1], jnp.array(json.loads(sys.argv[2]), jnp.float64)
    deadline = time.monotonic() + float(sys.argv[3])
    ways = product(map(int, sys.argv[4:]), ["rbg", "threefry2x32"], formulations(name).items())
    for batch, generator, (formulation, (mode, price)) in ways:
        if time.monotonic() > deadline:
            break
        sums = batch_sums(mode, price, (DRAWS[name], batch))
        keys = list(jax.random.split(jax.random.key(0, impl=generator), REPEATS))
        try:
            sums(inputs, keys[0]).block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print(f"{formulation} at {batch} failed: {str(error)[:200]}", file=sys.stderr)
            continue
        fastest = float("inf")
        for _ in range(3):
            started = time.perf_counter()
            results = jax.block_until_ready([sums(inputs, key) for key in keys])
            fastest = min(fastest, time.perf_counter() - started)
        count = REPEATS * batch
        mean = sum(float(result[0]) for result in results) / count
        description = f"{formulation}, {generator}, batches of {batch}"
        print(json.dumps([description, count / fastest, count, mean]), flush=True)


if __name__ == "__main__":
    main()
