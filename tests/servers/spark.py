"""One Spark for all tests, since each start of it takes half a minute.

It listens on a Unix socket, and gives each connection a session of its own. A request is a line with a script as a
JSON string. The answer is a line with `{"rows": [...]}`, as spark-sql prints them, or with `{"error": "..."}`.
"""

import json
import re
import socketserver
import sys
from typing import Any

from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.memory": "3g",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.shuffle.partitions": "2",
    # costql changes tables behind Spark's back, so Spark must not remember their files.
    "spark.sql.filesourceTableRelationCacheSize": "0",
    "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
    # The file system has one DataNode.
    "spark.hadoop.dfs.replication": "1",
}
# A statement ends at a semicolon outside quotes and comments.
STATEMENT = re.compile(r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`|--[^\n]*|[^;])+""", re.DOTALL)


def printed_rows(session: Any, statement: str) -> list[str]:
    plan = session.sql(statement)._jdf.queryExecution().executedPlan()
    printed = session._jvm.org.apache.spark.sql.execution.HiveResult.hiveResultString(plan)
    rows: list[str] = printed.mkString("\0").split("\0") if printed.nonEmpty() else []
    if statement.lstrip().upper().startswith("DESC"):
        # spark-sql pads the cells of a description.
        return [re.sub(r" +(?=\t|$)", "", row) for row in rows]
    return rows


class Connection(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        session = SparkSession.builder.getOrCreate().newSession()
        for line in self.rfile:
            statements = filter(str.strip, STATEMENT.findall(json.loads(line)))
            answer: dict[str, object]
            try:
                answer = {"rows": [row for statement in statements for row in printed_rows(session, statement)]}
            except Exception as error:  # noqa: BLE001, since any failure is the test's to judge.
                answer = {"error": str(error)}
            self.wfile.write(json.dumps(answer).encode() + b"\n")


def main(socket_path: str, metastore: str, warehouse: str) -> None:
    servers = {"spark.hadoop.hive.metastore.uris": metastore, "spark.sql.warehouse.dir": warehouse}
    builder = SparkSession.builder.master("local[*]").enableHiveSupport()
    builder.config(map={**SETTINGS, **servers}).getOrCreate().sql("SHOW DATABASES").collect()
    with socketserver.ThreadingUnixStreamServer(socket_path, Connection) as server:
        print("Spark is up.", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
