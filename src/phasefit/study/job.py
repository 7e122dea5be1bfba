"""What surrounds every rule's script: its threads, its log and its one-line errors."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

log = logging.getLogger("phasefit")


@contextmanager
def job(snakemake: Any) -> Iterator[dict[str, Any]]:
    """Takes the object that a script is given, and yields its wildcards and params."""
    arguments = {**snakemake.wildcards, **snakemake.params}
    arguments.pop("threads", None)  # A param only so that changing it repeats the timing.
    _use_threads(snakemake.threads)
    console = logging.StreamHandler()
    console.setLevel(logging.WARNING)
    logging.basicConfig(
        format="%(asctime)s %(message)s",
        handlers=[logging.FileHandler(snakemake.log[0], "w", encoding="utf-8"), console],
    )
    logging.captureWarnings(True)
    log.setLevel(logging.INFO)
    try:
        yield arguments
    except (ValueError, OSError) as error:
        log.error("phasefit, rule %s: %s", snakemake.rule, error)
        sys.exit(1)
    except Exception:
        log.exception("phasefit, rule %s failed", snakemake.rule)
        sys.exit(1)


def _use_threads(threads: int) -> None:
    """Snakemake limits OpenMP and BLAS itself, but knows nothing of numba."""
    if numba := sys.modules.get("numba"):
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    else:
        os.environ["NUMBA_NUM_THREADS"] = str(threads)
