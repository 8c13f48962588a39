#!/usr/bin/env python3
"""Compares Trino's answers over an uploaded export with Bergy's, before and after updates.

Usage: python tools/iceberg/compare_trino.py [PREFIX]

It needs micromamba, and the packages bergy and pyarrow. It installs Trino and MinIO from conda-forge in
PREFIX (target/trino by default), unless they are there. Both servers listen on 127.0.0.1 alone.
"""

import datetime as dt
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs

import bergy

HOST = "127.0.0.1"
REGION = "us-east-1"
USER = "bergy"
PASSWORD = secrets.token_hex(16)
PACKAGES = ["trino-server=434", "minio-server", "openjdk=17"]
NO_LOOKUPS = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": REGION}
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Each is valid in both dialects. Together they prune by partitions and by the bounds of every type.
FILTERS = [
    "true",
    "id = 78",
    "id BETWEEN 2990 AND 3010",
    "site = 'n'",
    "site IS NULL",
    "site NOT IN ('s', 'w')",
    "ts >= TIMESTAMP '2026-01-06 12:00:00' AND ts < TIMESTAMP '2026-01-07 01:00:00'",
    "born = DATE '1969-12-30'",
    "ok",
    "level = 80",
    "level > 29000",
    "share = 2.5",
    "share < 0",
    "share = 0",
    "value > 700.25",
    "cost = 12.5",
    "cost > 290",
    "fee <= 3.5",
    "code = X'0008'",
    "token = CAST('00000000-0000-0000-0000-000000000009' AS UUID)",
]


class TrinoError(Exception):
    pass


class Trino:
    def __init__(self, port: int) -> None:
        self.url = f"http://{HOST}:{port}"

    def query(self, sql: str) -> list[list[Any]]:
        headers = {"X-Trino-User": USER, "X-Trino-Time-Zone": "UTC"}
        request = urllib.request.Request(f"{self.url}/v1/statement", sql.encode(), headers)
        rows = []
        while True:
            with HTTP.open(request, timeout=300) as response:
                page = json.load(response)
            if "error" in page:
                raise TrinoError(f"{sql}: {page['error']['message']}")
            rows += page.get("data", [])
            if "nextUri" not in page:
                return rows
            if not page["nextUri"].startswith(f"{self.url}/"):
                raise TrinoError(f"the next page is on another server: {page['nextUri']}")
            request = urllib.request.Request(page["nextUri"], headers=headers)


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def server(
    command: list[str], folder: Path, env: dict[str, str], probe: Callable[[], object]
) -> Iterator[None]:
    """Runs a server, with none of the caller's credentials or proxies, from when `probe` succeeds."""
    log = folder / "log"
    env = {"PATH": os.defpath, "HOME": str(folder), **NO_LOOKUPS, **env}
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=out) as child,
    ):
        try:
            deadline = time.monotonic() + 600
            while not succeeds(probe):
                if child.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"{command[0]} did not start:\n{log.read_text()[-6000:]}")
                time.sleep(1)
            yield
        finally:
            child.kill()


def succeeds(probe: Callable[[], object]) -> bool:
    try:
        probe()
    except (OSError, TrinoError):
        return False
    return True


