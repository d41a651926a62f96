"""Loopback servers for the tests of remote inputs, and an environment that reaches nothing else."""

import hashlib
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

LOOPBACK = "127.0.0.1"
ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"


@contextmanager
def isolate_clients(home_directory):
    """Remove real credentials, disable metadata look-ups, and fail on any non-loopback address."""
    connect, getaddrinfo, violations = socket.socket.connect, socket.getaddrinfo, []

    def check_host(host):
        if host != LOOPBACK:
            violations.append(host)
            raise ConnectionRefusedError(host)

    def connect_loopback(self, address):
        check_host(LOOPBACK if self.family == socket.AF_UNIX else address[0])
        return connect(self, address)

    def resolve_loopback(host, *arguments, **options):
        check_host(host)
        return getaddrinfo(host, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            prefixes = ("AWS_", "GOOGLE_", "CLOUDSDK_", "HF_", "FSSPEC_", "ROBOTALLY_REMOTE")
            if name.startswith(prefixes) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in {
            "HOME": home_directory,
            "XDG_CACHE_HOME": home_directory / "cache",
            "ROBOTALLY_CACHE_DIR": home_directory / "cache",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
            "DO_NOT_TRACK": "1",
        }.items():
            patch.setenv(name, str(value))
        patch.setattr(socket.socket, "connect", connect_loopback)
        patch.setattr(socket, "getaddrinfo", resolve_loopback)
        yield
    assert not violations


class _Handler(SimpleHTTPRequestHandler):
    """Serves a directory as a web server, as the Hub's API and as Cloud Storage's JSON API do."""

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self._dispatch_request(super().do_HEAD)

    def do_GET(self):
        self._dispatch_request(super().do_GET)

    def do_POST(self):
        self._dispatch_request(None)

    def end_headers(self):
        path = Path(self.translate_path(self.path))
        if path.is_file():
            self.send_header("ETag", f'"{_compute_hash(path)}"')
        super().end_headers()

    def send_json(self, content, status=200, **headers):
        self.send_bytes(json.dumps(content).encode(), status, "application/json", **headers)

    def send_bytes(self, content, status=200, content_type="text/html", length=None, **headers):
        self.send_response(status)
        headers |= {"Content-Type": content_type, "Content-Length": length or len(content)}
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def _dispatch_request(self, serve_file):
        if self.server.intercept(self):
            return None
        url = urlsplit(self.path)
        match url.path.strip("/").split("/"):
            case ["api", "datasets", _, name, *endpoint]:
                return self._serve_hub_api(Path(self.directory, name), endpoint)
            case ["storage", "v1", "b", _, "o", *name]:
                return self._serve_storage_api(unquote("".join(name)), parse_qs(url.query))
            case ["datasets", _, name, "resolve", _, *parts]:
                self.path = "/".join(["", name, *parts])
            case ["download", "storage", "v1", "b", _, "o", name]:
                self.path = "/" + name.replace("%2F", "/")
        path = Path(self.translate_path(self.path))
        if self.command == "GET" and path.is_file():
            self.server.downloads.append(path.relative_to(self.directory).as_posix())
        return serve_file()

    def _serve_hub_api(self, root, endpoint):
        def describe_entry(path):
            entry = {"path": path.relative_to(root).as_posix(), "size": 0, "oid": "0"}
            if path.is_dir():
                return entry | {"type": "directory"}
            return entry | {"type": "file", "size": path.stat().st_size, "oid": _compute_hash(path)}

        if not root.is_dir():  # the Hub does not reveal whether a private repository exists
            return self.send_json(
                {"error": "Invalid credentials"}, 401, X_Error_Code="RepoNotFound"
            )
        match endpoint:
            case ["tree", _, *parts]:
                directory = root / unquote("/".join(parts))
                if not directory.is_dir():
                    return self.send_json({"error": "missing"}, 404, X_Error_Code="EntryNotFound")
                pattern = "**/*" if "recursive=true" in self.path.lower() else "*"
                return self.send_json([describe_entry(path) for path in directory.glob(pattern)])
            case ["paths-info", _]:
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                names = (json.loads(body) if body[0] == "{" else parse_qs(body))["paths"]
                paths = [root / name for name in names]
                return self.send_json([describe_entry(path) for path in paths if path.exists()])
        return self.send_json({"id": root.name, "sha": "0" * 40})

    def _serve_storage_api(self, name, query):
        objects = {
            (key := path.relative_to(self.directory).as_posix()): {
                "name": key,
                "bucket": "bucket",
                "size": str(path.stat().st_size),
                "etag": _compute_hash(path),
            }
            for path in Path(self.directory).rglob("*")
            if path.is_file()
        }
        if name:
            missing = {"error": {"code": 404, "message": "No such object"}}
            return self.send_json(objects.get(name, missing), 200 if name in objects else 404)
        prefix = query.get("prefix", [""])[0]
        keys = [key for key in objects if key.startswith(prefix)]
        nested = [key for key in keys if "delimiter" in query and "/" in key.removeprefix(prefix)]
        prefixes = {f"{prefix}{key.removeprefix(prefix).partition('/')[0]}/" for key in nested}
        items = [objects[key] for key in keys if key not in nested]
        return self.send_json({"kind": "storage#objects", "items": items, "prefixes": [*prefixes]})


def _compute_hash(path):
    return hashlib.sha1(path.read_bytes()).hexdigest()


@contextmanager
def serve_directory(directory):
    """Yield a server with `url`, `downloads` (the files sent) and a replaceable `intercept`.

    `intercept(handler)` returns True if it has answered the request.
    """
    with ThreadingHTTPServer((LOOPBACK, 0), partial(_Handler, directory=directory)) as server:
        server.socket.listen(64)
        server.url, server.directory = f"http://{LOOPBACK}:{server.server_port}", directory
        server.downloads, server.intercept = [], lambda handler: False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def find_free_ports(count):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def run_s3_server(directory):
    """Yield the endpoint of a SeaweedFS server. Only the bucket "public" is readable unsigned."""
    if not (executable := shutil.which("weed")):
        pytest.skip("SeaweedFS's weed is not on PATH")
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identities = [
        {
            "name": "owner",
            "credentials": credentials,
            "actions": ["Admin", "Read", "List", "Write"],
        },
        {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    ]
    (directory / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{s}.port{p}" for s in ("s3", "master", "volume", "filer") for p in ("", ".grpc")]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    flags = ports | {
        "dir": directory,
        "ip": LOOPBACK,
        "ip.bind": LOOPBACK,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 50,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": directory / "s3.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [executable, "server", *(f"-{name}={value}" for name, value in flags.items())]
    log_path = directory / "server.log"
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, cwd=directory, stdout=log, stderr=log) as process,
    ):
        try:
            deadline = time.monotonic() + 120
            while not _is_listening(ports["s3.port"]):
                assert process.poll() is None and time.monotonic() < deadline, log_path.read_text()
                time.sleep(0.1)
            yield f"http://{LOOPBACK}:{ports['s3.port']}"
        finally:
            process.kill()


def _is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((LOOPBACK, port)) == 0
