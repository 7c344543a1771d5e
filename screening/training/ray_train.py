"""Runs the training loop as a Ray Train job."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from screening.cluster.private_ray import training_without_api_server
from screening.cluster.session import ray_session
from screening.errors import ScreeningError, UsageError, make_folder
from screening.models.model import Model, load_model
from screening.storage.locations import S3_SCHEME, is_s3, join, unescape
from screening.storage.stores import open_store
from screening.training.inputs import Inputs
from screening.training.recipe import NetworkRecipe


@dataclass(frozen=True)
class Placement:
    """Where a training runs."""

    checkpoints: str
    """A location."""
    address: str | None = None
    workers: int | None = None
    """None takes the recipe's."""
    cpus: int | None = None
    """For all workers together. None takes all of one node for each."""
    gpu: bool | None = None
    """None takes the recipe's."""


def train_network(
    recipe: NetworkRecipe,
    inputs: Inputs,
    placement: Placement,
    say: Callable[[str], None],
) -> tuple[Model, dict[str, Any]]:
    """The trained model and its curves. The same call resumes a training that was killed."""
    name = f"{recipe.name}-{_fingerprint(recipe, inputs)}"
    storage = _storage(placement.checkpoints, name)
    with (
        ray_session(placement.address, placement.cpus) as private,
        training_without_api_server() if private else nullcontext(),
    ):
        # Ray is imported only now, since the session has to set it up first.
        import ray.train
        from ray.train.torch import TorchTrainer
        from ray.util.queue import Queue

        from screening.training.worker import MODEL_FILE, train_worker

        workers = placement.workers or recipe.workers
        wants_gpu = recipe.gpu if placement.gpu is None else placement.gpu
        threads, gpu = _share_out(workers, placement.cpus, wants_gpu)
        say(f"Training {recipe.name} on {workers} {'GPU' if gpu else 'CPU'} worker(s)")
        messages = Queue(actor_options={"num_cpus": 0})
        config = {"recipe": recipe, "inputs": inputs, "threads": threads, "messages": messages}
        trainer = TorchTrainer(
            train_worker,
            train_loop_config=config,
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=gpu, resources_per_worker={"CPU": threads}
            ),
            run_config=ray.train.RunConfig(
                name=name,
                checkpoint_config=ray.train.CheckpointConfig(num_to_keep=1),
                **storage,
            ),
        )
        refusals: list[UsageError] = []

        def relay() -> None:
            while (message := messages.get()) is not None:
                refusals.append(message) if isinstance(message, UsageError) else say(message)

        with ThreadPoolExecutor(1) as pool:
            relaying = pool.submit(relay)
            try:
                result = trainer.fit()
            except ray.train.TrainingFailedError as error:
                cause = str(error).strip().splitlines()[-1]
                failure = ScreeningError(f"Training failed: {cause}. Repeat the command to resume.")
                raise (refusals[0] if refusals else failure) from error
            finally:
                messages.put(None)
                relaying.result()
        assert result.checkpoint is not None and result.metrics is not None
        with result.checkpoint.as_directory() as folder:
            return load_model(Path(folder, MODEL_FILE)), result.metrics


def _storage(checkpoints: str, name: str) -> dict[str, Any]:
    """Ray's options for the place, once a write has shown that it is usable."""
    if not is_s3(checkpoints):
        make_folder(Path(unescape(checkpoints), name))
        return {"storage_path": unescape(checkpoints)}
    import s3fs
    from pyarrow.fs import FSSpecHandler, PyFileSystem

    open_store(checkpoints).write(join(checkpoints, f"{name}/started"), b"", checkpoints)
    # Through s3fs, as everything else: Arrow's own client finds its credentials differently.
    files = PyFileSystem(FSSpecHandler(s3fs.S3FileSystem(use_listings_cache=False)))
    return {"storage_path": checkpoints.removeprefix(S3_SCHEME), "storage_filesystem": files}


def _share_out(workers: int, cpus: int | None, gpu: bool | None) -> tuple[int, bool]:
    """Each worker's CPUs, and whether it gets a GPU. Ray would wait for ever for too many."""
    import ray

    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = sum(node.get("GPU", 0) for node in nodes)
    gpu = gpus >= workers if gpu is None else gpu
    if gpu and gpus < workers:
        fix = f"--workers {gpus:.0f}" if gpus else "--cpu"
        raise UsageError(f"{workers} GPU(s) are wanted, and Ray has {gpus:.0f}. Add {fix}.")
    cores = [int(node.get("CPU", 0)) for node in nodes]
    seats = [node.get("GPU", 0) if gpu else workers for node in nodes]
    most = cpus // workers if cpus else max(cores)
    for threads in range(most, 0, -1):
        if sum(map(min, (count // threads for count in cores), seats)) >= workers:
            return threads, gpu
    raise UsageError(f"{workers} workers need a CPU each. Lower --workers, or start nodes.")


def _fingerprint(recipe: NetworkRecipe, inputs: Inputs) -> str:
    """Changes with the recipe, the data or the teachers, so that no stale checkpoint is resumed."""
    files = [
        path for image in inputs.images for path in (image.path, *(image.masks or {}).values())
    ]
    versions = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    labels = [model.label for model in inputs.models.values()]
    # A set's order changes from process to process.
    images = [{**vars(image), "findings": sorted(image.findings or ())} for image in inputs.images]
    return hashlib.sha256(repr((recipe, images, versions, labels)).encode()).hexdigest()[:12]
