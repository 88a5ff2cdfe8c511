"""Kaldi's binaries, a job per core. Their start-up is measured apart and taken off; their binary files stay in."""

import io
import os
import struct
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kaldi_native_io as kaldi_io
import numpy as np

from . import harness
from .harness import CEPSTRA, CHECKED, CORES, FRAME, HOP, RATE, Answers, Array, Data, Timed, part

Job = Sequence[str]  # commands, to run one after another
MFCC = (
    f"compute-mfcc-feats --sample-frequency={RATE} --frame-length={1000 * FRAME / RATE} "
    f"--frame-shift={1000 * HOP / RATE} "
    f"--num-mel-bins={harness.FILTERS} --num-ceps={CEPSTRA + 1} --low-freq=0 --window-type=hamming --dither=0 "
    "--preemphasis-coefficient=0 --cepstral-lifter=0"
)
PRIOR_OFFSET = 1e4  # so large that the column of T which holds the UBM's means explains nothing else


def _run(data: Data, phases: Sequence[Sequence[Job]], check: bool = True) -> None:
    """Phases run in turn, and the jobs of each side by side."""
    variables = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}

    def run(job: Job) -> None:
        for command in job:
            program, *arguments = command.split()
            done = subprocess.run([data.place / program, *arguments], env=variables, capture_output=True, text=True)
            if check and done.returncode:
                raise RuntimeError(f"{command}: {done.stderr[-1500:]}")

    with ThreadPoolExecutor(CORES) as pool:
        for jobs in phases:
            list(pool.map(run, jobs))


def _timed(data: Data, *phases: Sequence[Job], share: float = 1) -> Timed:
    found = harness.timed(lambda: _run(data, phases), share)
    idle = [[[command.split()[0] for command in job] for job in jobs] for jobs in phases]  # these print their usage
    found.seconds = max(found.seconds - harness.timed(lambda: _run(data, idle, check=False)).seconds, 1e-3)
    return found


def _binary(*items: str | int | float | Array) -> bytes:
    """Tokens, numbers, vectors and matrices in Kaldi's binary form."""
    out = []
    for item in items:
        if isinstance(item, str):
            out.append(f"{item} ".encode())
        elif isinstance(item, np.ndarray):
            kind = ("F" if item.dtype == np.float32 else "D") + ("V" if item.ndim == 1 else "M")
            out += [_binary(kind, *item.shape), item.tobytes()]
        else:
            out.append(struct.pack("<bi", 4, item) if isinstance(item, int) else struct.pack("<bd", 8, item))
    return b"".join(out)


def _read_arrays(path: str, after: str, count: int) -> list[Array]:
    """The vectors or matrices that follow a token."""
    content = Path(path).read_bytes()
    file, arrays = io.BytesIO(content), []
    file.seek(content.index(_binary(after)) + len(after) + 1 + (len(_binary(count)) if count > 1 else 0))
    for _ in range(count):
        precision, kind, _ = file.read(3).decode()
        shape = [struct.unpack("<bi", file.read(5))[1] for _ in range(1 if kind == "V" else 2)]
        dtype = np.dtype(np.float32 if precision == "F" else np.float64)
        arrays.append(np.frombuffer(file.read(int(np.prod(shape)) * dtype.itemsize), dtype).reshape(shape))
    return arrays


def _write_gmm(path: str, data: Data, means: Array) -> None:
    weights, scaled, precisions = (
        x.astype(np.float32) for x in (data.weights, means / data.variances, 1 / data.variances)
    )
    items = ("<DiagGMM>", "<WEIGHTS>", weights, "<MEANS_INVVARS>", scaled, "<INV_VARS>", precisions, "</DiagGMM>")
    Path(path).write_bytes(b"\0B" + _binary(*items))


def _write_features(name: str, matrices: Iterable[tuple[int, Array]]) -> None:
    with kaldi_io.FloatMatrixWriter(f"ark,scp:{name}.ark,{name}.scp") as writer:
        for key, matrix in matrices:
            writer.write(f"{key:06}", np.array(matrix, np.float32))


def _read_features(path: str) -> Array:
    """The first files' frames, without the energy and its deltas."""
    with kaldi_io.SequentialFloatMatrixReader(f"ark:{path}") as reader:
        frames = np.concatenate([np.array(matrix) for _, matrix in reader][:CHECKED])
    return np.delete(frames, np.s_[:: CEPSTRA + 1], axis=1)


def _mfcc_jobs(data: Data) -> list[Job]:
    Path("audio").symlink_to(data.folder / "audio")
    for core in range(CORES):
        Path(f"wav{core}.scp").write_text("".join(f"{name} audio/{name}\n" for name in part(data.audio_names, core)))
    return [[f"{MFCC} scp:wav{core}.scp ark:mfcc{core}"] for core in range(CORES)]


def mfcc(data: Data) -> Answers:
    found = _timed(data, _mfcc_jobs(data))
    return found.answers({"standardised cepstra": harness.standardised(_read_features("mfcc0"))})


def frontend(data: Data) -> Answers:
    threshold = np.log((FRAME - 1) * 2**30 * 10 ** ((harness.LOUDEST_DB - harness.VAD_RANGE_DB) / 10))
    jobs = [
        [
            *job,
            f"compute-vad --vad-energy-mean-scale=0 --vad-energy-threshold={threshold} ark:mfcc{core} ark:vad{core}",
            f"add-deltas ark:mfcc{core} ark:deltas{core}",
            f"select-voiced-frames ark:deltas{core} ark:vad{core} ark:speech{core}",
            f"compute-cmvn-stats ark:speech{core} ark:cmvn{core}",
            f"apply-cmvn --norm-vars=true ark:cmvn{core} ark:speech{core} ark:features{core}",
        ]
        for core, job in enumerate(_mfcc_jobs(data))
    ]
    return _timed(data, jobs).answers({"features without RASTA": _read_features("features0")})


