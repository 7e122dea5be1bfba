"""Scores `phases.segment` on series whose change points people have marked.

    python -m benchmarks.segmenting --output f1.parquet --tcpd FOLDER

FOLDER is a checkout of the Turing Change Point Dataset (van den Burg and Williams, 2020), and the
score is their F1 with a margin of five samples. Without it, generated steps are scored.
"""

import argparse
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import ruptures

from phasefit.phases import segment
from phasefit.results.measuring import CHANGE_POINTS

Series = tuple[str, np.ndarray, list[list[int]]]

_MARGIN = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--tcpd", type=Path)
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    methods = {"nothing": lambda _: [], "PELT": plain_pelt, "phasefit": segment}
    every = marked(options.tcpd) if options.tcpd else generated(5 if options.quick else 60)
    rows = [
        {"series": name, "method": method, "f1": f1(marks, find(signal))}
        for name, signal, marks in every
        for method, find in methods.items()
    ]
    CHANGE_POINTS.write(options.output, rows)
    print(pd.DataFrame(rows).groupby("method").f1.agg(["size", "mean"]).round(3).to_string())


def marked(folder: Path) -> Iterator[Series]:
    marks = json.loads((folder / "annotations.json").read_text())
    for path in sorted(folder.glob("datasets/*/*.json")):
        channels = [channel["raw"] for channel in json.loads(path.read_text())["series"]]
        yield path.stem, np.array(channels, float).T, list(marks[path.stem].values())


def generated(count: int) -> Iterator[Series]:
    random = np.random.default_rng(0)
    for index in range(count):
        length, channels = random.choice([100, 400, 1500]), random.integers(1, 5)
        cuts = np.sort(random.choice(11, random.integers(1, 6), replace=False) + 1) * length // 12
        levels = random.uniform(0, 1, (len(cuts) + 1, channels))
        noise = random.normal(0, random.choice([0, 0.02, 0.1]), (length, channels))
        signal = np.repeat(levels, np.diff([0, *cuts, length]), axis=0) + noise
        yield f"steps_{index}", signal, [cuts.tolist()]


def plain_pelt(signal: np.ndarray) -> list[int]:
    """Changes in the mean of the standardised signal, at a penalty of 3 log n for each channel."""
    frame = pd.DataFrame(signal).ffill().bfill()
    standard = np.ascontiguousarray((frame - frame.mean()) / frame.std())
    penalty = 3 * np.log(len(signal)) * signal.shape[1]
    return ruptures.KernelCPD(min_size=2).fit_predict(standard, pen=penalty)[:-1]


def f1(marks: list[list[int]], cuts: Iterable[int]) -> float:
    """Precision is against all people's marks together, recall their mean. All include 0."""
    found, people = {0, *cuts}, [{0, *own} for own in marks]
    precision = _hits(set().union(*people), found) / len(found)
    recall = np.mean([_hits(own, found) / len(own) for own in people])
    return float(2 * precision * recall / (precision + recall))


def _hits(marks: set[int], found: set[int]) -> int:
    unused = set(found)
    for mark in sorted(marks):
        if near := [(abs(cut - mark), cut) for cut in unused if abs(cut - mark) <= _MARGIN]:
            unused.remove(min(near)[1])
    return len(found) - len(unused)


if __name__ == "__main__":
    main()
