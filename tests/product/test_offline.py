import os
import socket
import subprocess
import sys

from tests.support.network_trace import NetworkTrace

JOB = """
import os, socket, sys
from pathlib import Path
from aeroyolo import api
from aeroyolo.data.scenes import write_scenes

assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
scenes = write_scenes(Path("scenes"), train=8, val=2)
api.train("yolov5p", scenes, "trained", epochs=1, size=64)
made = api.deploy(scenes, "out", model="trained/float.safetensors", minutes=0)
assert made["engine"] and made["fpga"]
api.predict(made["onnx"], scenes / "val" / "images")
socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
"""


def test_a_whole_job_contacts_no_host_and_makes_no_telemetry_id(tool, tmp_path):
    import matplotlib

    home, trace = tmp_path / "home", NetworkTrace(tool("strace"), tmp_path / "calls.log")
    home.mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    environment |= {"HOME": str(home), "MPLCONFIGDIR": matplotlib.get_cachedir()}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        job = [sys.executable, "-c", JOB, str(port)]
        subprocess.run([*trace.command, *job], cwd=tmp_path, env=environment, check=True)
    # The job's last line shows that the trace would have seen a connection.
    assert trace.contacts() == [("127.0.0.1", port)]
    assert not [path for path in home.rglob("*") if path.is_file()]
