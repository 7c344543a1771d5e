"""Every stage in one worker: the fastest way on CPUs, since no pixels travel."""

import threading
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from itertools import chain, pairwise

from screening.job.fetch import Fetcher
from screening.job.quarantine import Quarantine
from screening.job.rows import Hardware, Screened, Verdict, assemble
from screening.job.tasks import Batch
from screening.network.model import Model
from screening.reasons import Unfit


class FusedWorker:
    def __init__(self, model: Model, run_id: str, threads: int = 1) -> None:
        self._model, self._run_id = model, run_id
        self._fetcher = Fetcher()
        self._screen = Quarantine(partial(_screener, model, threads), threads)
        self._turn = threading.Lock()

    def start(self) -> None:
        """Load the network now, and not with the first file."""
        self._screen.start()

    def __call__(self, batch: Batch) -> Screened:
        """Two threads may call this, so that one batch is read while another is screened."""
        return self._finish(batch, self._fetcher.fetch(batch))

    def stream(self, batches: Iterable[Batch]) -> Generator[Screened]:
        """Screen batches without Ray, reading one ahead."""
        with closing(self._screen), closing(self._fetcher):
            fetching = ((batch, self._fetcher.fetch(batch)) for batch in batches)
            for current, _ in pairwise(chain(fetching, [([], iter(()))])):
                yield self._finish(*current)

    def _finish(self, batch: Batch, files: Iterable[bytes | Unfit]) -> Screened:
        with self._turn:
            outcomes = [file if isinstance(file, Unfit) else self._screen(file) for file in files]
        return assemble(batch, outcomes, self._model, self._run_id)


def _screener(model: Model, threads: int) -> Callable[[bytes], Verdict]:
    from screening.findings.screener import Screener, dedicate_process

    dedicate_process(threads)
    screener = Screener(model)
    hardware = Hardware(screener.predictor.device, screener.predictor.precision)

    def screen(data: bytes) -> Verdict:
        findings = screener.screen(data)
        return Verdict(findings.summary, findings.lesions, hardware)

    return screen
