"""The preload library under seeded threads, sanitizers and forks."""

import platform
from itertools import combinations
from pathlib import Path

import pytest

from phasefit.placement import hugepages
from tests.placement.programs import compiled, output, reports

SOURCES = sorted((Path(hugepages.__file__).parent / "preload").glob("*.c"))
FAMILY = (
    "malloc calloc realloc reallocarray free memalign aligned_alloc posix_memalign valloc pvalloc "
    "malloc_usable_size"
)


def test_each_source_file_calls_only_those_below_it(tmp_path):
    layers = ["arena", "pages", "watcher", "heap", "malloc", "process"]
    assert sorted(layers) == [source.stem for source in SOURCES]
    output(["gcc", "-c", *SOURCES], cwd=tmp_path)

    def symbols(layer, which):
        return set(output(["nm", "-gj", which, f"{layer}.o"], cwd=tmp_path).split())

    for lower, upper in combinations(layers, 2):
        assert not symbols(lower, "--undefined-only") & symbols(upper, "--defined-only"), lower


@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_sanitizers_find_nothing(tmp_path, sanitizer):
    # A sanitizer has a malloc of its own, so the library's is renamed, and hands small requests to
    # that one. A smaller arena stays within the addresses that the sanitizer allows.
    flags = [f"-D{name}=placed_{name}" for name in FAMILY.split()] + ["-DARENA=(1ul << 30)"]
    flags += [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all", "-g"]
    stress = compiled(tmp_path, "stress.c", *SOURCES, *flags)
    report = tmp_path / "report"
    settings = {"PHASEFIT_HUGEPAGES_CACHE": str(16 << 20), "PHASEFIT_HUGEPAGES_REPORT": report}
    fixed_layout = ["setarch", platform.machine(), "-R"]

    assert output([*fixed_layout, stress, "1", "150", "0"], settings) == "intact\n"
    [placed] = reports(report)
    assert placed["buffers"] > 200 and placed["reused_buffers"] > 50


@pytest.mark.parametrize(
    ("seed", "settings"),
    [(2, {}), (3, {"cache": 0, "eager": 0}), (4, {"threshold": "64K", "source": "pool"})],
)
def test_threads_and_forks_keep_their_contents(tmp_path, seed, settings):
    environment = hugepages.environment(report=tmp_path / "report", **settings)
    assert (
        output([compiled(tmp_path, "stress.c"), str(seed), "200", "10"], environment) == "intact\n"
    )
    assert reports(tmp_path / "report")[0]["buffers"] > 300


def test_edge_cases_of_the_family_are_those_of_libc(tmp_path):
    program = compiled(
        tmp_path,
        r"""
        #define _GNU_SOURCE
        #include <errno.h>
        #include <malloc.h>
        #include <stdint.h>
        #include <stdio.h>
        #include <stdlib.h>
        #define SHOW(call) (errno = 0, p = (call), printf("%s %d %d\n", #call, !p, errno))
        int main(void) {
            void *p;
            char *kept = malloc(4 << 20);
            kept[0] = 7;
            SHOW(malloc(0));
            SHOW(malloc(SIZE_MAX));
            SHOW(malloc(1ul << 50));
            SHOW(calloc(1ul << 33, 1ul << 33));
            SHOW(pvalloc(SIZE_MAX));
            SHOW(realloc(kept, SIZE_MAX));
            SHOW(reallocarray(kept, SIZE_MAX, 2));
            SHOW(memalign(1ul << 62, 4 << 20));
            printf("%d %d\n", posix_memalign(&p, 24, 4 << 20), posix_memalign(&p, 2, 4 << 20));
            printf("%d %zu\n", kept[0], malloc_usable_size(NULL));
            SHOW(realloc(kept, 0));
            free(NULL);
        }
        """,
        "-w",
        "-fno-builtin",
    )
    assert output([program], hugepages.environment()) == output([program])


def test_a_main_thread_that_exits_does_not_leave_the_watcher_running(tmp_path):
    source = r"""
        #include <pthread.h>
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) { printf("%d", malloc(64 << 20) != NULL); pthread_exit(NULL); }
    """
    assert output([compiled(tmp_path, source, "-fno-builtin")], hugepages.environment()) == "1"


def test_fork_handlers_may_allocate(tmp_path):
    source = r"""
        #include <pthread.h>
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static void churn(void) { free(calloc(1, 32 << 20)); }
        int main(void) {
            int status = 0;
            pthread_atfork(churn, churn, churn);
            if (fork()) wait(&status);
            return status != 0;
        }
    """
    output([compiled(tmp_path, source, "-fno-builtin")], hugepages.environment())
