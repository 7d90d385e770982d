"""Headless Firefox, on pages that the test serves, and with no way to any other host."""

import json
import os
import queue
import signal
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from tests.support.network_trace import NetworkTrace

PATIENCE_SECONDS = 120
# Firefox's own services know their hosts by name alone, so none gets as far as a connection.
PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # nor names resolved over HTTPS
    "network.proxy.type": 0,  # nor by the system's proxy
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}


@contextmanager
def serving(folder):
    """Gives the port, the paths that were asked for, and a queue of what was posted."""
    requests, posts = [], queue.Queue()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            super().do_GET()

        def do_POST(self):
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.server_port, requests, posts
        finally:
            server.shutdown()


def visit(page, tool):
    """Opens a page that posts JSON. Returns that, and the paths that the browser asked for."""
    firefox, profile = tool("firefox"), page.parent / "profile"
    trace = NetworkTrace(tool("strace"), page.parent / "calls.log")
    profile.mkdir()
    prefix = firefox.parents[1]
    fonts = {"security.sandbox.content.read_path_whitelist": f"{prefix}/fonts/"}
    settings = (PREFERENCES | fonts).items()
    lines = (f"user_pref({json.dumps(key)}, {json.dumps(value)});\n" for key, value in settings)
    (profile / "user.js").write_text("".join(lines))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(profile),
        "LD_LIBRARY_PATH": str(prefix / "lib"),  # or it looks for the system's GTK
        "DBUS_SESSION_BUS_ADDRESS": "disabled:",
        "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
        "MOZ_CRASHREPORTER_DISABLE": "1",
        "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1",  # it aborts rather than connect to another host
    }
    with serving(page.parent) as (port, requests, posts):
        address = f"http://127.0.0.1:{port}/{page.name}"
        command = [*trace.command, firefox, "--headless", "--profile", profile, address]
        with subprocess.Popen(command, env=environment, start_new_session=True) as browser:
            try:
                posted = posts.get(timeout=PATIENCE_SECONDS)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)
    assert set(trace.contacts()) == {("127.0.0.1", port)}
    return posted, requests
