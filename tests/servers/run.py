"""Runs a command beside HDFS, a Hive metastore on MariaDB, Spark and Azurite, all new and on loopback."""

import base64
import getpass
import hashlib
import hmac
import os
import signal
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from email.utils import formatdate
from pathlib import Path
from xml.etree import ElementTree

from processes import LOOPBACK, Servers, free_ports
from programs import JDBC_DRIVER, Programs, install

HERE = Path(__file__).resolve().parent
JAVA = ("java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true")
# The other jars of the old Spark hold classes of the same names as Hadoop's servers need.
HADOOP_JARS = """hadoop-annotations- hadoop-auth- hadoop-common- hadoop-hdfs- avro-1 commons- guava- htrace- httpclient-
httpcore- jackson-core-asl- jackson-mapper-asl- jakarta.ws.rs-api- javax.servlet-api- jetty- log4j- netty-all-
protobuf-java- slf4j- xercesImpl- xml-apis- xmlenc-""".split()
# The metastore does not create the tables of Hive's transactions, yet deletes from them when it drops a database. These
# are the prefixes of their columns.
TRANSACTION_TABLES = {
    "TXN_COMPONENTS": "TC",
    "COMPLETED_TXN_COMPONENTS": "CTC",
    "COMPACTION_QUEUE": "CQ",
    "COMPLETED_COMPACTIONS": "CC",
}
# Microsoft publishes this account and its key for all emulators.
AZURE_ACCOUNT = "devstoreaccount1"
AZURE_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="


def write_site(path: Path, properties: Mapping[str, object]) -> None:
    root = ElementTree.Element("configuration")
    for name, value in properties.items():
        element = ElementTree.SubElement(root, "property")
        ElementTree.SubElement(element, "name").text = name
        ElementTree.SubElement(element, "value").text = str(value)
    ElementTree.ElementTree(root).write(path)


def class_path(*entries: Path) -> str:
    return "--class-path=" + os.pathsep.join(map(str, entries))


def start_hdfs(servers: Servers, programs: Programs) -> str:
    """Returns its URL."""
    folder = servers.folder("hdfs")
    (port,) = free_ports(1)
    url = f"hdfs://{LOOPBACK}:{port}"
    any_port = f"{LOOPBACK}:0"
    properties = {
        "fs.defaultFS": url,
        "hadoop.tmp.dir": folder / "data",
        "dfs.namenode.http-address": any_port,
        "dfs.datanode.address": any_port,
        "dfs.datanode.ipc.address": any_port,
        "dfs.datanode.http.address": any_port,
        "dfs.datanode.hostname": "localhost",
        "dfs.namenode.datanode.registration.ip-hostname-check": "false",
        "dfs.namenode.safemode.extension": 0,
        "dfs.webhdfs.enabled": "false",
        "dfs.replication": 1,
        # Small blocks make the tests' files span several.
        "dfs.blocksize": 1 << 20,
    }
    write_site(folder / "hdfs-site.xml", properties)
    jars = [jar for jar in sorted(programs.hadoop_jars.iterdir()) if jar.name.startswith(tuple(HADOOP_JARS))]
    servers.start("hdfs", [*JAVA, class_path(folder, *jars), HERE / "Hdfs.java"]).await_line("HDFS is up.")
    return url


def start_mariadb(servers: Servers, programs: Programs, port: int) -> Path:
    """Returns its socket. It has no accounts, and the database `metastore`."""
    folder = servers.folder("mariadb")
    (folder / "data").mkdir()
    socket = folder / "socket"
    flags = [f"--datadir={folder}/data", f"--socket={socket}", f"--port={port}", f"--bind-address={LOOPBACK}"]
    flags += [f"--user={getpass.getuser()}", "--skip-grant-tables", "--innodb-flush-log-at-trx-commit=0"]
    servers.start("mariadb", [programs.mariadbd, "--no-defaults", *flags]).await_line("ready for connections")
    # Hive's indexes are too long for a wider character set.
    script = ["CREATE DATABASE metastore CHARACTER SET latin1 COLLATE latin1_bin"]
    for table, prefix in TRANSACTION_TABLES.items():
        columns = ", ".join(f"{prefix}_{column} TEXT" for column in ("DATABASE", "TABLE", "PARTITION"))
        script.append(f"CREATE TABLE metastore.{table} ({columns})")
    subprocess.run(["mariadb", "--no-defaults", f"--socket={socket}", "--execute", ";".join(script)], check=True)
    return socket


def stored_classes(programs: Programs) -> list[str]:
    """The classes of the metastore that have a table in its database."""
    with zipfile.ZipFile(next(programs.spark_jars.glob("hive-metastore-*.jar"))) as jar:
        mapping = ElementTree.fromstring(jar.read("package.jdo"))
    return [
        f"{package.get('name')}.{stored.get('name')}"
        for package in mapping.iter("package")
        for stored in package.iter("class")
        if stored.get("embedded-only") != "true"
    ]


