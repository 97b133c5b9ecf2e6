"""What the benchmarks share. Each runs as root: tests/bench/run.sh NAME."""

import statistics

# Times the command from inside the launch host, so that entering it costs no contender anything.
STOPWATCH = """
import subprocess, sys, time
with open(sys.argv[1], "wb") as output:
    began = time.perf_counter()
    subprocess.run(sys.argv[2:], stdout=output, check=True)
print(time.perf_counter() - began)
"""


def seconds_to_run(lab, *command, env=None, output="/dev/null"):
    run = lab.spawn("python3", "-c", STOPWATCH, output, *command, env=env)
    return float(run.expect(0, timeout=300).out)


def alternate(contenders, rounds):
    """Runs each contender once a round, after one round of warm-up. Returns all results by name."""
    results = {name: [] for name in contenders}
    for round_number in range(rounds + 1):
        for name, measure in contenders.items():
            result = measure()
            if round_number > 0:
                results[name].append(result)
    return results


def medians(contenders, rounds):
    return {name: statistics.median(each) for name, each in alternate(contenders, rounds).items()}
