"""An HTTPS proxy on loopback that leads every host to one local server, so that default upstreams can be tested."""

import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import trustme


def _pump(client, server):
    while True:
        for ready in [client] if client.pending() else select.select([client, server], [], [])[0]:
            if not (data := ready.recv(1 << 16)):
                return
            (server if ready is client else client).sendall(data)


@contextmanager
def tunnel_to(url, folder):
    """Gives the variables that make a gateway use it."""
    authority, bundle = trustme.CA(), folder / "tunnel.pem"
    authority.cert_pem.write_to_path(bundle)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(OSError, IndexError):
                host = self.rfile.readline().split()[1].decode().rpartition(":")[0]
                while self.rfile.readline().strip():
                    pass
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                authority.issue_cert(host).configure_cert(context)
                with (
                    context.wrap_socket(self.connection, server_side=True) as client,
                    socket.create_connection(("127.0.0.1", urlsplit(url).port)) as server,
                ):
                    _pump(client, server)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        address = f"http://127.0.0.1:{proxy.server_address[1]}"
        yield {"https_proxy": address, "GATEWAY_CA_BUNDLE": str(bundle)}
        proxy.shutdown()
