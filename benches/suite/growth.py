"""The parts `growth` and `memory`: how the time and the memory of a statement depend on its size."""

import resource
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from threading import Timer

from engines import Costql, QueryError
from parts import Bench, Table, format_mib
from shapes import LARGE_SHAPES, SHAPES, Shape, expand

SCALE = 10
# A quadratic statement grows 100 times. Sorting and outgrowing the caches have been seen to give up to 20.
MAX_GROWTH = 30
# Less than this, beyond an idle process's, cannot be told from noise.
MIN_SECONDS = 0.02
MIN_MIB = 8
# What the peak of a statement that streams may gain, since its buffers are not full at the small size.
STREAMING_SLACK_MIB = 100
GROWTH_TIMEOUT_SECONDS = 20
IDLE_RUNS = 5

LIMIT_MIB = 200
ALLOWED_MIB = LIMIT_MIB + 300
MEMORY_TIMEOUT_SECONDS = 300


@dataclass
class Usage:
    """What a process used. The seconds are the processor's, which a busy machine changes little."""

    seconds: float
    mib: float


def processor_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_alone(bench: Bench, shape: Shape, size: int, timeout: float) -> Usage:
    """Runs a shape in a process and a warehouse of its own."""
    with tempfile.TemporaryDirectory() as warehouse:
        if shape.setup:
            with bench.shell(Path(warehouse)) as shell:
                shell.query(expand(shape.setup, size))
        start = processor_seconds_of_children()
        with bench.shell(Path(warehouse)) as shell:
            run_within(shell, shape.statement(size), timeout)
            peak = shell.peak_mib() or 0
        return Usage(processor_seconds_of_children() - start, peak)


def run_within(shell: Costql, statement: str, timeout: float) -> None:
    timer = Timer(timeout, shell.process.kill)
    timer.start()
    try:
        shell.query(statement)
    except QueryError as error:
        raise QueryError(str(error) or f"it was killed, or took over {timeout} s") from error
    finally:
        timer.cancel()


def compare_sizes(bench: Bench, shape: Shape, idle: Usage) -> dict[str, str]:
    """The cells of a shape's row. `Flag` says what grew too fast, if anything."""
    try:
        small = run_alone(bench, shape, shape.size, GROWTH_TIMEOUT_SECONDS)
        large = run_alone(bench, shape, SCALE * shape.size, GROWTH_TIMEOUT_SECONDS)
    except QueryError as error:
        return {"Flag": str(error)}

    time_growth = max(large.seconds - idle.seconds, MIN_SECONDS) / max(small.seconds - idle.seconds, MIN_SECONDS)
    if shape.streams:
        allowed_mib = small.mib + STREAMING_SLACK_MIB
    else:
        allowed_mib = idle.mib + MAX_GROWTH * max(small.mib - idle.mib, MIN_MIB)
    excesses = {"time": time_growth > MAX_GROWTH, "memory": large.mib > allowed_mib}
    return {
        "Seconds": f"{small.seconds:.2f}",
        f"At {SCALE} times": f"{large.seconds:.2f}",
        "Growth": f"{time_growth:.1f}",
        "Peak MiB": format_mib(small.mib),
        f"Peak at {SCALE} times": format_mib(large.mib),
        "Flag": " and ".join(what for what, is_excessive in excesses.items() if is_excessive),
    }


def chosen(shapes: dict[str, Shape], words: list[str]) -> dict[str, Shape]:
    return {name: shape for name, shape in shapes.items() if not words or any(word in name for word in words)}


def measure(bench: Bench, words: list[str]) -> Table:
    """Runs each shape whose name has one of `words` at two sizes, and flags those that outgrow their jobs."""
    idle_runs = [run_alone(bench, Shape(1, "SELECT 1"), 1, GROWTH_TIMEOUT_SECONDS) for _ in range(IDLE_RUNS)]
    idle = min(idle_runs, key=lambda usage: usage.seconds)
    table = []
    for name, shape in chosen(SHAPES, words).items():
        cells = compare_sizes(bench, shape, idle)
        if cells["Flag"] and "Growth" in cells:
            # A slow moment of the machine's seldom comes twice.
            cells = compare_sizes(bench, shape, idle)
        row = {"Growth of": name, "Size": f"{shape.size:,}"} | cells
        print(*row.values(), sep="\t", file=sys.stderr)
        if row["Flag"]:
            bench.faults.append(f"{name} (growth)")
        table.append(row)
    return table


def measure_peaks(bench: Bench, words: list[str]) -> Table:
    """Runs large statements under a low memory limit, and flags those that fail or go too far beyond it."""
    limited = Bench(bench.binary, bench.runs, [f"costql.memory.limit={LIMIT_MIB}m", *bench.settings])
    table = []
    for name, shape in chosen(LARGE_SHAPES, words).items():
        row = {f"Under a limit of {LIMIT_MIB} MiB": name, "Rows": f"{shape.size:,}"}
        try:
            usage = run_alone(limited, shape, shape.size, MEMORY_TIMEOUT_SECONDS)
            flag = f"over {ALLOWED_MIB} MiB" if usage.mib > ALLOWED_MIB else ""
            row |= {"Seconds": f"{usage.seconds:.1f}", "Peak MiB": format_mib(usage.mib), "Flag": flag}
        except QueryError as error:
            row["Flag"] = str(error)
        print(*row.values(), sep="\t", file=sys.stderr)
        if row["Flag"]:
            bench.faults.append(f"{name} (memory)")
        table.append(row)
    return table
