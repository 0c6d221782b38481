"""TLS and a SASL PLAIN login in front of a broker, since tansu in memory has neither."""

import asyncio
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

API_VERSIONS, SASL_HANDSHAKE, SASL_AUTHENTICATE = 18, 17, 36
AUTHENTICATION_FAILED = 58


async def read_frame(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def write_frame(writer, frame):
    writer.write(len(frame).to_bytes(4) + frame)


async def log_in(reader, writer, from_broker, to_broker, login):
    """Answers what a client sends before its login. Whether that was `login`."""
    while True:
        request = await read_frame(reader)
        kind, version, number = struct.unpack_from(">hh4s", request)
        if kind == API_VERSIONS:
            write_frame(to_broker, request)
            write_frame(writer, await read_frame(from_broker))
        elif kind == SASL_HANDSHAKE:
            write_frame(writer, number + struct.pack(">hih5s", 0, 1, 5, b"PLAIN"))
        else:
            is_known = kind == SASL_AUTHENTICATE and request.endswith(login)
            answer = struct.pack(">hhi", 0 if is_known else AUTHENTICATION_FAILED, -1, 0)
            lifetime = bytes(8) if version else b""
            write_frame(writer, number + answer + lifetime)
            return is_known


async def relay(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
    writer.close()


@contextmanager
def gateway(port, broker_port, user, password):
    """Serves on `port`, with a certificate for 127.0.0.1 that it writes to `ca.pem`."""
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *request.split(), "-keyout", "key.pem", "-out", "ca.pem"], check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("ca.pem", "key.pem")

    async def serve(reader, writer):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", broker_port)
        with suppress(OSError, EOFError):
            if await log_in(reader, writer, from_broker, to_broker, f"\0{user}\0{password}".encode()):
                await asyncio.gather(relay(reader, to_broker), relay(from_broker, writer))
        writer.close()
        to_broker.close()

    with asyncio.Runner() as runner:
        server, stop = runner.run(asyncio.start_server(serve, "127.0.0.1", port, ssl=tls)), asyncio.Event()
        thread = threading.Thread(target=runner.run, args=[stop.wait()])
        thread.start()
        try:
            yield
        finally:
            runner.get_loop().call_soon_threadsafe(stop.set)
            thread.join()
            server.close()
