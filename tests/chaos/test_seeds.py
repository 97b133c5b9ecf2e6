"""A few trials of the campaign that run.sh plays at length."""

import pytest
from chaos.submitted import SubmittedTrial
from chaos.trial import Trial, prepare


@pytest.mark.parametrize(
    ("kind", "seed"),
    [
        *((Trial, seed) for seed in range(1, 7)),
        (Trial, 189),  # A host's disk is full when the checkpoint is to be restored.
        (SubmittedTrial, 100_000),
        (SubmittedTrial, 100_001),
    ],
)
def test_faults_cause_no_violation(make_lab, kind, seed):
    lab = make_lab(4)
    trial = kind(lab, prepare(lab), seed).play()
    assert trial.struck and not trial.violations, trial.report()
