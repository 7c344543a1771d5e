"""The deployment files' own commands, on a real autoscaler whose machines are on loopback."""

import json
import os
import re
import shlex
import subprocess
from contextlib import contextmanager

import pytest
import yaml
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
)

from infra.local_cluster import CHECKOUT, STORE_BYTES, Node, ray_cluster
from screening.job.operators import DEVICE_VARIABLE
from tests.archives import PATIENCE_SECONDS, rows_of
from tests.pictures import diseased, encode

SOURCE, OUTPUT = "s3://example-clinic/photographs", "s3://example-clinic/results"
AUTOSCALER = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "1",
    "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
    "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
    "RAY_enable_worker_prestart": "0",  # One for each pretended core would swamp a real one.
    "RAY_prestart_worker_first_driver": "0",
    DEVICE_VARIABLE: "cpu",
}


@pytest.fixture
def growing(s3, s3_server, short_folder, request):
    """Gives a head without cores, from the resources and the most workers of each kind of node."""

    @contextmanager
    def start(kinds):
        (folder := short_folder / request.node.name[9:12]).mkdir()
        config = folder / "autoscaler.json"
        with ray_cluster(folder, s3_server, []) as cluster:
            config.write_text(json.dumps(configuration(kinds, cluster.address)))
            cluster.add(Node(0, 0, [f"--autoscaling-config={config}"], AUTOSCALER))
            yield cluster

    s3.mkdir("example-clinic")
    s3.pipe(f"{SOURCE}/sick.jpg", encode(diseased()))
    yield start
    s3.rm("example-clinic", recursive=True)


def configuration(kinds, address):
    store = {"object_store_memory": STORE_BYTES}
    types = {
        name: {"resources": resources | store, "max_workers": most, "node_config": {}}
        for name, (resources, most) in (kinds | {FAKE_HEAD_NODE_TYPE: ({"CPU": 0}, 0)}).items()
    }
    return {
        "cluster_name": "screening",
        "max_workers": sum(most for _, most in kinds.values()),
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": types,
        **{f"{kind}setup_commands": [] for kind in ("", "head_", "worker_")},
        **{f"{kind}_start_ray_commands": [] for kind in ("head", "worker")},
        "cluster_synced_files": [],
        "initialization_commands": [],
        "file_mounts": {},
        "auth": {},
        "idle_timeout_minutes": 5,
        "provider": {
            "type": "external",
            "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
            "gcs_address": address,
            **dict.fromkeys(("use_node_id_as_ip", "disable_node_updaters"), True),
            **dict.fromkeys(("disable_launch_config_check", "launch_multiple"), True),
        },
    }


def finishes(command, environment):
    done = subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Ray has started, with 16 CPUs and 1 GPUs" in done.stdout + done.stderr
    actions = {path: row["action"] for path, row in rows_of(OUTPUT).items()}
    assert actions == {f"{SOURCE}/sick.jpg": "refer"}


def test_the_rayjob_grows_its_cluster_from_no_workers(growing):
    job = yaml.safe_load((CHECKOUT / "infra/kuberay/rayjob.yaml").read_text())["spec"]
    kinds = {
        group["groupName"]: (
            {"CPU": int(limits["cpu"]), "GPU": int(limits.get("nvidia.com/gpu", 0))},
            group["maxReplicas"],
        )
        for group in job["rayClusterSpec"]["workerGroupSpecs"]
        for limits in [group["template"]["spec"]["containers"][0]["resources"]["limits"]]
    }
    entrypoint = shlex.split(job["entrypoint"].replace("/opt/screening", str(CHECKOUT)))
    with growing(kinds) as cluster:
        finishes(cluster.submit(*entrypoint, working_dir=False), cluster.environment)


def test_the_launchers_command_grows_its_cluster_from_no_workers(growing):
    text = (CHECKOUT / "infra/aws/cluster.yaml").read_text()
    kinds = {
        name: (kind["resources"], kind["max_workers"])
        for name, kind in yaml.safe_load(text)["available_node_types"].items()
        if name != "head"
    }
    command = re.search(r"ray exec \S+ '(.*)'", text)[1]
    command = command.replace("SOURCE", SOURCE).replace("OUTPUT", OUTPUT)
    with growing(kinds) as cluster:
        finishes(shlex.split(command), cluster.environment | {"RAY_ADDRESS": cluster.address})
