"""What a private Ray needs that Ray has no option for. Only this module reaches into Ray.

If Ray renames one of these parts, this raises before Ray starts.
"""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_TOKEN = secrets.token_hex(32)


@contextmanager
def kept_to_this_machine() -> Iterator[None]:
    from ray._private import ray_constants
    from ray._private.node import Node

    def instead_of_api_server(node: Node, **_: Any) -> None:
        # That server asks the clouds' metadata addresses where it runs, even with usage statistics
        # off. Workers start after this, and without the address cannot tell two local Rays apart.
        os.environ["RAY_ADDRESS"] = node.gcs_address

    # Ray keeps the first token that it sees for the life of the process, so this one stays too.
    os.environ.setdefault("RAY_AUTH_TOKEN", _TOKEN)
    variables = {
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ADDRESS": "",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    }
    with (
        _with_variables(variables),
        _replaced(ray_constants, ENABLE_RAY_CLUSTER=False),
        _replaced(Node, start_api_server=instead_of_api_server),
        # There is nothing to autoscale and no output to relay, and each costs a Python process.
        _replaced(Node, start_monitor=lambda _: None, start_log_monitor=lambda _: None),
    ):
        yield


@contextmanager
def training_without_api_server() -> Iterator[None]:
    """Ray Train's cleaner of placement groups would wait 12 seconds for it at the end."""
    from ray.train.v2._internal.execution.callback import ControllerCallback
    from ray.train.v2.api import data_parallel_trainer

    with _replaced(data_parallel_trainer, PlacementGroupCleanerCallback=ControllerCallback):
        yield


@contextmanager
def _replaced(owner: object, **parts: object) -> Iterator[None]:
    with ExitStack() as stack:
        for name, part in parts.items():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, part)
        yield


@contextmanager
def _with_variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)
