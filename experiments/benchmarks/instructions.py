"""Count the GPU kernels' machine instructions for a pixel, without a card. Writes ``results/instructions.json``.

The six default maps of 16 images of 512×512 are compiled for sm_90, from an empty cache, and disassembled. Each
launch counts as its threads times its instructions, with its loop multiplied out and every branch taken as run.
The torch operators round the kernels cannot be compiled here, so their number and their bytes are listed instead.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import torch
import triton
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from triton.backends.compiler import GPUTarget

from glcmnet import GLCM
from glcmnet.kernels.gpu import backend
from glcmnet.kernels.statistics import Geometry, Request
from glcmnet.layer.features import plan

BATCH = 16, 512, 512
TRIPS = {"slide_windows": lambda given: (given["strip"] - 1) * given["STRIDE"] + given["ROWS"]}
"""How often each kernel's one loop runs. A loop in any other kernel stops the count."""


class Launch(NamedTuple):
    name: str
    arguments: dict
    threads: int
    compiled: object


@contextmanager
def absent_card(capability):
    """Compile kernels for this compute capability instead of running them, and collect their launches."""
    launches, run = [], triton.JITFunction.run

    def compile_only(kernel, *arguments, grid, warmup, **keywords):
        compiled = run(kernel, *arguments, grid=grid, warmup=True, **keywords)
        threads = grid[0] * compiled.metadata.num_warps * 32
        launches.append(Launch(kernel.__name__, dict(zip(kernel.arg_names, arguments, strict=True)), threads, compiled))

    driver = mock.Mock(**{"get_current_device.return_value": capability, "get_current_stream.return_value": 0})
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    triton.runtime.driver.set_active(driver)
    with mock.patch.object(triton.JITFunction, "run", compile_only):
        yield launches


def launch_all(shape=BATCH, dtype=torch.float32, **keywords):
    """Launch what a layer with these options does, soft maps with their backward pass, on tensors without data."""
    options = GLCM(**keywords).options
    statistics = plan(options.features, options.counts_both_ways)[0]
    request = Request(statistics, options.levels, options.counts_both_ways, options.mode == "soft")
    geometry = Geometry(options.window, options.offsets, options.stride)
    levels = torch.empty(shape[0], *(side + options.window - 1 for side in shape[1:]), dtype=dtype, device="meta")
    out = backend.forward(levels, levels, request, geometry)
    if request.soft:
        backend.backward(out, levels, levels, request, geometry)


def disassemble(compiled):
    """Return (address, operation, operands) for each instruction, and the resources that the kernel takes."""
    tool = Path(triton.knobs.nvidia.cuobjdump.path)
    with tempfile.TemporaryDirectory() as folder:
        (cubin := Path(folder, "kernel.cubin")).write_bytes(compiled.asm["cubin"])
        command, environment = [tool, "-sass", "-res-usage", cubin], {"PATH": str(tool.parent)}
        listing = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    pattern = r"^\s+/\*(\w+)\*/\s+(?:@\S+ )?([\w.]+) ?([^;]*);"
    code = [(int(at, 16), name, rest) for at, name, rest in re.findall(pattern, listing, re.MULTILINE) if name != "NOP"]
    return code, {name: int(size) for name, size in re.findall(r"\b(REG|STACK|LOCAL):(\d+)", listing)}


def examine(launch):
    """Return a launch's instructions, those in float64, its bytes of spills and its registers."""
    code, resources = disassemble(launch.compiled)
    jumps = [(int(rest.split()[-1], 16), at) for at, name, rest in code if name.startswith("BRA")]
    loops = [(target, at) for target, at in jumps if target < at]
    if len(loops) != (launch.name in TRIPS):
        raise RuntimeError(f"{launch.name} has {len(loops)} loops, which TRIPS does not describe")
    repeats = sum(start <= at <= end for at, _, _ in code for start, end in loops)
    each = len(code) + (repeats and repeats * (TRIPS[launch.name](launch.arguments) - 1))
    doubles = sum(bool(re.match(r"D(ADD|MUL|FMA|SETP|MNMX|MMA)|.*(F64|64H)", name)) for _, name, _ in code)
    return each * launch.threads, doubles, resources["STACK"] + resources["LOCAL"], resources["REG"]


def count(capability=90, **options):
    """Return the figures of one layer's kernels."""
    with absent_card(capability) as launches:
        launch_all(**options)
    instructions, doubles, spills, registers = zip(*map(examine, launches), strict=True)
    by_kernel, pixels = Counter(), torch.Size(BATCH).numel()
    for launch, number in zip(launches, instructions, strict=True):
        by_kernel[launch.name] += round(number / pixels)
    return {
        "instructions a pixel": round(sum(instructions) / pixels),
        "by kernel": dict(by_kernel),
        "launches": len(launches),
        "float64 instructions": sum(doubles),
        "bytes spilled": sum(spills),
        "most registers": max(registers),
    }


def torch_passes(mode):
    """Return how many torch operators the layer runs round its kernels, and the bytes that they touch for a pixel."""
    sizes = []

    class Passes(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            result = operator(*arguments, **keywords or {})
            if operator.namespace == "aten" and not operator.is_view and "view" not in operator.__name__:
                tensors = [leaf for leaf in tree_leaves([arguments, result]) if isinstance(leaf, torch.Tensor)]
                sizes.append(sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in tensors))
            return result

    images = torch.empty(BATCH[0], 1, *BATCH[1:], device="meta", requires_grad=mode == "soft")
    layer = GLCM(mode=mode, backend="numba")  # any compiled back end has the same operators round it
    upstream = torch.empty_like(layer(images))
    with Passes():
        maps = layer(images)
        if images.requires_grad:
            torch.autograd.grad(maps, images, upstream)
    return {"torch operators": len(sizes), "their bytes a pixel": round(sum(sizes) / images.numel())}


def interpreted_seconds():
    """Return the least CPU time of soft maps with their backward pass, on noise, at 8 and at 256 levels."""
    noise, seconds = torch.rand(1, 1, 40, 40, generator=torch.Generator().manual_seed(0), requires_grad=True), {}
    for levels in (8, 256) * 8:
        layer, start = GLCM(levels=levels, backend="triton"), time.process_time()
        torch.autograd.grad(layer(noise).sum(), noise)
        seconds[levels] = min(time.process_time() - start, seconds.get(levels, float("inf")))
    return seconds


def main():
    from timing import save

    command = [sys.executable, __file__, "--interpreted"]  # Triton chooses its interpreter on import
    done = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, stdout=subprocess.PIPE, check=True)
    seconds = json.loads(done.stdout)
    with tempfile.TemporaryDirectory() as os.environ["TRITON_CACHE_DIR"]:
        start = sum(os.times()[:4])
        with absent_card(90):
            launch_all(mode="hard")
            launch_all(mode="soft")
        compiling = sum(os.times()[:4]) - start
        results = {
            "hard": count(mode="hard") | torch_passes("hard"),
            "soft with backward": count(mode="soft") | torch_passes("soft"),
            "CPU seconds to compile": compiling,
            "interpreter, 256 levels over 8": seconds["256"] / seconds["8"],
        }
        for window, mode in product((15, 31), ("hard", "soft")):
            results[f"window {window}, {mode}"] = count(mode=mode, window=window)
    save("instructions", results)


if __name__ == "__main__":
    if sys.argv[1:] == ["--interpreted"]:
        print(json.dumps(interpreted_seconds()))
    else:
        main()
