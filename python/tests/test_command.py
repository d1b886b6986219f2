"""The package and the command line share their files and their reports."""

import io
import json
import os
import subprocess

import pandas as pd
import pytest
from support import CALL

import respool

COMMAND = os.environ.get("RESPOOL_COMMAND")
pytestmark = pytest.mark.skipif(not COMMAND, reason="RESPOOL_COMMAND names no `respool` binary")


def command(*arguments):
    return subprocess.check_output([COMMAND, *map(str, arguments)], text=True)


def test_the_command_runs_pythons_tape_to_the_same_report(tmp_path):
    CALL.save(tmp_path / "call.tape")
    run = ("run", tmp_path / "call.tape", "--scenarios=5000", "--seed=3", "--set=spot=101")
    report = respool.simulate(CALL, scenarios=5000, seed=3, inputs={"spot": 101})
    assert json.loads(command(*run, "--format=json")) == report.to_dict()
    assert command(*run).strip() == str(report)
    table = pd.read_csv(io.StringIO(command(*run, "--format=csv")), keep_default_na=False)
    pd.testing.assert_frame_equal(table, report.to_frame())


def test_shards_of_both_merge(tmp_path):
    command("save", "european", tmp_path / "tape")
    command("run", tmp_path / "tape", "--scenarios=5000", "--shard=1/2", "--out", tmp_path / "1")
    simulation = respool.Simulation(respool.Tape.load(tmp_path / "tape"), scenarios=5000)
    simulation.run_shard(2, 2).save(tmp_path / "2")

    whole = simulation.run()
    assert respool.merge(respool.Partial.load(tmp_path / name) for name in "21") == whole
    merged = command("merge", tmp_path / "1", tmp_path / "2", "--format=json")
    assert json.loads(merged) == whole.to_dict()


@pytest.mark.parametrize("job", ["run", "ladder"])
def test_frames_have_the_commands_rows_for_gammas_distributions_and_shocks(job):
    flags = ["--scenarios=5000", "--gamma=spot", "--distributions=price", "--levels=0,0.975"]
    settings = {"gamma": "spot", "distributions": "price", "levels": [0, 0.975]}
    simulation = respool.Simulation(respool.built_in("european"), scenarios=5000, **settings)
    if job == "run":
        result = simulation.run()
    else:
        result = simulation.ladder([respool.Shock.set("vol", 0.3)])
        flags.append("--shock=vol=0.3")

    assert json.loads(command(job, "european", *flags, "--format=json")) == result.to_dict()
    table = pd.read_csv(io.StringIO(command(job, "european", *flags, "--format=csv")))
    pd.testing.assert_frame_equal(table.fillna({"shock": "", "input": ""}), result.to_frame())