def start_metastore(servers: Servers, programs: Programs, database_port: int, warehouse: str) -> str:
    """Returns its URL."""
    folder = servers.folder("metastore")
    properties = {
        "javax.jdo.option.ConnectionURL": f"jdbc:mariadb://{LOOPBACK}:{database_port}/metastore?useMysqlMetadata=true",
        "javax.jdo.option.ConnectionDriverName": "org.mariadb.jdbc.Driver",
        "hive.metastore.warehouse.dir": warehouse,
        "hive.metastore.schema.verification": "false",
        "datanucleus.connectionPoolingType": "DBCP",
        # A table that is created at its first use deadlocks with the transaction that wants it.
        "datanucleus.schema.autoCreateAll": "true",
        "datanucleus.autoStartMechanism": "Classes",
        "datanucleus.autoStartClassNames": ",".join(stored_classes(programs)),
    }
    write_site(folder / "hive-site.xml", properties)
    (port,) = free_ports(1)
    jars = class_path(folder, programs.spark_jars / "*", JDBC_DRIVER)
    command = [*JAVA, "--add-opens=java.base/java.net=ALL-UNNAMED", jars, str(HERE / "Metastore.java"), str(port)]
    servers.start("metastore", command).await_line("The metastore is up.")
    return f"thrift://{LOOPBACK}:{port}"


def start_spark(servers: Servers, programs: Programs, metastore: str, warehouse: str) -> Path:
    """Returns its socket."""
    socket = servers.folder("spark") / "socket"
    command = [str(part) for part in (programs.python, "-B", HERE / "spark.py", socket, metastore, warehouse)]
    variables = {"SPARK_LOCAL_IP": LOOPBACK, "SPARK_LOCAL_DIRS": str(socket.parent)}
    servers.start("spark", command, variables).await_line("Spark is up.")
    return socket


def create_container(url: str, name: str) -> None:
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2021-08-06"}
    # Azure signs the method, eleven standard headers, its own headers and the resource, with one to a line.
    own_headers = [f"{header}:{value}" for header, value in headers.items()]
    signed = ["PUT", *[""] * 11, *own_headers, f"/{AZURE_ACCOUNT}/{AZURE_ACCOUNT}/{name}", "restype:container"]
    signature = hmac.digest(base64.b64decode(AZURE_KEY), "\n".join(signed).encode(), hashlib.sha256)
    headers["Authorization"] = f"SharedKey {AZURE_ACCOUNT}:{base64.b64encode(signature).decode()}"
    request = urllib.request.Request(f"{url}/{AZURE_ACCOUNT}/{name}?restype=container", headers=headers, method="PUT")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()


def start_azurite(servers: Servers, programs: Programs) -> str:
    """Returns its URL. It has the empty container `lake`."""
    (port,) = free_ports(1)
    flags = [f"--blobHost={LOOPBACK}", f"--blobPort={port}", "--silent", "--skipApiVersionCheck", "--disableTelemetry"]
    servers.start("azurite", [programs.azurite, *flags]).await_line("successfully listens")
    url = f"http://{LOOPBACK}:{port}"
    create_container(url, "lake")
    return url


def start_all(servers: Servers, programs: Programs) -> dict[str, str]:
    """Returns the variables by which the tests find the servers."""
    hdfs = start_hdfs(servers, programs)
    warehouse = f"{hdfs}/user/hive/warehouse"
    (database_port,) = free_ports(1)
    mariadb = start_mariadb(servers, programs, database_port)
    metastore = start_metastore(servers, programs, database_port, warehouse)
    return {
        "COSTQL_TEST_HDFS": hdfs,
        "COSTQL_TEST_MARIADB": str(mariadb),
        "COSTQL_TEST_METASTORE": metastore,
        "COSTQL_TEST_SPARK": str(start_spark(servers, programs, metastore, warehouse)),
        "COSTQL_TEST_AZURE": start_azurite(servers, programs),
        "COSTQL_TEST_PYTHON": str(programs.python),
    }


def main(command: list[str]) -> int:
    if not command:
        sys.exit("usage: .ci/with-servers COMMAND...")
    # An exit stops the servers, which the default handlers of these signals would leave running.
    for stopping in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stopping, lambda number, _: sys.exit(128 + number))

    programs = install()
    with tempfile.TemporaryDirectory(prefix="costql-servers-") as root, ExitStack() as stack:
        variables = start_all(Servers(Path(root), stack), programs)
        return subprocess.run(command, env=os.environ | variables, check=False).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
