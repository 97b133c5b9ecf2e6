"""Plays many trials on several labs at once, and prints the counts. See run.sh."""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from chaos.faults import FAULTS
from chaos.submitted import HEAD_FAULTS, SubmittedTrial
from chaos.trial import PHASES, Trial, prepare
from support.lab import Lab

VIOLATIONS = (
    "hang",
    "wrong culprit",
    "overlap",
    "lost output",
    "survivor",
    "failed job",
    "torn checkpoint",
)
SEEDS_PER_LAB = 10
FIRST_SUBMITTED_SEED = 100_000


def play(seeds):
    counts = Counter()
    while seeds:
        with Lab(4) as lab:
            disks = prepare(lab)
            while seeds:
                seed = seeds.pop(0)
                trial = (SubmittedTrial if seed >= FIRST_SUBMITTED_SEED else Trial)(
                    lab, disks, seed
                ).play()
                counts.update(name for fault, phase, _ in trial.struck for name in (fault, phase))
                counts.update({kind for kind, _ in trial.violations})
                if trial.violations:  # The lab may be unsound now, so the next seed gets a new one.
                    print(trial.report(), flush=True)
                    break
    return counts


def main(text, labs="4"):
    first, _, last = text.rpartition("-")
    seeds = list(range(int(first or 1), int(last) + 1))
    batches = [seeds[at : at + SEEDS_PER_LAB] for at in range(0, len(seeds), SEEDS_PER_LAB)]
    with ProcessPoolExecutor(int(labs)) as pool:
        counts = sum(pool.map(play, batches), Counter())
    faults = FAULTS | HEAD_FAULTS
    print(f"{sum(counts[name] for name in faults)} faults in {len(seeds)} jobs")
    for title, names in (("Faults", faults), ("Phases", PHASES), ("Violations", VIOLATIONS)):
        print(f"{title}: " + ", ".join(f"{name} {counts[name]}" for name in names))
    return any(counts[name] for name in VIOLATIONS)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
