"""Federated averaging: 100 clients train one classifier, and their data never leaves them.

Run it with `trun pool fedavg.py`; add `--hosts hosts.toml` for more machines, and
`--gpus-per-rank 0.25` for four workers on each GPU. It needs nothing but Python. To make it yours,
replace `load_data`, `train` and `accuracy`; the model may be anything that can be pickled.
"""

from __future__ import annotations

import math
import random
from dataclasses import dataclass

import trun

CLIENTS = 100
ROUNDS = 8
FEATURES = 10
CLASSES = 4
LEARNING_RATE = 0.01

Example = tuple[list[float], int]
Model = list[list[float]]  # A row of weights for each class.


@dataclass
class Update:
    model: Model
    examples: int
    loaded_data: bool


def draw_examples(chance: random.Random, count: int, shares: list[float]) -> list[Example]:
    """Each class is a cloud of points, and the clouds overlap. The last feature is a constant."""
    world = random.Random(0)
    centres = [[world.gauss(2, 0.8) for _ in range(FEATURES)] for _ in range(CLASSES)]
    labels = chance.choices(range(CLASSES), shares, k=count)
    return [([chance.gauss(mean, 1) for mean in centres[label]] + [1], label) for label in labels]


def load_data(client: int) -> list[Example]:
    """Clients differ in how much they have, and in which classes they see."""
    chance = random.Random(f"client {client}")
    count = 5 + int(chance.lognormvariate(3.3, 0.9))
    return draw_examples(chance, count, [chance.gammavariate(0.3, 1) for _ in range(CLASSES)])


def scores(model: Model, features: list[float]) -> list[float]:
    return [sum(weight * value for weight, value in zip(row, features)) for row in model]


def train(task: trun.Task) -> Update:
    """One client's round. It runs in a worker, and in the same one each round."""
    loaded_data = "data" not in task.state  # Also after the worker was replaced.
    if loaded_data:
        task.state["data"] = load_data(task.key)
    data = task.state["data"]

    model = [list(row) for row in task.shared]  # Other clients on this worker start from it too.
    for features, label in random.Random(task.payload).sample(data, len(data)):
        raw = scores(model, features)
        odds = [math.exp(score - max(raw)) for score in raw]
        for kind, row in enumerate(model):
            step = LEARNING_RATE * ((kind == label) - odds[kind] / sum(odds))
            row[:] = [weight + step * value for weight, value in zip(row, features)]
    return Update(model, len(data), loaded_data)


def average(updates: list[Update]) -> Model:
    """Each client counts for as much as it has data."""
    total = sum(update.examples for update in updates)
    return [
        [
            sum(update.model[kind][at] * update.examples for update in updates) / total
            for at in range(FEATURES + 1)
        ]
        for kind in range(CLASSES)
    ]


def accuracy(model: Model, data: list[Example]) -> float:
    def predict(features: list[float]) -> int:
        return max(range(CLASSES), key=scores(model, features).__getitem__)

    return sum(predict(features) == label for features, label in data) / len(data)


def main(pool: trun.Pool) -> None:
    """The server. It runs once, on the first host."""
    test_data = draw_examples(random.Random("test"), 1000, [1] * CLASSES)
    model = [[0.0] * (FEATURES + 1) for _ in range(CLASSES)]
    print(f"round 0: accuracy {accuracy(model, test_data):.3f}")
    for number in range(1, ROUNDS + 1):
        seeds = [f"{number} {client}" for client in range(CLIENTS)]
        updates = pool.map(seeds, keys=range(CLIENTS), shared=model)
        model = average(updates)
        loads = sum(update.loaded_data for update in updates)
        score = accuracy(model, test_data)
        print(f"round {number}: accuracy {score:.3f}, {loads} clients loaded data")


if __name__ == "__main__":
    trun.run_pool(driver=main, worker=train)
