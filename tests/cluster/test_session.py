import ipaddress
import json
import os
import socket
import subprocess
import sys

import pytest

from screening.cluster.session import ray_session
from screening.errors import ScreeningError

LOOK_AROUND = """
import json, os, psutil, ray
from screening.cluster.session import ray_session

with ray_session(cpus=1):
    worker = ray.get(ray.remote(lambda: dict(os.environ)).remote())
    ours = psutil.Process().children(recursive=True)
    seen = {
        "worker_home": worker["HOME"],
        "knows_its_cluster": worker["RAY_ADDRESS"] == ray.get_runtime_context().gcs_address,
        "api_servers": [p.pid for p in ours if "dashboard/dashboard.py" in " ".join(p.cmdline())],
        "listening": [
            c.laddr.ip
            for p in [psutil.Process(), *ours]
            for c in p.net_connections()
            if c.status == "LISTEN"
        ],
    }
print(json.dumps(seen | {"address_after": os.environ.get("RAY_ADDRESS")}))
"""


def test_a_private_ray_keeps_to_this_machine_and_out_of_the_users_home(tmp_path):
    environment = os.environ | {"HOME": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", LOOK_AROUND], env=environment)
    seen = json.loads(output.splitlines()[-1])
    addresses = [ipaddress.ip_address(ip.removeprefix("::ffff:")) for ip in seen["listening"]]
    assert addresses and all(address.is_loopback for address in addresses)
    assert (seen["worker_home"], seen["knows_its_cluster"]) == (str(tmp_path), True)
    assert seen["address_after"] == os.environ.get("RAY_ADDRESS")
    assert os.listdir(tmp_path) == []
    assert seen["api_servers"] == []  # It is what calls the clouds' metadata addresses.


def test_a_cluster_that_does_not_answer_is_reported_at_once():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(ScreeningError, match="No Ray cluster answers"), ray_session(address):
            pass
