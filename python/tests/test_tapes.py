import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from support import CALL, slopes

import respool

X = np.array([-1.2, 1.0, 0.5, 0.3, 2.0])
ROSENBROCK = respool.record_at(
    np.zeros(5), lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
)


def test_derivatives_are_scipys():
    value, gradient = ROSENBROCK.value_and_gradient(X)
    assert [value, *ROSENBROCK.forward(X)] == pytest.approx([scipy.optimize.rosen(X)] * 2)
    assert gradient == pytest.approx(scipy.optimize.rosen_der(X))
    assert ROSENBROCK.gradient(X) == pytest.approx(gradient)
    assert ROSENBROCK.hessian(X) == pytest.approx(scipy.optimize.rosen_hess(X))
    assert ROSENBROCK.hvp(X, X[::-1]) == pytest.approx(scipy.optimize.rosen_hess(X) @ X[::-1])
    sparse = ROSENBROCK.sparse_hessian(X)
    assert (type(sparse), sparse.nnz) == (scipy.sparse.csr_array, 13)
    assert sparse.toarray() == pytest.approx(scipy.optimize.rosen_hess(X))


@pytest.mark.parametrize("repeats", [1, 3], ids=["wide", "tall"])
def test_jacobians_match_differences(repeats):
    def function(x):
        return np.tile(np.sin(x[1:]) * x[:-1], repeats)

    tape, expected = respool.record_at(np.ones(5), function), slopes(function, X)
    weights = np.arange(len(expected))
    assert tape.jacobian(X) == pytest.approx(expected)
    assert tape.sparse_jacobian(X).toarray() == pytest.approx(expected)
    assert tape.sparse_jacobian(X).nnz == 8 * repeats
    assert tape.vjp_multi(X, weights) == pytest.approx(weights @ expected)


def test_a_large_matrix_comes_from_the_background():
    tape = respool.record_at(np.zeros(3000), lambda x: np.sum(np.diff(x) ** 2))
    assert tape.sparse_hessian().diagonal()[:3].tolist() == [2, 4, 4]


def test_scipy_minimises_a_tape():
    tape = ROSENBROCK
    found = scipy.optimize.minimize(
        tape.value_and_gradient, abs(X), jac=True, hessp=tape.hvp, method="trust-ncg", tol=1e-10
    )
    assert found.x == pytest.approx(np.ones(5))


def test_a_point_has_many_forms():
    expected = ROSENBROCK.forward([0.0, 1.0, 0.0, 0.0, 0.0])
    strided = np.array([0, 9, 1, 9, 0, 9, 0, 9, 0], dtype=">f8")[::2]
    for x in (strided, (0, 1, 0, 0, 0), np.eye(5, dtype="f4")[1], {"x[1]": 1}, {"x": np.eye(5)[1]}):
        assert ROSENBROCK.forward(x) == expected


def test_derivatives_as_tapes():
    tape = respool.record(lambda rec: rec.output("y", rec.input("x", 2.0) ** 3))
    assert tape.jacobian_tape("x").forward().tolist() == [8, 12]
    assert tape.hessian_tape(["x"]).keep_outputs("d2_y/d_x/d_x").forward({"x": 5}) == [30]
    assert tape.jvp("x").forward([2, 0.5]).tolist() == [8, 6]


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda: ROSENBROCK.forward([1, 2]), ValueError, "expected 5 values, found 2"),
        (lambda: ROSENBROCK.hessian(np.ones((5, 1))), ValueError, "one dimension"),
        (lambda: ROSENBROCK.gradient(["1"] * 5), TypeError, "x: expected real numbers"),
        (lambda: ROSENBROCK.gradient(X + 1j), TypeError, "complex"),
        (lambda: ROSENBROCK.forward(np.ma.masked_less(X, 0)), ValueError, "masked"),
        (lambda: ROSENBROCK.forward(X * np.inf), ValueError, "must be finite"),
        (lambda: ROSENBROCK.forward({"x": [1, 2]}), ValueError, "`x`: expected 5 values"),
        (lambda: ROSENBROCK.forward({"z": 1}), KeyError, "there is no input `z`"),
        (lambda: ROSENBROCK.jacobian_tape([1]), TypeError, "names"),
        (lambda: CALL.gradient(), ValueError, "draw"),
        (lambda: respool.built_in("asain"), KeyError, "did you mean `asian`"),
        (lambda: respool.Tape(b"respoolT"), ValueError, "cut short"),
        (lambda: respool.Tape.load("no such file"), FileNotFoundError, "cannot read"),
    ],
)
def test_bad_input(use, error, message):
    with pytest.raises(error, match=message):
        use()


def test_a_stored_tape_names_no_file_of_the_library():
    assert b".rs" not in pickle.dumps(CALL)


def test_a_tape_pickles_and_saves_with_its_lines(tmp_path):
    CALL.save(tmp_path / "call.tape")
    for tape in (pickle.loads(pickle.dumps(CALL)), respool.Tape.load(tmp_path / "call.tape")):
        assert "support.py" in str(tape)
        assert str(tape) == str(CALL)
        assert respool.simulate(tape, scenarios=99) == respool.simulate(CALL, scenarios=99)


def test_a_series_is_read_by_its_names_if_it_has_any():
    backwards = pd.Series(X, ROSENBROCK.input_names)[::-1]
    assert (
        ROSENBROCK.forward(backwards) == ROSENBROCK.forward(pd.Series(X)) == ROSENBROCK.forward(X)
    )
