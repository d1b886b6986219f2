"""The command line's built-in models, written in Python: as loops, and two also with arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import respool
from respool import Array, Recorder, Var


def _market(rec: Recorder) -> list[Var]:
    defaults = {"spot": 100.0, "strike": 100.0, "vol": 0.2, "rate": 0.03, "maturity": 1.0}
    return [rec.input(name, value) for name, value in defaults.items()]


def black_scholes(rec: Recorder) -> None:
    """The closed form of the European call."""
    spot, strike, vol, rate, maturity = _market(rec)
    deviation = vol * np.sqrt(maturity)
    d1 = (np.log(spot / strike) + (rate + vol**2 / 2) * maturity) / deviation
    bond = strike * np.exp(-rate * maturity)
    rec.output("price", spot * respool.norm_cdf(d1) - bond * respool.norm_cdf(d1 - deviation))


def asian(rec: Recorder, dates: int = 252) -> None:
    """A call on the mean of the spot at evenly spaced dates."""
    spot, strike, vol, rate, maturity = _market(rec)
    dt = maturity / dates
    total = 0.0
    for date in range(1, dates + 1):
        spot *= np.exp((rate - vol**2 / 2) * dt + vol * np.sqrt(dt) * rec.randn_at(0, date))
        total += spot
    rec.output("price", np.exp(-rate * maturity) * respool.max(total / dates - strike, 0))


def asian_arrays(rec: Recorder) -> None:
    """`asian`, with no loop."""
    spot, strike, vol, rate, maturity = _market(rec)
    dt, z = maturity / 252, rec.randn_at(0, np.arange(1, 253))
    path = spot * np.cumprod(np.exp((rate - vol**2 / 2) * dt + vol * np.sqrt(dt) * z))
    rec.output("price", np.exp(-rate * maturity) * np.maximum(path.mean() - strike, 0))


def heston(rec: Recorder) -> None:
    """A call, a put and an Asian call at each of four dates, by full truncation."""
    x, v = np.log(rec.input("spot", 100.0)), rec.input("v0", 0.04)
    kappa, theta = rec.input("kappa", 1.5), rec.input("theta", 0.04)
    xi, rho, rate = (rec.input("xi", 0.5), rec.input("rho", -0.7), rec.input("rate", 0.03))
    dt, spots, price = 0.01, 0.0, 0.0
    for n in range(1, 101):
        a, b = rec.randn_at(0, n), rec.randn_at(1, n)
        variance = respool.max(v, 0)
        sd = np.sqrt(variance * dt)
        x = x + (rate - variance / 2) * dt + sd * (rho * a + np.sqrt(1 - rho**2) * b)
        v = v + kappa * (theta - variance) * dt + xi * sd * a
        spot = np.exp(x)
        spots += spot
        if n % 25 == 0:
            payoffs = respool.array([spot - 105, 95 - spot, spots / n - 100])
            price += np.exp(-rate * n * dt) * np.maximum(payoffs, 0).sum()
    rec.output("price", price)


DELTA = 0.25


def _forwards_and_vols(rec: Recorder) -> tuple[Array, Array]:
    return rec.inputs("forward", np.full(80, 0.05)), rec.inputs("vol", np.full(79, 0.2))


def _swaptions(rates: Array) -> Any:
    bonds = 1 / np.cumprod(1 + DELTA * rates[40:])
    annuities = DELTA * np.cumsum(bonds)
    tenors, strikes = np.array([4, 8, 20, 28, 40]) - 1, np.array([[0.045], [0.05], [0.055]])
    payoffs = 100 * np.maximum(1 - bonds[tenors] - strikes * annuities[tenors], 0)
    return payoffs.sum() / np.prod(1 + DELTA * rates[:40])


def lmm(rec: Recorder) -> None:
    """Fifteen swaptions in a LIBOR market model."""
    rates, vols = _forwards_and_vols(rec)
    for n in range(40):
        z, drift = rec.randn_at(0, n + 1), 0.0
        for i in range(n + 1, 80):
            vol = vols[i - n - 1]
            drift += DELTA * vol * rates[i] / (1 + DELTA * rates[i])
            rates[i] *= np.exp(DELTA * vol * drift - DELTA * vol**2 / 2 + vol * DELTA**0.5 * z)
    rec.output("price", _swaptions(rates))


def lmm_arrays(rec: Recorder) -> None:
    """`lmm`, with all the rates in each step."""
    rates, vols = _forwards_and_vols(rec)
    for n in range(40):
        z, vol, live = rec.randn_at(0, n + 1), vols[: 79 - n], rates[n + 1 :]
        drift = np.cumsum(DELTA * vol * live / (1 + DELTA * live))
        live *= np.exp(DELTA * vol * drift - DELTA * vol**2 / 2 + vol * DELTA**0.5 * z)
    rec.output("price", _swaptions(rates))


def cva(rec: Recorder) -> None:
    """The credit valuation adjustment of 20 swaps, in Hull-White's linear Gauss-Markov form."""
    zeros = rec.inputs("zero", 0.02 + 0.001 * np.arange(12))
    a, sigma = rec.input("reversion", 0.05), rec.input("sigma", 0.01)
    hazards = rec.inputs("hazard", 0.01 + 0.002 * np.arange(5))
    lgd = rec.input("lgd", 0.6)
    coupons = 0.25 * rec.inputs("fixed", 0.022 + 0.0005 * np.arange(20))

    t = np.arange(41) / 4
    bonds = np.exp(-np.interp(t, [0.25, 0.5, *range(1, 11)], zeros) * t)
    h = -np.expm1(-a * t) / a
    zeta = sigma**2 * np.expm1(2 * a * t) / (2 * a)
    survival = np.exp(-np.clip(t[:, None] - 2 * np.arange(5), 0, 2) @ hazards)

    x = loss = 0.0
    for k in range(1, 40):
        x += np.sqrt(zeta[k] - zeta[k - 1]) * rec.randn_at(0, k)
        annuity = book = 0.0
        for m in range(k, 41):
            deflated = bonds[m] * respool.exp(-h[m] * x - h[m] ** 2 * zeta[k] / 2)
            if m == k:
                first = deflated
                continue
            annuity += deflated
            if m % 2 == 0:
                j = m // 2 - 1
                book += (-1) ** j * 1e6 * (1 + j % 3) * (first - deflated - coupons[j] * annuity)
        loss += np.maximum(book, 0) * (survival[k - 1] - survival[k])
    rec.output("price", lgd * loss)


def localvol(rec: Recorder) -> None:
    """An up-and-out call, with a soft barrier, on a local volatility surface."""
    times, ln_spots = respool.Grid.even(0, 3, 36), respool.Grid.even(np.log(50), np.log(200), 30)
    x = np.log(rec.input("spot", 100.0))
    vols = 0.2 - 0.1 * (ln_spots.points - np.log(100)) + 0.01 * times.points[:, None]
    surface = respool.Surface(times, ln_spots, rec.inputs("vol", vols))
    dt, alive = 3 / 156, 1.0
    for n in range(156):
        vol = surface.slice(n * dt).at(x)
        x = x - vol**2 * (dt / 2) + vol * (dt**0.5 * rec.randn_at(0, n + 1))
        alive *= np.clip((151 - np.exp(x)) / 2, 0, 1)
    rec.output("price", alive * np.maximum(np.exp(x) - 110, 0))


MODELS: dict[str, Callable[[Recorder], None]] = {
    "european": partial(asian, dates=1),
    "asian": asian,
    "heston": heston,
    "lmm": lmm,
    "cva": cva,
    "localvol": localvol,
    "asian-arrays": asian_arrays,
    "lmm-arrays": lmm_arrays,
}
