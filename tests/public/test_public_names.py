"""No public name, argument, flag, config key or rule is lost or added by accident."""

import subprocess
import sys

from tests.public.listing import NAMES, ROOT


def test_what_is_public_is_what_is_listed():
    # In a process of its own, because some of the names start MPI when they are imported.
    script = "from tests.public.listing import everything; print(*everything(), sep='\\n')"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True)
    found, listed = set(printed.splitlines()), set(NAMES.read_text().splitlines())
    changes = [f"- {line}" for line in listed - found] + [f"+ {line}" for line in found - listed]
    assert not changes, (
        "\n".join(sorted(changes, key=lambda line: line[2:]))
        + "\nWhat was released must keep working. If these changes are meant, "
        "run python -m tests.public.listing"
    )
