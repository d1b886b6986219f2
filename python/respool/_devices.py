"""The devices that the `gpu` engine can run on."""

from __future__ import annotations

import json
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

from . import _respool


class Device(NamedTuple):
    """A CUDA or OpenCL device.

    `number` is what the setting `device` takes, and `driver` is `cuda` or `opencl`. `is_cpu` says
    whether it is the machine's own processor, and `unusable` why it cannot be used, if it cannot.
    """

    number: int
    name: str
    driver: str
    is_cpu: bool
    memory_bytes: int
    unusable: str | None


def devices() -> list[Device]:
    """The devices of this machine. If there is none, a run on `engine="gpu"` says why.

    The first call starts the drivers, which a process that is forked later cannot use.
    """
    return [Device(**device) for device in json.loads(_respool.devices())["devices"]]


def find_nvrtc_wheels() -> None:
    """Tells the engine where NVIDIA's wheels keep NVRTC, which is on no path of the system's."""
    nvidia = find_spec("nvidia")
    for package in (nvidia and nvidia.submodule_search_locations) or []:
        # From CUDA 13 on the wheels share a folder, and on Windows libraries are under `bin`.
        for wheel, folder in product(["cu[0-9]*", "cuda_nvrtc"], ["lib", "bin", "bin/x86_64"]):
            for found in Path(package).glob(f"{wheel}/{folder}"):
                _respool.look_for_nvrtc_in(found)
