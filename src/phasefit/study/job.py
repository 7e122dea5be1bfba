"""Sets up each rule's script: its threads, its log and its one-line errors."""

import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from phasefit import threads

log = logging.getLogger("phasefit")


@contextmanager
def job(snakemake: Any) -> Iterator[dict[str, Any]]:
    """Wrap a script's work. Takes its `snakemake` object, and yields its wildcards and params."""
    console = logging.StreamHandler()
    console.setLevel(logging.WARNING)
    logging.basicConfig(
        format="%(asctime)s %(message)s",
        handlers=[logging.FileHandler(snakemake.log[0], "w", encoding="utf-8"), console],
    )
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    arguments = {**snakemake.wildcards, **snakemake.params}
    arguments |= arguments.pop("task", {})
    # These two are params only so that a change reruns the job.
    arguments.pop("threads", None)
    arguments.pop("code", None)
    if "numba" in sys.modules:
        use_threads(snakemake.threads)
    else:
        os.environ["NUMBA_NUM_THREADS"] = str(snakemake.threads)
    if "thread_counts" in arguments:
        arguments["thread_counts"] = _available(arguments["thread_counts"], threads.count())
    try:
        yield arguments
    except (ValueError, OSError, AssertionError) as error:
        log.info("%s", traceback.format_exc())
        log.error("phasefit, rule %s: %s%s", snakemake.rule, _users_line(error), error)
        sys.exit(1)
    except Exception:
        log.exception("phasefit, rule %s failed", snakemake.rule)
        sys.exit(1)


def use_threads(count: int) -> None:
    """Set the threads of our kernels, and of every OpenMP and BLAS library that is loaded."""
    import numba

    _thread_pools(len(sys.modules)).limit(limits=count)
    numba.set_num_threads(min(count, numba.config.NUMBA_NUM_THREADS))  # type: ignore[attr-defined]


@lru_cache(maxsize=1)
def _thread_pools(modules_loaded: int) -> Any:
    """Return a controller of the loaded thread pools. It is cached until the next import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def _available(wanted: list[int], cores: int) -> list[int]:
    counts = sorted({min(count, cores) for count in wanted})
    if counts != wanted:
        log.warning("This job has %d cores, so it runs %s threads, not %s.", cores, counts, wanted)
    return counts


def _users_line(error: BaseException) -> str:
    """Return the file and line at which an error arose in the user's own modules, or ""."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).parent == Path.cwd():
            return f"{Path(frame.filename).name}, line {frame.lineno}: "
    return ""
