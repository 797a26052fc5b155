"""Whatever happens to an archive, results stay, are listed once, and claim no more than was analysed."""

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.recorder import Recorder


def test_results_only_grow(client, monkeypatch):
    monkeypatch.setattr(Recorder, "client", client)
    quick = settings(
        max_examples=10,
        stateful_step_count=12,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(0)(Recorder), settings=quick)
