"""Check and measure phasefit on this machine's GPU, offline. See docs/gpu.md.

python -m benchmarks.gpu_check [STAGE...]
"""

import argparse
import sys
from pathlib import Path

from benchmarks.gpu_check import summary
from benchmarks.gpu_check.runner import Check, Options
from benchmarks.gpu_check.stages import STAGES
from phasefit import device
from phasefit.errors import PhasefitError


def main() -> int:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__.splitlines()[0])
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"of {', '.join(STAGES)}")
    parser.add_argument("--output", type=Path, default=Path("results/gpu-check.parquet"))
    parser.add_argument("--only", default="", metavar="TEXT", help="only steps named with TEXT")
    parser.add_argument("--gunrock", type=Path, help="the folder of Gunrock's binaries")
    parser.add_argument("--gswitch", type=Path, help="the folder of GSWITCH's binaries")
    parser.add_argument(
        "--rehearse", action="store_true", help="toy sizes under the emulator, with no times kept"
    )
    given = parser.parse_args()
    if unknown := [name for name in given.stages if name not in STAGES]:
        parser.error(f"there is no stage {unknown[0]!r}. Choose from {', '.join(STAGES)}")
    chosen = {name: STAGES[name] for name in given.stages or STAGES}
    peers = {name: path.resolve() for name in ("gunrock", "gswitch") if (path := vars(given)[name])}
    options = Options(given.rehearse, given.only, peers)
    names = [step.name for stage in chosen.values() for step in stage.steps(options, Path())]
    if not any(given.only in name for name in names):
        parser.error(f"no step is named with {given.only!r}. They are {', '.join(names)}")
    try:
        card = "the CUDA emulator" if given.rehearse else device.describe("cuda")
        check = Check(given.output.resolve(), card, options)
    except PhasefitError as error:
        print(f"{error}\nWithout a card, --rehearse runs the check emulated.", file=sys.stderr)
        return 2
    passed = [check.run(name, stage) for name, stage in chosen.items()]
    own = [row for row in check.rows if row["card"] == card]
    print(f"\n{card}: {check.output}\n\n{summary.table(own)}")
    return 0 if all(passed) else 1


sys.exit(main())
