"""How long does a case take beyond scoring? Calibration, bounds, intervals and plots, on synthetic scores."""

import argparse
import time

import numpy as np

import evalkit
from evalkit.analysis import Scored
from evalkit.chain.store import silent
from evalkit.engine.executor import single_threaded_blas, threads
from evalkit.forensic.calibrating import calibrate
from evalkit.forensic.validating import validate
from evalkit.report import ratios
from evalkit.report.drawing import Style
from tests.forensic.worlds import ONE_TRIAL, world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--speakers", type=int, default=60)
    speakers = parser.parse_args().speakers
    for tests, part_count in ((5, 1), (28, 1), (28, 4)):
        trials, parts = world(speakers, tests, part_count)
        started, cpu = time.perf_counter(), time.process_time()
        with single_threaded_blas(), threads(None, silent):
            calibration = calibrate(evalkit.component("logistic"), trials, parts, "synthetic")
            llrs = calibration.llrs()
            calibration.weigh(ONE_TRIAL, [np.zeros(1)] * part_count)
            validate(
                Scored(system="", condition="", trials=trials, scores=llrs, llrs=llrs, calibration={}), speakers, 0
            )
        for draw in (ratios.tippett, ratios.cross_entropy, ratios.pav):
            draw([ratios.Ratios(llrs, trials.labels, Style())])
        seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
        print(
            f"{speakers} speakers, {len(trials):,} trials, {part_count} part(s): {seconds:.1f} s ({cpu:.1f} s of CPU)"
        )


if __name__ == "__main__":
    main()
