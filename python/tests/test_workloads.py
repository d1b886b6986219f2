import numpy as np
import pytest
from support import reference
from workloads import MODELS, black_scholes

import respool


def fixed_draws(scenarios, width):
    """Those that the reference values were computed on: SplitMix64, then Box-Muller."""
    x = (np.arange(2 * scenarios * width, dtype=np.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    u = (((x ^ x >> 31) >> 12) + 0.5) / 2**52
    return (np.sqrt(-2 * np.log(u[::2])) * np.cos(2 * np.pi * u[1::2])).reshape(scenarios, width)


@pytest.mark.parametrize("name", MODELS)
def test_a_workload_matches_its_reference(name):
    tape, name = respool.record(MODELS[name]), name.removesuffix("-arrays")
    expected = reference("workloads")[name]
    draws = fixed_draws(expected["scenarios"], expected["draws"])
    report = respool.simulate(tape, draws=draws, engine="scalar")

    assert tape.input_names == respool.built_in(name).input_names
    assert report.value("price").value == pytest.approx(expected["price"], rel=1e-10)
    gradient = np.array([expected["gradient"][input] for input in tape.input_names])
    floor = 1e-10 * 1e-6 * np.abs(gradient).max()
    assert report.gradient("price") == pytest.approx(gradient, rel=1e-10, abs=floor)


def test_the_closed_form_has_the_known_greeks():
    known = reference("closed-forms")["european_call"]
    tape = respool.record(black_scholes)
    greeks = [known[name] for name in ("delta", "strikeSensitivity", "vega", "rho")]
    assert tape.forward() == pytest.approx([known["price"]], rel=1e-12)
    assert tape.gradient() == pytest.approx([*greeks, -known["theta"]], rel=1e-12)
    assert tape.hessian()[0, 0] == pytest.approx(known["gamma"], rel=1e-12)


def test_array_code_is_put_in_the_order_of_a_loop():
    listing = str(respool.record(MODELS["asian-arrays"])).splitlines()
    exps = [node for node, line in enumerate(listing) if " exp " in line]
    assert np.median(np.diff(exps)) > 3
