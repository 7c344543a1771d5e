import http.client
import os
import secrets
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

# No test may look for credentials beyond this machine.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Or the tests beside one would starve its workers.
os.environ.update(RAY_worker_niceness="0")
# Threads that wait for each other spin, while the other tests hold the cores.
os.environ.update(OMP_NUM_THREADS="1")
pytest.register_assert_rewrite("tests.archives")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment for clients of a real MinIO."""
    if shutil.which("minio") is None:
        pytest.skip("minio is not on the PATH")
    from infra.local_cluster import minio

    with minio(tmp_path_factory.mktemp("minio")) as environment:
        yield environment


@pytest.fixture
def s3(s3_server, monkeypatch):
    """An s3fs for that server, to which the environment now points."""
    import s3fs

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.items():
        monkeypatch.setenv(name, value)
    return s3fs.S3FileSystem(
        endpoint_url=s3_server["AWS_ENDPOINT_URL"],
        skip_instance_cache=True,
        use_listings_cache=False,
    )


@pytest.fixture
def bucket(s3):
    """The URL of an empty bucket."""
    name = f"test-{secrets.token_hex(6)}"
    s3.mkdir(name)
    return f"s3://{name}"


@pytest.fixture(params=["disk", "s3"])
def output(request, tmp_path):
    """Where results may go: once on a disk, once on S3."""
    return f"{request.getfixturevalue('bucket') if request.param == 's3' else tmp_path}/results"


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    from tests.archives import tiny_model

    path = tmp_path_factory.mktemp("model") / "tiny.safetensors"
    tiny_model().save(path)
    return path


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        if refusal := self.server.refuse(self.command, self.path):
            status, code = refusal
            headers, answer = [], f"<Error><Code>{code}</Code><Message/></Error>".encode()
        else:
            upstream = http.client.HTTPConnection(self.server.upstream)
            sent = {name: value for name, value in self.headers.items() if name != "Expect"}
            upstream.request(self.command, self.path, body, sent)
            response = upstream.getresponse()
            status, headers = response.status, response.getheaders()
            answer = self.server.edit(response.read())
            upstream.close()
        self.send_response_only(status)
        for name, value in [*headers, *self.server.headers]:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else answer)

    do_GET = do_PUT = do_HEAD = do_DELETE = relay


@pytest.fixture
def relay(bucket, s3_server, monkeypatch):
    """Stands between the product and MinIO, and lists its `requests`.

    `refuse(method, path)` may give a status and a code to answer with; `edit(body)` may alter
    MinIO's answer, and `headers` are added to it.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Relay) as server:
        server.upstream = s3_server["AWS_ENDPOINT_URL"].removeprefix("http://")
        server.requests, server.refuse, server.edit = [], lambda *_: None, lambda body: body
        server.headers = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()
