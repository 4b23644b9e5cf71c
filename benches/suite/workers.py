"""Three workers on loopback: their answers, the bytes between them, and each one's share of the work."""

import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from answers import same_rows
from copies import S3_SERVER, in_s3
from engines import Costql, QueryError
from parts import PLANNERS, Bench, Table
from workloads import Workload, course_shop, shop_queries

WORKERS = 3
COMPARED = ("costql, CBO off", "costql")
S3_SETTINGS = [f"fs.s3a.endpoint={S3_SERVER}", "fs.s3a.aws.credentials.provider=AnonymousAWSCredentialsProvider"]


@contextmanager
def started(binary: Path, settings: list[str]) -> Iterator[list[str]]:
    """Gives the settings that send them every query."""
    os.environ["COSTQL_CLUSTER_TOKEN"] = secrets.token_hex()
    command = [str(binary), "--worker", "0", *(f"--conf={setting}" for setting in settings)]
    with ExitStack() as stack:
        addresses = []
        for _ in range(WORKERS):
            worker = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, encoding="utf-8"))
            stack.callback(worker.kill)
            assert worker.stderr
            addresses.append(worker.stderr.readline().split()[-1].rstrip("."))
        yield [f"costql.cluster.workers={','.join(addresses)}", "costql.cluster.minBytes=0"]


def compare(bench: Bench, title: str, warehouse: Path, queries: Mapping[str, str]) -> Table:
    settings, table, first_sent = (S3_SETTINGS if S3_SERVER else []) + bench.settings, [], 0
    with started(bench.binary, settings) as cluster, ExitStack() as stack:

        def shell(*more: str) -> Costql:
            return stack.enter_context(closing(Costql(bench.binary, warehouse, *settings, *more)))

        alone = shell(*PLANNERS["costql"])
        expected = {name: alone.query(sql) for name, sql in queries.items()}
        for planner in COMPARED:
            spread, sent, times, faults = shell(*PLANNERS[planner], *cluster), 0, [0.0] * WORKERS, []
            for name, sql in queries.items():
                try:
                    is_right = same_rows(spread.query(sql), expected[name])
                    figures = spread.explain(sql, "ANALYZE")["cluster"]
                except QueryError as error:
                    print(f"{name}: {error}", file=sys.stderr)
                    faults.append(name)
                    continue
                sent += figures["bytes_sent"]
                times = [time + worker["time_ms"] for time, worker in zip(times, figures["workers"], strict=True)]
                faults += [] if is_right else [name]
                print(name, planner, f"{figures['bytes_sent']:,} bytes", sep="\t", file=sys.stderr)
            first_sent = first_sent or sent
            bench.faults += [f"{name} ({planner}, on workers)" for name in faults]
            table.append({
                f"On {WORKERS} workers": title,
                "CBO": "off" if "off" in planner else "on",
                "MiB sent": f"{sent / 2**20:,.2f}",
                "Over CBO off": f"{sent / first_sent:.3g}",
                "Shares of the work": ", ".join(f"{time / sum(times):.0%}" for time in times),
                "Failed or different": str(len(faults)),
            })  # fmt: skip
    return table


def measure(bench: Bench, tpch: Workload, tpcds: Workload) -> Table:
    with tempfile.TemporaryDirectory() as folder:
        with bench.shell(Path(folder)) as shell:
            for statement in course_shop():
                shell.query(statement)
        queries = shop_queries().items()
        table = [row for name, sql in queries for row in compare(bench, f"Shop, `{name}`", Path(folder), {name: sql})]
    for workload in (tpch, tpcds):
        with bench.analyzed(workload) as warehouse:
            table += compare(bench, workload.title, warehouse, workload.queries)
    if S3_SERVER:
        with tempfile.TemporaryDirectory() as folder:
            with closing(Costql(bench.binary, Path(folder), *S3_SETTINGS)) as shell:
                shell.register(in_s3(tpch.tables))
            table += compare(bench, f"{tpch.title}, in S3", Path(folder), tpch.queries)
    return table
