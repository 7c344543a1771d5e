"""MinIO on this machine, behind a relay that makes each request wait as a network would."""

import asyncio
import os
import sys
import threading
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

sys.path.append(str(Path(__file__).parents[1]))
from infra.local_cluster import LOOPBACK, minio

METHODS = (b"GET /", b"PUT /", b"HEAD /", b"POST /", b"DELETE /")


@contextmanager
def distant_s3(folder, delay):
    """Points the environment at it."""

    async def pump(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**20):
                if data.startswith(METHODS):
                    await asyncio.sleep(delay)
                writer.write(data)
                await writer.drain()
        writer.close()

    async def relay(client_reader, client_writer):
        port = int(environment["AWS_ENDPOINT_URL"].rpartition(":")[2])
        reader, writer = await asyncio.open_connection(LOOPBACK, port, limit=2**20)
        await asyncio.gather(pump(client_reader, writer), pump(reader, client_writer))

    folder.mkdir()
    with minio(folder) as environment:
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(relay, LOOPBACK, 0))
        threading.Thread(target=loop.run_forever, daemon=True).start()
        address = f"http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}"
        with mock.patch.dict(os.environ, environment, AWS_ENDPOINT_URL=address):
            yield
