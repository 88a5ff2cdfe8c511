"""Kills a cold run at random moments, resumes each, and compares its score files with an uninterrupted run's."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from evalkit.demo import make_corpus


def command(protocol: Path, folder: str) -> list[str]:
    systems = ["-s", "gmm-ubm", "-s", "jfa", "--set", "ubm.components=32"]
    places = ["--cache", f"{folder}/cache", "--out", f"{folder}/out"]
    return [sys.executable, "-m", "evalkit", "run", str(protocol), *systems, *places]


def finish(protocol: Path, folder: str) -> dict[Path, bytes]:
    subprocess.run(command(protocol, folder), check=True, capture_output=True)
    files = [*Path(folder).glob("out/scores/*/*"), *Path(folder).glob("out/llrs/*/*")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.kills", description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    wanted, moments, outcomes = parser.parse_args().kills, random.Random(0), []
    with tempfile.TemporaryDirectory() as work:
        protocol, started = make_corpus(Path(work, "corpus")), time.monotonic()
        expected, seconds = finish(protocol, work), time.monotonic() - started
        while len(outcomes) < wanted:
            with tempfile.TemporaryDirectory() as folder:
                with suppress(subprocess.TimeoutExpired):  # which sends SIGKILL
                    subprocess.run(command(protocol, folder), capture_output=True, timeout=moments.uniform(0, seconds))
                    continue  # it finished first
                outcomes.append((Path(folder, "cache").exists(), finish(protocol, folder) == expected))
    under_way, same = map(sum, zip(*outcomes, strict=True))
    print(
        f"{same} of {wanted} resumed runs gave the same {len(expected)} files; {under_way} had begun to fill the cache."
    )
    sys.exit(same != wanted or not expected)


if __name__ == "__main__":
    main()
