"""Dr.Jit on its LLVM backend: loops unrolled into kernels, and dr.freeze so that none is retraced.

Symbolic loops took 4 to 6 times as long, forward mode 1.4 times, and gathering the draws from one
array 1.1 to 1.3 times.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import drjit as dr
import numpy as np
from drjit.llvm.ad import Float64

from contender import Formulation, Numbers, Pass, serve

Arrays: TypeAlias = Sequence[Float64]
# From inputs and draws, each scenario's price and then its gradient.
Adjoint = Callable[[Arrays, Arrays], Arrays]

DT, DELTA = 0.01, 0.25


def positive(x: Float64) -> Float64:
    # LLVM 15 cannot compile dr.maximum for x86.
    return dr.select(x > 0, x, 0)


def asian(inputs: Arrays, draws: Arrays) -> Float64:
    spot, strike, vol, rate, maturity = inputs
    dt = maturity / len(draws)
    drift, diffusion = (rate - vol * vol / 2) * dt, vol * dr.sqrt(dt)
    spots = Float64(0)
    for z in draws:
        spot = spot * dr.exp(dr.fma(diffusion, z, drift))
        spots = spots + spot
    return dr.exp(-rate * maturity) * positive(spots / len(draws) - strike)


def heston(inputs: Arrays, draws: Arrays) -> Float64:
    spot, v, kappa, theta, xi, rho, rate = inputs
    x, rho_complement = dr.log(spot), dr.sqrt(1 - rho * rho)
    spots = price = Float64(0)
    for step, (a, b) in enumerate(zip(draws[::2], draws[1::2], strict=True), 1):
        variance = positive(v)
        # The inner select keeps the infinite slope of sqrt at 0 out of the gradient.
        sd = dr.select(v > 0, dr.sqrt(dr.select(v > 0, v, 1) * DT), 0)
        x = x + (rate - variance / 2) * DT + sd * (rho * a + rho_complement * b)
        v = v + kappa * (theta - variance) * DT + xi * sd * a
        spot = dr.exp(x)
        spots = spots + spot
        if step % 25 == 0:
            payoff = positive(spot - 105) + positive(95 - spot) + positive(spots / step - 100)
            price = price + dr.exp(-rate * step * DT) * payoff
    return price


def lmm_period(state: Arrays, vols: Arrays, z: Float64) -> Arrays:
    """The next state: the numeraire, and then the rates that are not yet fixed."""
    numeraire, fixing, *rates = state
    after, drift = [numeraire * (1 + DELTA * fixing)], Float64(0)
    for rate, vol in zip(rates, vols, strict=False):
        drift = drift + DELTA * vol * rate / (1 + DELTA * rate)
        after.append(rate * dr.exp(DELTA * vol * (drift - vol / 2 + z / DELTA**0.5)))
    return after


def lmm_payoff(state: Arrays) -> Float64:
    numeraire, *rates = state
    bond, annuity, payoff = Float64(1), Float64(0), Float64(0)
    for tenor, rate in enumerate(rates, 1):
        bond = bond / (1 + DELTA * rate)
        annuity = annuity + DELTA * bond
        if tenor in (4, 8, 20, 28, 40):
            for strike in (0.045, 0.05, 0.055):
                payoff = payoff + positive(1 - bond - strike * annuity)
    return 100 * payoff / numeraire


def tracked(values: Arrays, draws: Arrays) -> Arrays:
    """Copies to differentiate in, with a lane for each scenario to avoid atomic adds."""
    copies = [dr.detach(value) + dr.zeros(Float64, dr.width(draws)) for value in values]
    dr.enable_grad(copies)
    return copies


def one_kernel(model: Callable[[Arrays, Arrays], Float64], inputs: Arrays, draws: Arrays) -> Arrays:
    inputs = tracked(inputs, draws)
    price = model(inputs, draws)
    dr.backward(price)
    return [dr.detach(price), *dr.grad(inputs)]


def lmm_by_periods(inputs: Arrays, draws: Arrays) -> Arrays:
    """Keeps the state after each period, and recomputes that period on the way back.

    One kernel for the whole of lmm had not compiled after 7 minutes of processor time.
    """
    vols = inputs[80:]
    states: list[Arrays] = [[Float64(1), *inputs[:80]]]
    for z in draws:
        states.append(lmm_period(states[-1], vols, z))
        dr.eval(states[-1])
    price, *adjoints = one_kernel(lambda state, _: lmm_payoff(state), states.pop(), draws)
    dr.eval(price, adjoints)
    vegas = [Float64(0)] * len(vols)
    for z in reversed(draws):
        state = tracked(states.pop(), draws)
        used = tracked(vols[: len(state) - 2], draws)
        after = lmm_period(state, used, z)
        dr.set_grad(after, adjoints)
        adjoints, slopes = dr.backward_to(state, used)
        vegas[: len(used)] = [vega + slope for vega, slope in zip(vegas, slopes, strict=False)]
        dr.eval(adjoints, vegas)
    return [price, *adjoints[1:], *vegas]


def owned(numbers: Numbers) -> Float64:
    """A copy in Dr.Jit's memory. NumPy's varies in alignment, which makes dr.freeze retrace."""
    copy = Float64(numbers) * dr.opaque(Float64, 1)
    dr.eval(copy)
    return copy


def frozen(adjoint: Adjoint) -> Formulation:
    def sums(inputs: Arrays, draws: Arrays) -> Arrays:
        results = adjoint(inputs, draws)
        # Together, or each sum would launch the kernel again.
        dr.eval(results)
        return [dr.sum(result) for result in results]

    def prepare(inputs: Numbers, draws: Numbers) -> Pass:
        # Opaque, or they would be compiled in as constants.
        point = [dr.opaque(Float64, value) for value in inputs.tolist()]
        batches = [[owned(column) for column in batch] for batch in draws]
        replay = dr.freeze(sums)
        return lambda: np.sum([[x[0] for x in replay(point, batch)] for batch in batches], axis=0)

    return prepare


MODELS = {
    "asian": {"one kernel": frozen(partial(one_kernel, asian))},
    "heston": {"one kernel": frozen(partial(one_kernel, heston))},
    "lmm": {"a kernel for each period": frozen(lmm_by_periods)},
}

if __name__ == "__main__":
    if not dr.has_backend(dr.JitBackend.LLVM):
        sys.exit(
            "Dr.Jit cannot find LLVM's shared library. Install Debian's package `llvm` "
            "(apt-get install llvm), or set DRJIT_LIBLLVM_PATH to a libLLVM.so."
        )
    dr.set_thread_count(1)
    serve(MODELS, batches=[320, 1600, 4800, 9600, 48000])
