"""What the benchmarks share. Each runs as root: tests/bench/run.sh NAME."""

import statistics

# Times the command from inside the launch host, so that entering it costs no contender anything.
STOPWATCH = """
import subprocess, sys, time
began = time.perf_counter()
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE, bufsize=0) as process:
    while process.stdout.read(65536):
        pass
print(time.perf_counter() - began)
sys.exit(process.returncode)
"""


def seconds_to_run(lab, *command, env=None):
    """Its stdout goes into a pipe, and is read and dropped."""
    run = lab.spawn("python3", "-c", STOPWATCH, *command, env=env)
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
