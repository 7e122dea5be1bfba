import pytest

from phasefit import tune
from phasefit.errors import InputError

SPACE = {"block": [32, 64, 128, 256, 512], "items": [1, 2, 4, 8, 16], "tile": [1, 2, 4, 8]}


def bowl(choice, rival_s):
    distance = abs(choice["block"] - 256) / 32 + abs(choice["items"] - 4) + abs(choice["tile"] - 2)
    return tune.Timing((1.0 + distance,))


@pytest.mark.parametrize(("budget", "most_trials"), [(100, 100), (30, 24)])
def test_the_fastest_choice_is_found_without_repeating_a_trial(budget, most_trials):
    trials = tune.search(SPACE, bowl, budget)
    assert tune.best(trials).choice == {"block": 256, "items": 4, "tile": 2}
    assert len({str(trial.choice) for trial in trials}) == len(trials) <= most_trials


def test_the_search_starts_at_the_defaults_and_keeps_to_its_budget():
    trials = tune.search(SPACE, bowl, budget=3)
    assert len(trials) == 3
    assert trials[0].choice == {"block": 32, "items": 1, "tile": 1}


def test_an_invalid_default_does_not_end_the_search():
    def evaluate(choice, rival_s):
        return None if choice["block"] == 32 else bowl(choice, rival_s)

    assert tune.best(tune.search(SPACE, evaluate, 30)).choice["block"] == 256


def test_a_space_with_nothing_valid_is_refused():
    with pytest.raises(InputError, match="block, items, tile"):
        tune.search(SPACE, lambda choice, rival_s: None, 30)


class Stopwatch:
    """A clock that moves only when told to."""

    def __init__(self, *durations):
        self.now, self.durations = 0.0, iter(durations)

    def run(self):
        self.now += next(self.durations)

    def reset(self):
        self.now += 1000

    def measure(self, **options):
        return tune.measure(self.run, reset=self.reset, clock=lambda: self.now, **options)


def test_warm_ups_and_resets_are_not_timed():
    timing = Stopwatch(50, 3, 1, 2).measure(repeats=3)
    assert (timing.samples_s, timing.median_s, timing.fastest_s) == ((3, 1, 2), 2, 1)


def test_a_clear_loser_is_dropped_but_one_hiccup_is_forgiven():
    assert Stopwatch(9, 9, 9, 9, 9).measure(repeats=4, rival_s=1).samples_s == (9, 9)
    assert Stopwatch(1, 9, 1, 1, 1).measure(repeats=4, rival_s=1).samples_s == (9, 1, 1, 1)