def em(data: Data) -> Answers:
    _write_gmm("ubm", data, data.means)
    for core in range(CORES):
        _write_features(f"frames{core}", enumerate(part(data.background, core)))
    floor = harness.VARIANCE_FLOOR * data.global_variance.mean()
    found = _timed(
        data,
        [[f"gmm-global-acc-stats ubm ark:frames{core}.ark totals{core}"] for core in range(CORES)],
        [
            [
                "gmm-global-sum-accs totals " + " ".join(f"totals{core}" for core in range(CORES)),
                f"gmm-global-est --min-variance={floor} --min-gaussian-occupancy=0 "
                "--min-gaussian-weight=0 ubm totals new",
            ]
        ],
    )
    weights, scaled, precisions = (
        _read_arrays("new", f"<{name}>", 1)[0] for name in ("WEIGHTS", "MEANS_INVVARS", "INV_VARS")
    )
    return found.answers(harness.em_changes(data, weights, scaled / precisions, 1 / precisions))


def top5(data: Data) -> Answers:
    """The UBM picks each frame's components once; then each model scores its own tests on those."""
    tests = range(harness.sample_size(len(data.tests), 0.12))
    trials, cores = data.trials[: len(tests)], range(CORES)
    _write_gmm("ubm", data, data.means)
    for core in cores:
        _write_features(f"tests{core}", ((test, data.tests[test]) for test in part(tests, core)))
    select = [
        [f"gmm-gselect --n={harness.TOP} ubm ark:tests{core}.ark ark,scp:best{core}.ark,best{core}.scp"]
        for core in cores
    ]
    _run(data, [select])  # for the places in its output, which every repeat writes alike
    lines = {
        name: np.array([line for core in cores for line in Path(f"{name}{core}.scp").read_text().splitlines(True)])
        for name in ("tests", "best")
    }
    owned = {f"ubm{core}": ("ubm", np.array(part(tests, core))) for core in cores}
    for model in np.unique(trials):
        _write_gmm(f"model{model}", data, data.means + data.mean_offsets[model])
        owned[f"model{model}"] = (f"model{model}", np.flatnonzero((trials == model).any(axis=1)))
    score = []
    for job, (gmm, rows) in owned.items():
        for name, listed in lines.items():
            Path(f"{job}.{name}").write_text("".join(listed[rows]))
        score.append(
            [f"gmm-global-get-frame-likes --average --gselect=scp:{job}.best {gmm} scp:{job}.tests ark,t:{job}.out"]
        )
    found = _timed(data, select, score, share=len(tests) / len(data.tests))

    fits = {(gmm, int(test)): fit for job, (gmm, _) in owned.items() for test, fit in np.loadtxt(f"{job}.out", ndmin=2)}
    scores = [[fits[f"model{model}", test] - fits["ubm", test] for model in trials[test]] for test in tests]
    return found.answers({"preselected scores": np.array(scores)})


def _write_extractor_inputs(data: Data) -> None:
    """Kaldi takes frames and posteriors. The fewest that give our statistics are one weighted frame per component."""
    counts, (components, dims) = data.mirrored_counts, data.means.shape
    frames = (
        data.means + sums / np.maximum(n, 1e-20)[:, None] for n, sums in zip(counts, data.mirrored_sums, strict=True)
    )
    _write_features("frames", enumerate(frames))
    with kaldi_io.PosteriorWriter("ark:posteriors") as writer:
        for key, weights in enumerate(counts.tolist()):
            writer.write(f"{key:06}", [[pair] for pair in enumerate(weights)])
    loadings = np.dstack([data.means / PRIOR_OFFSET, data.total_loadings * np.sqrt(data.variances)[:, :, None]])
    lower = np.tril_indices(dims)
    content = [
        b"\0B",
        _binary("<IvectorExtractor>", "<w>", np.zeros((0, 0)), "<w_vec>", data.weights, "<M>", components, *loadings),
        _binary("<SigmaInv>"),
        *(_binary("DP", dims) + np.diag(1 / variances)[lower].tobytes() for variances in data.variances),
        _binary("<IvectorOffset>", PRIOR_OFFSET, "</IvectorExtractor>"),
    ]
    Path("extractor").write_bytes(b"".join(content))


def ivector_em(data: Data) -> Answers:
    _write_extractor_inputs(data)
    job = [
        f"ivector-extractor-acc-stats --num-threads={CORES} --update-variances=false --compute-auxf=false "
        "extractor ark:frames.ark ark,s,cs:posteriors totals",
        f"ivector-extractor-est --num-threads={CORES} --gaussian-min-count=0 --diagonalize=false extractor totals new",
    ]
    found = _timed(data, [job])
    loadings = np.array(_read_arrays("new", "<M>", len(data.means)))[:, :, 1:] / np.sqrt(data.variances)[:, :, None]
    return found.answers(harness.covariance_probes(data, loadings))


def ivectors(data: Data) -> Answers:
    _write_extractor_inputs(data)
    options = f"--num-threads={CORES} --compute-objf-change=false"
    found = _timed(data, [[f"ivector-extract {options} extractor ark:frames.ark ark,s,cs:posteriors ark:vectors"]])
    with kaldi_io.SequentialFloatVectorReader("ark:vectors") as reader:
        return found.answers({"i-vectors": np.array([np.array(vector[1:]) for _, vector in reader])})


def _version(data: Data) -> str:
    packages = [path.stem for path in data.place.parent.glob("conda-meta/kaldi-*.json")]
    return ", ".join(packages) or "version unknown"


if __name__ == "__main__":
    harness.main([mfcc, frontend, em, top5, ivector_em, ivectors], _version)
