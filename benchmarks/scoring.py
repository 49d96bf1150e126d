"""Scoring and a training step against the same networks in eager float32, on one core.

python -m benchmarks.scoring [--only shipped,paper,training]

To see the path of a CPU without bfloat16 and VNNI, limit the instruction set:
ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2 python -m ...
"""

import argparse
import statistics
import tempfile
import time

import pyarrow as pa
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

import lensfinder
from lensfinder.bundles.bundle import SHIPPED
from lensfinder.bundles.scorer import Scorer
from lensfinder.execution.memory import reuse_freed_memory
from lensfinder_core import nets
from lensfinder_core.committee import Committee
from lensfinder_core.inference.folding import Optimised, fastest_dtype
from lensfinder_core.inference.int8 import IntegerConv, supports_int8
from lensfinder_core.polar import polar
from lensfinder_core.preprocessing.square import full_field
from lensfinder_core.sim.instruments import INSTRUMENTS
from lensfinder_core.sim.stamps import Simulator
from lensfinder_core.training.optimisers import optimisers

EAGER_BATCHES = (16, 32, 64)
PAPER = {
    "baseline": {"passes": 1},
    "residual": {"passes": 1},
    "views": {"passes": 1},
    "invariant": {},
}
CPU = torch.device("cpu")


def survey_stamps(name, count):
    """Stamps of the sources detected in a mock survey, so that as many are rescored as in use."""
    with tempfile.TemporaryDirectory() as folder:
        lensfinder.simulate(
            f"{folder}/mock", kind="survey", instrument=name, tiles=count // 400 + 1
        )
        run = lensfinder.search(f"{folder}/mock/tiles", f"{folder}/run", model=name, workers=1)
        return run.stamps(pa.concat_tables(run.scored(["unit", "row"]))[:count]).pixels


def eager_float32(networks, scheme, batch_size):
    @torch.inference_mode()
    def score(pixels):
        for batch in torch.from_numpy(pixels).split(batch_size):
            images = scheme(batch)
            torch.stack([network(images) for network in networks]).mean(0)

    return score


def rates(workers, items, repeats):
    """Median items a second. The workers take turns, so that drift hits them alike."""
    seconds = {name: [] for name in workers}
    for _ in range(repeats + 1):
        for name, work in workers.items():
            start = time.perf_counter()
            work(items)
            seconds[name].append(time.perf_counter() - start)
    return {name: len(items) / statistics.median(times[1:]) for name, times in seconds.items()}


def operations(networks, images):
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        for network in networks:
            network(images[:1])
    return counter.get_total_flops()


def peak(repeats):
    """Operations a second of one wide convolution, in the numbers of the quick pass."""
    conv, images = nn.Conv2d(256, 256, 3), torch.rand(8, 256, 26, 26)
    count, dtype = operations([conv], images), fastest_dtype(CPU)
    if supports_int8():
        quick, dtype = IntegerConv(conv, last=False), torch.uint8
        images = images.permute(1, 2, 3, 0)[None]
    else:
        quick = Optimised(nn.Sequential(conv), dtype)
    images = (100 * images).to(dtype).movedim(1, -1).contiguous().movedim(-1, 1)
    return count * rates({"": lambda _: quick(images)}, range(8), 20 * repeats)[""]


def compare(name, committee, networks, pixels, repeats):
    eager = {size: eager_float32(networks, committee.scheme, size) for size in EAGER_BATCHES}
    measured = rates(eager | {"fast": committee.score}, pixels, repeats)
    fast, best = measured.pop("fast"), max(measured.values())
    count = operations(networks, committee.scheme(torch.from_numpy(pixels[:1])))
    layers = committee._passes[max(committee._passes)][0].modules()
    in_integers = any(isinstance(layer, IntegerConv) for layer in layers)
    print(
        f"| {name} | {count / 1e6:,.0f} | {best:,.0f} | {fast:,.0f} | {fast / best:.1f}x "
        f"| {fast * count / peak(repeats):.0%} | {'int8' if in_integers else 'floating point'} |",
        flush=True,
    )


def shipped(options):
    """With preprocessing, and with the float32 pass over the best stamps."""
    for name in SHIPPED:
        model, pixels = Scorer.of(name, device="cpu"), survey_stamps(name, options.stamps)
        compare(name, model.committee(), model.bundle.networks(), pixels, options.repeats)


def paper(options):
    """One network, one pass, and no second one in float32."""
    pixels = Simulator(INSTRUMENTS["space"]).draw(range(max(options.stamps // 8, 32))).pixels
    for name, how in PAPER.items():
        network = nets.build(name, channels=1, **how).eval()
        compare(name, Committee([network], full_field), [network], pixels.numpy(), options.repeats)


def stepper(network, *, fast):
    parts, in_bf16 = optimisers(network), fast and fastest_dtype(CPU) == torch.bfloat16
    layout = torch.channels_last if fast else torch.contiguous_format

    def step(images):
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bf16):
            logits = network(images.contiguous(memory_format=layout)).float()
        nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits)).backward()
        for optimiser in parts:
            optimiser.step()
        network.zero_grad()

    return step


def training(options):
    """Forward, backward and the recipe's own optimiser, on 64 stamps."""
    pixels = torch.randn(64, 1, 101, 101)
    for name, scheme in (("polar", polar), ("baseline", full_field)):
        images = scheme(pixels)
        steppers = {
            fast: stepper(nets.build(name, channels=images.shape[1]), fast=fast)
            for fast in (False, True)
        }
        eager, fast = rates(steppers, images, 2 * options.repeats).values()
        print(f"| training {name} | | {eager:,.0f} | {fast:,.0f} | {fast / eager:.1f}x | |")


def main():
    parts = {part.__name__: part for part in (shipped, paper, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(parts))
    parser.add_argument("--stamps", type=int, default=1024)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    reuse_freed_memory()
    numbers = "int8" if supports_int8() else fastest_dtype(CPU)
    print(f"Quick pass in {numbers}, whose peak is {peak(options.repeats) / 1e9:,.0f} GOP/s.")
    print("| networks | MFLOP | eager float32, stamps/s | ours | ratio | share of peak | numbers |")
    for name in options.only.split(","):
        parts[name](options)


if __name__ == "__main__":
    main()
