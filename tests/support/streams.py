"""Cameras on loopback: RTSP with RTP/JPEG (RFC 2435) over TCP, and MJPEG over HTTP."""

import base64
import itertools
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress

import numpy as np

from aeroyolo.runtime.images import encode_jpeg

USER, PASSWORD = "pilot", "s3cret"
SIDE, FPS = 64, 100
SDP = b"v=0\r\ns=test\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n"


def jpegs(count):
    """Each frame's grey level is its number."""
    for number in itertools.islice(itertools.count(), count):
        yield encode_jpeg(np.full((SIDE, SIDE, 3), number % 256, np.uint8), 100)
        time.sleep(1 / FPS)


def rtp_packet(number, jpeg):
    scan = jpeg[jpeg.index(b"\xff\xda") + 14 : -2]
    rtp = struct.pack(">BBHII", 0x80, 0x80 | 26, number % 65536, number * 90_000 // FPS, 1)
    tables = struct.pack(">HH", 0, 128) + bytes([1] * 128)  # those of quality 100
    packet = rtp + bytes([0, 0, 0, 0, 1, 255, SIDE // 8, SIDE // 8]) + tables + scan
    return struct.pack(">cBH", b"$", 0, len(packet)) + packet


class Camera(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(ConnectionError):
            while request := self.rfile.readline().split():
                lines = itertools.takewhile(bytes.strip, self.rfile)
                headers = dict(line.strip().split(b": ", 1) for line in lines)
                if self.answer(request[0], request[2], headers):
                    return

    def answer(self, method, protocol, headers):
        def reply(status, *lines, body=b""):
            lines += (b"CSeq: " + headers.get(b"CSeq", b"0"),)
            self.wfile.write(b"\r\n".join([protocol + b" " + status, *lines, b"", body]))

        token = base64.b64encode(f"{USER}:{PASSWORD}".encode())
        if headers.get(b"Authorization") != b"Basic " + token:
            reply(b"401 Unauthorized", b'WWW-Authenticate: Basic realm="x"', b"Content-Length: 0")
        elif method == b"GET":
            reply(b"200 OK", b"Content-Type: multipart/x-mixed-replace; boundary=frame")
            for jpeg in jpegs(self.server.frames):
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")
        elif method == b"DESCRIBE":
            reply(b"200 OK", b"Content-Length: %d" % len(SDP), body=SDP)
        else:
            reply(b"200 OK", b"Session: 1", b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1")
            for number, jpeg in enumerate(jpegs(self.server.frames if method == b"PLAY" else 0)):
                self.wfile.write(rtp_packet(number, jpeg))
        if method in (b"GET", b"PLAY") and self.server.stalls:
            self.rfile.read()  # until the client hangs up
        return method in (b"GET", b"PLAY")


@contextmanager
def camera(scheme, frames=None, password=PASSWORD, stalls=False):
    """Yield the address of a camera that sends so many frames, or never stops."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Camera) as server:
        server.frames, server.stalls, server.daemon_threads = frames, stalls, True
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"{scheme}://{USER}:{password}@127.0.0.1:{server.server_address[1]}/live"
        finally:
            server.shutdown()
