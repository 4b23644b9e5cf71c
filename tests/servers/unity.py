"""A mock of Unity Catalog on loopback, after its OpenAPI specification. It runs until its standard input ends.

It prints its URL, and then that of the gate before $COSTQL_TEST_S3. The token of a principal is `pass-of-NAME`, and
`admin` owns everything. With `--databricks` it departs from the specification as Databricks' REST reference does.
`PATCH /mock` changes its `Options`, and `GET /mock` tells what it was asked.
"""

import json
import os
import sys
import threading
import time
import uuid
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import ClassVar
from urllib.parse import parse_qsl, unquote, urlsplit

from unity_keys import Gate, Json, Vendor

API = "/api/2.1/unity-catalog/"
TOKEN_PREFIX = "Bearer pass-of-"
ADMIN = "admin"
PAGE_LENGTH = 2
# A securable's kind follows from the number of dots in its name.
KINDS = ["catalog", "schema", "table"]
ID_FIELDS = ["id", "schema_id", "table_id"]
NEEDED = ["USE CATALOG", "USE SCHEMA", "SELECT"]
PRIVILEGES = {*NEEDED, "CREATE SCHEMA", "CREATE TABLE", "MODIFY"}
DATABRICKS_PRIVILEGES = {*PRIVILEGES, "ALL PRIVILEGES", "BROWSE", "EXTERNAL USE SCHEMA"}


@dataclass
class Options:
    key_seconds: float = 3600
    key_requests: int = 1_000_000
    # So many more requests for credentials are granted.
    vends_left: int = 1_000_000
    # So many of the next requests are answered with 429 or 503.
    busy_requests: int = 0
    # The status and the body with which a token that has the privileges is answered in place of credentials.
    vend_answer: tuple[int, Json] | None = None


class Answer(Exception):
    def __init__(self, status: int, body: Json) -> None:
        self.status = status
        self.body = body


class Refusal(Answer):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(status, {"error_code": code, "message": message, "details": []})


def lineage(name: str) -> list[str]:
    """The names of a securable's catalog, schema and table, as far as it has those."""
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def kind_of(name: str) -> str:
    return KINDS[name.count(".")]


