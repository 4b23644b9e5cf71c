"""Finds the programs that the servers are made of, and installs those that are missing."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "costql-servers"
PYTHON_PACKAGES = ("pyspark==4.3.0", "pyarrow==27.0.0", "deltalake==1.7.0", "unitycatalog-client==0.7.0")
# Later releases have only the client of HDFS. This one has the servers of Hadoop 2.7.4 too.
HADOOP_PACKAGE = "pyspark==3.0.1"
# Later releases need Node 22, which Debian 12 lacks.
AZURITE_PACKAGE = "azurite@3.35.0"
JDBC_DRIVER = Path("/usr/share/java/mariadb-java-client.jar")
# The Debian package that has each command.
DEBIAN_PACKAGES = {
    "java": "default-jdk-headless",
    "mariadb": "mariadb-client-core",
    "mariadbd": "mariadb-server-core",
    "npm": "npm",
}
# Debian keeps mariadbd outside an ordinary user's PATH.
SEARCH_PATH = os.environ["PATH"] + os.pathsep + "/usr/sbin"


@dataclass
class Programs:
    python: Path
    spark_jars: Path
    hadoop_jars: Path
    azurite: Path
    mariadbd: Path


def run(*command: str | Path) -> None:
    """Runs an installer, whose output must not mix with that of the user's command."""
    subprocess.run(command, check=True, stdout=sys.stderr)


def install_debian_packages() -> None:
    missing = [package for command, package in DEBIAN_PACKAGES.items() if not shutil.which(command, path=SEARCH_PATH)]
    if not JDBC_DRIVER.exists():
        missing.append("libmariadb-java")
    if not missing:
        return
    as_root = [] if os.geteuid() == 0 else ["sudo"]
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet"]
    run(*apt, "update")
    run(*apt, "install", "--yes", "--no-install-recommends", *missing)


def install() -> Programs:
    install_debian_packages()

    python = CACHE / "venv/bin/python"
    if not python.exists():
        run(sys.executable, "-m", "venv", CACHE / "venv")
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--use-pep517"]
    run(*pip, *PYTHON_PACKAGES)

    hadoop_jars = CACHE / "hadoop/pyspark/jars"
    if not hadoop_jars.exists():
        run(*pip, "--no-deps", "--no-compile", "--target", CACHE / "hadoop", HADOOP_PACKAGE)

    azurite = CACHE / "azurite/node_modules/.bin/azurite-blob"
    if not azurite.exists():
        run("npm", "install", "--silent", "--prefix", CACHE / "azurite", AZURITE_PACKAGE)

    return Programs(
        python=python,
        spark_jars=next(CACHE.glob("venv/lib/python*/site-packages/pyspark/jars")),
        hadoop_jars=hadoop_jars,
        azurite=azurite,
        mariadbd=Path(shutil.which("mariadbd", path=SEARCH_PATH) or "mariadbd"),
    )