@contextmanager
def minio(prefix: Path, folder: Path, port: int) -> Iterator[Any]:
    """Gives a client of a server that has the bucket `lake`."""
    folder.mkdir()
    addresses = ["--address", f"{HOST}:{port}", "--console-address", f"{HOST}:{free_port()}"]
    env = {
        "MINIO_ROOT_USER": USER,
        "MINIO_ROOT_PASSWORD": PASSWORD,
        "MINIO_SITE_REGION": REGION,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    endpoint = f"http://{HOST}:{port}"
    command = [str(prefix / "bin/minio"), "server", "objects", *addresses]
    with server(command, folder, env, lambda: HTTP.open(f"{endpoint}/minio/health/cluster").close()):
        client = pyarrow.fs.S3FileSystem(
            access_key=USER,
            secret_key=PASSWORD,
            region=REGION,
            endpoint_override=endpoint,
            allow_bucket_creation=True,
        )
        client.create_dir("lake")
        yield client


@contextmanager
def trino(prefix: Path, folder: Path, s3_port: int) -> Iterator[Trino]:
    """One node, with no plugin but Iceberg's."""
    home = prefix / "opt/trino-server"
    port = free_port()
    config = {
        "node.environment": "test",
        "node.bind-ip": HOST,
        "node.internal-address": HOST,
        "node.external-address": HOST,
        "http-server.http.port": str(port),
        "http-server.log.enabled": "false",
        "discovery.uri": f"http://{HOST}:{port}",
        "plugin.dir": "plugins",
    }
    catalog = {
        "connector.name": "iceberg",
        "iceberg.catalog.type": "TESTING_FILE_METASTORE",
        "iceberg.register-table-procedure.enabled": "true",
        "hive.metastore.catalog.dir": "s3://lake/catalog",
        "fs.hadoop.enabled": "false",
        "fs.native-s3.enabled": "true",
        "s3.endpoint": f"http://{HOST}:{s3_port}",
        "s3.region": REGION,
        "s3.path-style-access": "true",
        "s3.aws-access-key": USER,
        "s3.aws-secret-key": PASSWORD,
    }
    (folder / "etc/catalog").mkdir(parents=True)
    for name, settings in [("config", config), ("catalog/lake", catalog)]:
        lines = [f"{key}={value}\n" for key, value in settings.items()]
        (folder / f"etc/{name}.properties").write_text("".join(lines))
    (folder / "plugins").mkdir()
    (folder / "plugins/iceberg").symlink_to(home / "plugin/iceberg")
    # With a hosts file of its own, Java asks no name server.
    (folder / "hosts").write_text(f"{HOST} localhost {socket.gethostname()}\n")
    command = [
        str(prefix / "bin/java"),
        *["-Xmx2G", "-XX:+UseG1GC", "-XX:TieredStopAtLevel=1", "-Djdk.attach.allowAttachSelf=true"],
        *["-Dfile.encoding=UTF-8", "-Djdk.net.hosts.file=hosts", "-Djava.net.preferIPv4Stack=true"],
        *["-Daws.disableEc2Metadata=true", "-Dcom.amazonaws.sdk.disableEc2Metadata=true"],
        *["-Dconfig=etc/config.properties", "-cp", f"{home}/lib/*", "io.trino.server.TrinoServer"],
    ]
    client = Trino(port)
    with server(command, folder, {}, lambda: client.query("SELECT count(*) FROM system.runtime.nodes")):
        yield client


def readings(ids: range) -> Any:
    start = dt.datetime(2026, 1, 5, tzinfo=dt.timezone.utc)
    tenths = [Decimal(n % 3000) / 10 for n in ids]
    columns = {
        "id": list(ids),
        "site": [["n", "s", None][n % 3] for n in ids],
        "ts": [start + dt.timedelta(minutes=n) for n in ids],
        "born": [dt.date(1969, 12, 28) + dt.timedelta(days=n % 9) for n in ids],
        "ok": [n % 5 == 0 for n in ids],
        "level": pa.array([n * 10 for n in ids], pa.int32()),
        "share": pa.array([(n % 40 - 4) / 4 for n in ids], pa.float32()),
        "value": [n / 4 for n in ids],
        "cost": pa.array(tenths, pa.decimal128(4, 1)),
        "fee": pa.array(tenths, pa.decimal128(4, 1)),
        "code": [n.to_bytes(2, "big") for n in ids],
        "token": pa.array([uuid.UUID(int=n).bytes for n in ids], pa.uuid()),
        "tags": [["a", str(n)] for n in ids],
    }
    return pa.table(columns)


def stages(db: bergy.Store) -> Iterator[str]:
    """Changes the table `t`, and names each state that is to be compared."""
    table = db.create_table("t", readings(range(3000)), partition_by=["day(ts)"], primary_key="id")
    table.compact()
    table.append(readings(range(3000, 3020)))
    yield "the first export"
    table.delete("id % 7 = 0 AND id < 1000")
    table.update({"site": "w"}, where="id IN (5, 3005)")
    table.append(readings(range(4400, 4500)))
    yield "after a delete, an update and an append"
    widenings = {"level": "long", "share": "double", "cost": "decimal(20,1)", "fee": "decimal(12,1)"}
    for column, wider in widenings.items():
        table.widen_column(column, wider)
    yield "after widening columns"
    table.set_partitioning(["site"])
    table.add_column("note", "string")
    table.append(readings(range(4500, 4600)))
    yield "after new partitioning and a new column"


def upload(folder: Path, s3: Any) -> None:
    """Makes lake/t a mirror of `folder`, as `aws s3 sync --delete` does."""
    found = s3.get_file_info(pyarrow.fs.FileSelector("lake/t", recursive=True, allow_not_found=True))
    there = {info.path for info in found if info.is_file}
    here = {f"lake/t/{file.relative_to(folder).as_posix()}": file for file in sorted(folder.glob("*/*"))}
    for key, file in here.items():
        if key not in there or file.name == "version-hint.text":
            with s3.open_output_stream(key, compression=None) as out:
                out.write(file.read_bytes())
    for key in there - here.keys():
        s3.delete_file(key)


def differences(engine: Trino, table: bergy.Table, source: str, at: int, filters: list[str]) -> int:
    columns = ["id", "site", "level", "share", "value", "tags"]
    count = 0
    for where in filters:
        expected = sorted(list(row.values()) for row in table.scan(columns, where, at=at).to_pylist())
        try:
            found = engine.query(f"SELECT {', '.join(columns)} FROM {source} WHERE {where} ORDER BY id")
            problem = None if found == expected else f"{where}: {len(found)} rows differ from {len(expected)}"
        except TrinoError as error:
            problem = str(error)
        if problem or not expected:
            print("  FAILED", problem or f"{where}: it matches nothing, and so proves nothing")
            count += 1
    return count


def compare(engine: Trino, s3: Any, folder: Path) -> int:
    engine.query("CREATE SCHEMA lake.db")
    failures = 0
    previous = None
    with bergy.open(folder / "store", auto_maintenance=False) as db:
        for stage in stages(db):
            print(stage, flush=True)
            table = db.table("t")
            metadata = Path(table.export_iceberg(folder / "out", location="s3://lake/t", update=True))
            upload(folder / "out", s3)
            if previous:
                engine.query("CALL lake.system.unregister_table('db', 't')")
            engine.query("CALL lake.system.register_table('db', 't', 's3://lake/t')")
            failures += differences(engine, table, "lake.db.t", db.version, FILTERS)
            if previous:
                snapshot, version = previous
                failures += differences(
                    engine, table, f"lake.db.t FOR VERSION AS OF {snapshot}", version, ["true"]
                )
            previous = json.loads(metadata.read_text())["current-snapshot-id"], db.version
    return failures


def main() -> None:
    prefix = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[2] / "target/trino").absolute()
    if not (prefix / "opt/trino-server").exists():
        channel = ["--override-channels", "-c", "conda-forge"]
        subprocess.run(["micromamba", "create", "-y", "-p", str(prefix), *channel, *PACKAGES], check=True)
    os.environ.update(NO_LOOKUPS, no_proxy=HOST)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        s3_port = free_port()
        s3 = stack.enter_context(minio(prefix, folder / "minio", s3_port))
        engine = stack.enter_context(trino(prefix, folder / "trino", s3_port))
        failures = compare(engine, s3, folder)
    if failures:
        sys.exit(f"{failures} comparisons failed")
    print("Trino agrees with Bergy")


if __name__ == "__main__":
    main()