class Metastore:
    def __init__(self, is_databricks: bool) -> None:
        self.is_databricks = is_databricks
        self.securables: dict[str, Json] = {}
        # Each is a securable, a principal and a privilege.
        self.grants: set[tuple[str, str, str]] = set()
        self.options = Options()
        self.vendor = Vendor()
        self.requests: list[str] = []

    def answer(self, method: str, path: str, query: dict[str, str], body: Json, authorization: str) -> Json:
        if path == "/mock":
            self.options = replace(self.options, **body)
            return {"requests": self.requests, "expired_requests": self.vendor.expired_requests}
        self.requests.append(f"{method} {path}")
        if self.options.busy_requests > 0:
            self.options.busy_requests -= 1
            raise Refusal([429, 503][self.options.busy_requests % 2], "RESOURCE_EXHAUSTED", "Too many requests.")
        if not authorization.startswith(TOKEN_PREFIX):
            # It repeats the token, as a careless server might.
            status = 403 if self.is_databricks else 401
            raise Refusal(status, "UNAUTHENTICATED", f"Invalid access token: {authorization}")
        user = authorization.removeprefix(TOKEN_PREFIX)

        match method, [unquote(part) for part in path.removeprefix(API).split("/")]:
            case "POST", ["catalogs" | "schemas" | "tables"]:
                return self.create(user, body)
            case "GET", [("catalogs" | "schemas" | "tables") as plural]:
                return self.list_children(user, plural, query)
            case "GET", [("catalogs" | "schemas" | "tables") as plural, name]:
                securable = self.find(plural.removesuffix("s"), name)
                self.require_visible(user, name)
                return securable
            case "DELETE", ["tables", name]:
                self.find("table", name)
                self.require(user, name, "MANAGE")
                del self.securables[name]
                return {}
            case "POST", ["temporary-table-credentials"]:
                return self.vend(user, body)
            case "GET", ["permissions", kind, name]:
                self.find(kind, name)
                return self.permissions(user, name, query)
            case "PATCH", ["permissions", kind, name]:
                self.find(kind, name)
                return self.change_permissions(user, name, body["changes"])
            case "GET", ["effective-permissions", kind, name] if self.is_databricks:
                self.find(kind, name)
                return self.effective_permissions(user, name, query)
            case "GET", ["", "api", "2.0", "preview", "scim", "v2", "Me"] if self.is_databricks:
                return {"userName": user}
            case _:
                raise Refusal(404, "NOT_FOUND", "There is no such endpoint.")

    def find(self, kind: str, name: str) -> Json:
        if name not in self.securables or kind_of(name) != kind:
            code = f"{kind.upper()}_DOES_NOT_EXIST" if self.is_databricks else "NOT_FOUND"
            raise Refusal(404, code, f"{kind.title()} not found: {name}")
        return self.securables[name]

    def holds(self, user: str, name: str, privilege: str) -> bool:
        sources = lineage(name) if self.is_databricks else [name]
        implying = [privilege, "ALL PRIVILEGES"] if privilege in PRIVILEGES else [privilege]
        return user == ADMIN or any((source, user, held) in self.grants for source in sources for held in implying)

    def require(self, user: str, name: str, privilege: str) -> None:
        if not self.holds(user, name, privilege):
            named = f"User does not have {privilege} on {kind_of(name).title()} '{name}'."
            raise Refusal(403, "PERMISSION_DENIED", named if self.is_databricks else "Access denied.")

    def require_visible(self, user: str, name: str) -> None:
        for securable, privilege in zip(lineage(name), NEEDED):
            # MODIFY shows a table's definition, and not its rows.
            if privilege != "SELECT" or not self.holds(user, securable, "MODIFY"):
                self.require(user, securable, privilege)

    def create(self, user: str, request: Json) -> Json:
        name = ".".join(request[field] for field in ("catalog_name", "schema_name", "name") if field in request)
        self.require(user, name, "MANAGE")
        made = {"owner": user, "created_by": user, "created_at": int(time.time() * 1000), "full_name": name}
        self.securables[name] = {**made, ID_FIELDS[name.count(".")]: str(uuid.uuid4()), **request}
        return self.securables[name]

    def page(self, field: str, items: list[Json], query: dict[str, str]) -> Json:
        """On Databricks every other page is empty, which its reference allows."""
        number = int(query.get("page_token", "+0&").strip("+&"))
        stride = 2 if self.is_databricks else 1
        start = number // stride * PAGE_LENGTH
        if (number + 1) % stride != 0:
            return {"next_page_token": f"+{number + 1}&"}
        has_more = start + PAGE_LENGTH < len(items)
        return {field: items[start : start + PAGE_LENGTH], "next_page_token": f"+{number + 1}&" if has_more else None}

    def list_children(self, user: str, plural: str, query: dict[str, str]) -> Json:
        parent = ".".join(query[field] for field in ("catalog_name", "schema_name") if field in query)
        if parent:
            self.find(kind_of(parent), parent)
        visible = []
        for name, securable in sorted(self.securables.items()):
            if name.rpartition(".")[0] == parent:
                try:
                    self.require_visible(user, name)
                except Refusal:
                    continue
                visible.append(securable)
        return self.page(plural, visible, query)

    def vend(self, user: str, request: Json) -> Json:
        names = [name for name, table in self.securables.items() if table.get("table_id") == request["table_id"]]
        table = self.find("table", names[0] if names else "")
        catalog, schema, name = lineage(names[0])
        for securable, privilege in zip([catalog, schema, name], NEEDED):
            self.require(user, securable, privilege)
        if request["operation"] != "READ":
            self.require(user, name, "MODIFY")
        if self.is_databricks:
            self.require(user, schema, "EXTERNAL USE SCHEMA")
        self.options.vends_left -= 1
        if self.options.vends_left < 0:
            raise Refusal(403, "PERMISSION_DENIED", "Access denied.")
        if self.options.vend_answer:
            raise Answer(*self.options.vend_answer)
        if not table.get("storage_location"):
            raise Refusal(400, "FAILED_PRECONDITION", "The table has no storage.")
        return self.vendor.vend(table["storage_location"], self.options.key_seconds, self.options.key_requests)

    def spelled(self, privilege: str) -> str:
        return privilege.replace(" ", "_") if self.is_databricks else privilege

    def visible_grants(self, user: str, names: list[str], query: dict[str, str]) -> dict[str, list[tuple[str, str]]]:
        """The securables and privileges of each principal. Only the owner sees those of others."""
        by_principal: dict[str, list[tuple[str, str]]] = {}
        for name, principal, privilege in sorted(self.grants):
            if name in names and user in (ADMIN, principal) and query.get("principal", principal) == principal:
                by_principal.setdefault(principal, []).append((name, self.spelled(privilege)))
        return by_principal

    def permissions(self, user: str, name: str, query: dict[str, str]) -> Json:
        grants = self.visible_grants(user, [name], query).items()
        listed = [{"principal": who, "privileges": [privilege for _, privilege in held]} for who, held in grants]
        return {"privilege_assignments": listed}

    def effective_permissions(self, user: str, name: str, query: dict[str, str]) -> Json:
        def described(source: str, privilege: str) -> Json:
            inherited = {"inherited_from_type": kind_of(source).upper(), "inherited_from_name": source}
            return {"privilege": privilege, **(inherited if source != name else {})}

        grants = self.visible_grants(user, lineage(name), query).items()
        listed = [{"principal": who, "privileges": [described(*grant) for grant in held]} for who, held in grants]
        return self.page("privilege_assignments", listed, query)

    def change_permissions(self, user: str, name: str, changes: list[Json]) -> Json:
        self.require(user, name, "MANAGE")
        privileges = DATABRICKS_PRIVILEGES if self.is_databricks else PRIVILEGES
        known = {self.spelled(privilege): privilege for privilege in privileges}
        for change in changes:
            if unknown := {*change["add"], *change["remove"]} - known.keys():
                raise Refusal(400, "INVALID_ARGUMENT", f"Unknown privilege: {min(unknown)}")
            self.grants |= {(name, change["principal"], known[added]) for added in change["add"]}
            self.grants -= {(name, change["principal"], known[removed]) for removed in change["remove"]}
        return self.permissions(user, name, {})


class Api(BaseHTTPRequestHandler):
    metastore: ClassVar[Metastore]
    lock = threading.Lock()

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        authorization = self.headers.get("Authorization", "")
        status = 200
        try:
            with self.lock:
                answer = self.metastore.answer(self.command, url.path, query, body, authorization)
        except Answer as early:
            status = early.status
            answer = early.body
        encoded = json.dumps(answer).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(encoded)))
        self.end_headers()
        self.wfile.write(encoded)

    do_POST = do_PATCH = do_DELETE = do_GET


class Server(ThreadingHTTPServer):
    request_queue_size = 128


def serve(handler: type[BaseHTTPRequestHandler]) -> None:
    server = Server(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"http://127.0.0.1:{server.server_port}", flush=True)


if __name__ == "__main__":
    Api.metastore = Metastore("--databricks" in sys.argv)
    Gate.vendor = Api.metastore.vendor
    Gate.upstream = os.environ.get("COSTQL_TEST_S3", "")
    serve(Api)
    serve(Gate)
    sys.stdin.read()
