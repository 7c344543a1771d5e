"""Every stage in one worker, so that no pixels travel between processes."""

from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain, pairwise

from screening.findings.findings import unread_row
from screening.job.fetch import Fetcher
from screening.job.head_start import SCREENER
from screening.job.quarantine import Quarantine
from screening.job.rows import Screened, Verdict, assemble
from screening.job.tasks import Batch
from screening.network.model import Model
from screening.reasons import Unfit
from screening.storage.stores import content_hash


class Worker:
    def __init__(self, model: Model, run_id: str, threads: int = 1, gpu_share: float = 0) -> None:
        """With a share of a GPU, it uses that if PyTorch finds one."""
        self._model, self._run_id = model, run_id
        self._fetcher = Fetcher()
        self._screen: Quarantine[Verdict] = Quarantine(
            SCREENER, (model, threads, gpu_share), threads
        )
        self._on_cpu: Quarantine[Verdict] = Quarantine(SCREENER, (model, threads, 0), threads)

    def start(self) -> None:
        """Load the network now, and not with the first file."""
        self._screen.start()

    def __call__(self, batch: Batch) -> Screened:
        """Two threads may call this, so that one batch is read while another is screened."""
        return self._finish(batch, self._fetcher.fetch(batch))

    def stream(self, batches: Iterable[Batch]) -> Generator[Screened]:
        """Screen batches without Ray, reading one ahead."""
        with closing(self._screen), closing(self._on_cpu):
            fetching = ((batch, self._fetcher.fetch(batch)) for batch in batches)
            for current, _ in pairwise(chain(fetching, [([], iter(()))])):
                yield self._finish(*current)

    def _finish(self, batch: Batch, fetching: Iterable[bytes | Unfit]) -> Screened:
        files = list(fetching)
        fetched = [file for file in files if isinstance(file, bytes)]
        verdicts = map(self._second_chance, fetched, self._screen(fetched))
        outcomes = [
            self._unread(file) if isinstance(file, Unfit) else next(verdicts) for file in files
        ]
        return assemble(batch, outcomes, self._model, self._run_id)

    def _second_chance(self, data: bytes, verdict: Verdict | Unfit) -> Verdict:
        """A file that broke the GPU's path gets the CPU's result."""
        if isinstance(verdict, Unfit) and self._screen.on_gpu:
            verdict = self._on_cpu([data])[0]
        if isinstance(verdict, Unfit):  # By its hash, a crash is kept from replacing a verdict.
            return self._unread(verdict, sha256=content_hash(data))
        return verdict

    def _unread(self, why: Unfit, **facts: object) -> Verdict:
        return Verdict(unread_row(self._model, why.reason, why.detail) | facts)
