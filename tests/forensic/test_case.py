"""`evalkit case` on the demo's synthetic voices: `eval` validates, and the cases are of `dev` speakers."""

import hashlib
import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
import soundfile

import evalkit
from evalkit.audio import resample
from evalkit.errors import InputError
from evalkit.forensic.acoustics import find_speech
from evalkit.forensic.typed import make_stage, stage_text
from evalkit.report.case import case_charts, case_page
from evalkit.saved.hearing import Hearing
from evalkit.text import printable
from evalkit.trials import SECONDS
from tests.forensic.test_calibrating import naive_llrs, require_agreement_with_lir
from tests.report.test_text import ALL, Page
from tests.saved.sounds import not_speech
from tests.tiny import PROTOCOL

RATE = 8000
SMALL = {"ubm.components": 32}


class Lab:
    def __init__(self, protocol, folder):
        self.protocol, self.folder = protocol, folder

    def file(self, name):
        return self.protocol.parent / "audio" / name.rpartition("-")[0] / f"{name}.wav"

    def samples(self, name):
        return evalkit.read_audio(self.file(name)).samples

    def write(self, name, samples, rate=RATE):
        soundfile.write(self.folder / name, samples, rate)
        return self.folder / name

    def degraded(self, name, stage):
        return self.write(
            "degraded.wav", make_stage(stage, "").alter(self.samples(name), RATE, np.random.default_rng(0))
        )

    def case(self, known="dev-f01-1", questioned="dev-f01-2", system="gmm-ubm", settings=SMALL, **options):
        known, questioned = (self.file(each) if isinstance(each, str) else each for each in (known, questioned))
        return evalkit.case(self.protocol, system, known, questioned, settings=settings, **options)

    def arguments(self, known=("dev-f01-1",), questioned=("dev-f01-2",)):
        files = ["--known", *map(self.file, known), "--questioned", *map(self.file, questioned)]
        return ["case", self.protocol, "-s", "gmm-ubm", "--set", "ubm.components=32", *files, "--out", "out"]


@pytest.fixture
def lab(demo_protocol, tmp_path):
    return Lab(demo_protocol, tmp_path)


def seconds(case):
    return [np.median(side.columns[SECONDS].to_numpy()) for side in case.scored.trials.sides.values()]


def failed(case):
    return {(check.role, check.measure) for check in case.checks if not check.passed}


def test_the_same_and_another_speaker(lab):
    same, other = lab.case(), lab.case(questioned="dev-f02-2")
    assert other.log10_lr < 0 < 1 < same.log10_lr
    assert (same.setup.condition, same.partition, same.validation.speakers) == ("eval", "f", 20)
    for case in (same, other):
        low, high = case.validation.bounds
        assert low <= case.interval[0] <= case.log10_lr <= case.interval[1] <= high
        assert case.log10_lr == np.clip(case.unbounded_log10_lr, low, high)
    require_agreement_with_lir(same.scored.llrs, same.scored.trials.labels)


@pytest.mark.parametrize("stages", [[], ["noise:snr_db=25", "codec"]])
def test_the_cases_score_is_that_of_a_run_with_no_degradation(lab, stages):
    case = lab.case(degrade_questioned=stages, degrade_known=stages)
    run = evalkit.run(lab.protocol, "gmm-ubm", settings=SMALL, conditions=["dev"], resamples=0).scored[0]
    (score,) = run.scores[(run.trials.column("model") == "dev-f01") & (run.trials.column("test") == "dev-f01-2")]
    weights = case.validation.calibration
    llr = weights["weights"]["gmm-ubm"] * score + weights["offset"]
    assert case.unbounded_log10_lr == pytest.approx(llr / np.log(10), abs=1e-4)


def test_each_sides_degradation_reaches_that_side_alone(lab):
    def usual(case):
        return [check.usual for check in case.checks if check.measure == "Highest frequency"]

    narrow = "band:low_hz=0,high_hz=1500"
    clean, known, questioned = lab.case(), lab.case(degrade_known=narrow), lab.case(degrade_questioned=narrow)
    assert usual(known) == pytest.approx([1600, 4000], abs=100)
    assert failed(known) == {("known", "Highest frequency")}
    assert failed(questioned) == {("questioned", "Highest frequency")}
    assert min(known.validation.cllr, questioned.validation.cllr) > clean.validation.cllr + 0.1


def test_the_validation_is_cut_to_the_seconds_of_speech_and_not_of_silence(lab):
    known = lab.write("known.wav", np.pad(lab.samples("dev-f01-1")[: 4 * RATE], 10 * RATE))
    case = lab.case(known, lab.write("short.wav", lab.samples("dev-f01-2")[: 2 * RATE]))
    assert seconds(case) == pytest.approx([4, 2], rel=0.1)
    assert (case.exhibits[0].seconds, case.exhibits[0].speech_seconds) == pytest.approx((24, 4), abs=0.2)


def test_noise_hardly_changes_the_seconds_of_speech(lab):
    clean = np.pad(lab.samples("dev-m01-1"), 3 * RATE)
    noisy = make_stage("noise:snr_db=5", "").alter(clean, RATE, np.random.default_rng(0))
    found = [find_speech(Hearing.of(evalkit.Audio(each, RATE))).sum() / 100 for each in (clean, noisy)]
    assert found == pytest.approx([10, 10], rel=0.15)


def test_a_case_far_longer_than_the_validation_gets_no_ratio(lab):
    long = lab.write("long.wav", np.concatenate([lab.samples(f"dev-f01-{take}") for take in (2, 3, 4)]))
    case = lab.case(questioned=long)
    assert case.log10_lr is case.unbounded_log10_lr is case.interval is None
    assert ("questioned", "Speech") in failed(case)
    assert "this case" not in str(case_charts(case)[0].legend)


@pytest.mark.parametrize(
    ("stage", "measure"), [("band:low_hz=0,high_hz=2500", "Highest frequency"), ("clipping", "Clipped samples")]
)
def test_a_degraded_file_gets_a_ratio_only_once_that_is_stated(lab, stage, measure):
    questioned = lab.degraded("dev-f01-2", stage)
    unstated = lab.case(questioned=questioned)
    assert unstated.log10_lr is None
    assert measure in unstated.reasons[0]
    assert lab.case(questioned=questioned, degrade_questioned=stage).log10_lr > 0


def test_a_useless_system_gives_no_ratio(lab, registry):
    @evalkit.register
    class Dice(type(evalkit.component("scorer:llr"))):
        name = "dice"

        def score_trials(self, models, tests, model_rows, test_rows):
            return np.random.default_rng(1).normal(size=len(model_rows))

    case = lab.case(settings=SMALL | {"scorer": "dice"})
    assert case.validation.cllr > 1
    assert case.log10_lr is None
    assert case.reasons == [
        f"Under these conditions the system's Cllr is {case.validation.cllr:.3f}, which is not below 1."
    ]


def test_what_is_not_speech_gives_no_ratio(lab):
    some = list(not_speech(np.random.default_rng(0), seconds=3).items())[::3]
    sounds = {**dict(some), "zeros": np.zeros(RATE), "a sample": np.ones(1) / 2}
    for name, samples in sounds.items():
        case = lab.case(questioned=lab.write("sound.wav", samples))
        assert case.log10_lr is None, name
        assert "sound.wav" in case.reasons[0]
        assert "No likelihood ratio is given." in case_page(case)


def test_speech_too_quiet_for_the_system_gives_no_ratio(lab):
    soundfile.write(lab.folder / "quiet.wav", lab.samples("dev-f01-2") / 1000, RATE, "FLOAT")
    assert "The system found no speech" in lab.case(questioned=lab.folder / "quiet.wav").reasons[0]


def test_voices_outside_the_population_give_no_ratio(lab):
    assert "is far from" in lab.case(questioned="dev-m01-2").reasons[-1]
    assert "is far from 'f'" in lab.case("dev-m01-1", "dev-m01-2", partition="f").reasons[-1]
    men = lab.case("dev-m01-1", "dev-m01-2", where={"gender": "f"})
    assert (men.log10_lr, men.validation.speakers, men.validation.nontargets) == (None, 10, 540)
    assert ("known", "Median pitch") in failed(men)


@pytest.mark.parametrize(("name", "place"), [("eval-f03-1", "validation"), ("background-f02-3", "training set")])
@pytest.mark.parametrize("form", ["copy", "short copy", "coded excerpt"])
def test_the_protocols_own_audio_is_refused(lab, name, place, form):
    name = "eval-f03-2" if form == "short copy" and place == "validation" else name
    samples = lab.samples(name)
    if form == "coded excerpt":
        file = lab.write("a.mp3", resample(samples[RATE + 37 : 5 * RATE] / 2, RATE, 16000), 16000)
    else:
        file = lab.write("a.flac", samples)
    with pytest.raises(InputError, match=f"'{name}', which is in the {place}"):
        lab.case(questioned=file)


def test_one_recording_on_both_sides_is_refused(lab):
    with pytest.raises(InputError, match="the same audio"):
        lab.case(questioned=lab.write("part.flac", lab.samples("dev-f01-1")[3 * RATE : 6 * RATE]))


@pytest.mark.filterwarnings("error")
def test_awkward_validation_recordings_are_cut_or_counted(lab):
    """With times in samples, a dead second channel, and a silent test."""
    lines, pairs = ["id\tpath\tspeaker\tstart\tend"], ["model\ttest"]
    speakers = [f"eval-f{number:02}" for number in range(1, 11)]
    for speaker in speakers:
        lab.write(f"{speaker}.wav", np.concatenate([lab.samples(f"{speaker}-{take}") for take in (2, 1)]))
        lab.write(f"{speaker}-q.wav", np.outer(lab.samples(f"{speaker}-3"), [speaker != "eval-f10", 0]))
        lines += [f"{speaker}\t{speaker}.wav\t{speaker}\t24000\t104000", f"{speaker}-q\t{speaker}-q.wav\t{speaker}\t\t"]
        lines.append(f"{speaker}-r\t{speaker}.wav\t{speaker}\t0\t24000")
        pairs += [f"{model}\t{speaker}-{test}" for model in speakers for test in "qr"]
    lines += [f"b{take}\t{lab.file(f'background-f{take:02}-1')}\tb\t\t" for take in range(1, 20)]
    (lab.folder / "recordings.tsv").write_text("\n".join(lines))
    (lab.folder / "trials.tsv").write_text("\n".join(pairs))
    text = PROTOCOL.replace('enroll = "enroll.tsv"\n', "").replace('set = "background"', 'speaker = "b"')
    (lab.folder / "protocol.toml").write_text(text.replace("[background]", 'times = "samples"\n[background]'))
    files = (
        lab.write("k.wav", lab.samples("dev-f01-1")[: 5 * RATE]),
        lab.write("q.wav", lab.samples("dev-f01-2")[: 2 * RATE]),
    )
    case = evalkit.case(lab.folder / "protocol.toml", "gmm-ubm", *files, settings=SMALL)
    assert seconds(case) == pytest.approx([5, 2], rel=0.1)
    assert "Validation trials left out, since the system found no speech in them: 10." in case.notes
    assert "may mix genders" in str(case.notes)
    assert "may mix genders" not in str(lab.case().notes)


def test_a_fused_system(lab):
    case = lab.case(system={"name": "both", "parts": ["gmm-ubm", "vq-ubm"]}, degrade_questioned="codec")
    assert list(case.validation.calibration["weights"]) == ["gmm-ubm", "vq-ubm"]
    assert case.log10_lr > 1
    assert "vq-ubm" in Page(case_page(case)).texts


def test_a_systems_own_fuser_and_a_stages_file_are_on_the_page(lab):
    hum = lab.write("hum.wav", np.sin(np.arange(RATE)) / 2)
    case = lab.case(settings=SMALL | {"fuser.ridge": 1}, degrade_known={"use": "noise", "path": hum, "snr_db": 40})
    assert 0 < case.unbounded_log10_lr < lab.case().unbounded_log10_lr / 2
    assert "ridge=1," in case_page(case)
    assert hashlib.sha256(hum.read_bytes()).hexdigest() in case_page(case)


def test_a_file_at_a_lower_rate_lowers_that_of_the_validation(lab):
    case = lab.case(questioned=lab.write("low.wav", resample(lab.samples("dev-f01-2"), RATE, 6000), 6000))
    assert case.setup.sample_rate == 6000
    assert case.log10_lr > 0


def test_a_channel_must_be_chosen(lab):
    call = lab.write("call.wav", np.column_stack([lab.samples("dev-f02-2"), lab.samples("dev-f01-2")]))
    with pytest.raises(InputError, match="--questioned-channel"):
        lab.case(questioned=call)
    assert lab.case(questioned=call, questioned_channel=1).unbounded_log10_lr == pytest.approx(
        lab.case().unbounded_log10_lr
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"known": []}, "at least one"),
        ({"degrade_known": "nois"}, "Did you mean 'noise'"),
        ({"degrade_known": "noise:10"}, "NAME:OPTION=VALUE"),
        ({"degrade_questioned": "noise:snr=10"}, "Did you mean 'snr_db'"),
        ({"condition": "evl"}, "Did you mean 'eval'"),
        ({"where": {"sex": "f"}}, "no column 'sex'"),
        ({"where": {"gender": "female"}}, "has the gender 'female'"),
        ({"where": {"gender": "f"}, "condition": "dev"}, "10 or more"),
        ({"partition": "x"}, "no trial has the gender 'x'"),
        ({"settings": {"features": "stored"}}, "cannot hear"),
    ],
)
def test_bad_requests_are_refused(lab, options, cause):
    with pytest.raises(InputError, match=cause):
        lab.case(**options)


def test_a_stage_as_text_and_as_a_table(tmp_path):
    table = {"use": "noise", "path": tmp_path / "a,b: c", "snr_db": -2.5}
    typed = f"noise: path={tmp_path}/a,b: c, snr_db=-2.5"
    assert make_stage(table, "") == make_stage(stage_text(table), "") == make_stage(typed, "")


def test_users_words_stay_text_on_a_page_that_loads_nothing(lab):
    words = {
        key: f"{key} {{{{ 6 * 7 }}}} {ALL}" for key in ("title", "same_speaker", "different_speaker", "population")
    }
    file = lab.write("<img src=x>.wav", lab.samples("dev-f01-2"))
    case = lab.case(questioned=file, **words)
    html = case_page(case)
    page = Page(html)
    shown = (printable(text.replace("\n", " ")) for text in words.values())
    assert {*shown, str(file), hashlib.sha256(file.read_bytes()).hexdigest()} <= {*page.texts}
    assert not page.tags & {"script", "link", "img", "iframe", "object", "embed", "use", "image"}
    assert not re.search(r"url\(|@import|https?:|\x1b|\baccept", html)
    assert html.count('class="plot"') == 3
    assert list(case_charts(case)[0].panels[0].traces[-1].x) == [case.log10_lr] * 2


def test_the_command_on_the_page_repeats_the_case(lab, cli, tmp_path):
    words = ["--title", "it's $HOME", "--degrade-questioned", "codec:format=g726,kbps=40", "--where", "set=eval,eval"]
    first = cli(*lab.arguments(known=["dev-f01-1", "dev-f01-3"]), *words, "--seed", "3", "--json")
    found, page = json.loads(first.out), (tmp_path / "out/case.html").read_bytes()
    assert [each["role"] for each in found["exhibits"]] == ["known", "known", "questioned"]
    assert found == json.loads((tmp_path / "out/case.json").read_text())
    assert found["command"] in Page(page.decode()).texts

    again = cli(*shlex.split(found["command"])[1:], "--jobs", "1", "--cache", "another")
    assert again.out.startswith(f"log10 LR = {found['log10_lr']:+.2f}")
    assert max(map(len, again.out.splitlines())) <= 80
    assert (tmp_path / "out/case.html").read_bytes() == page
    assert not (tmp_path / "out/earlier").exists()

    scored = json.loads(cli("eval", "out/validation.tsv", "--lr-scale", "log10", "--seed", "3", "--json").out)[
        "results"
    ][0]
    assert scored["metrics"]["cllr"] == pytest.approx(found["validation"]["cllr"])
    assert scored["intervals"]["cllr"] == pytest.approx(found["validation"]["intervals"]["cllr"])


def test_another_case_in_the_folder_moves_all_of_the_first_aside(lab):
    out = lab.folder / "out"
    first = lab.case(out=out)
    lab.case(questioned=lab.write("silent.wav", np.zeros(RATE)), out=out)
    assert json.loads((out / "earlier/1/case.json").read_text())["log10_lr"] == first.log10_lr
    assert {path.name for path in (out / "earlier/1").iterdir()} == {"case.html", "case.json", "validation.tsv"}
    assert not (out / "validation.tsv").exists()


def test_a_second_questioned_file_is_never_taken_as_known(lab, cli):
    done = cli(*lab.arguments(questioned=["dev-f01-2", "dev-f01-3"]))
    assert (done.status, "one questioned recording" in done.err) == (2, True)


def test_real_speech_agrees_with_lir_and_with_a_naive_refit(shared, tmp_path):
    corpus = shared / "libri-gsm"
    recordings = pl.read_csv(corpus / "recordings.tsv", separator="\t", infer_schema=False)
    women = recordings.filter(pl.col("start").is_null(), gender="f").group_by("session", maintain_order=True).first()
    women.with_columns(path=f"{corpus}/" + pl.col("path")).write_csv(tmp_path / "recordings.tsv", separator="\t")
    tried = women.filter(set="eval").select("id", "speaker")
    pairs = tried.join(tried, how="cross").filter(pl.col("id") < pl.col("id_right"))
    pairs.select(model="id", test="id_right").write_csv(tmp_path / "trials.tsv", separator="\t")
    (tmp_path / "protocol.toml").write_text(PROTOCOL.replace('enroll = "enroll.tsv"\n', ""))
    own = women.filter(set="dev").filter(pl.col("speaker") == pl.col("speaker").first())["path"]
    files = [tmp_path / "known.wav", tmp_path / "questioned.wav"]
    for file, path, length in zip(files, own, (15, 8), strict=False):
        soundfile.write(file, evalkit.read_audio(corpus / path).samples[: length * RATE], RATE)

    case = evalkit.case(tmp_path / "protocol.toml", "gmm-ubm", *files, settings={"ubm.components": 64})
    assert case.log10_lr is not None
    require_agreement_with_lir(case.scored.llrs, case.scored.trials.labels)
    naive = naive_llrs(evalkit.component("logistic"), case.scored.trials, [case.scored.scores])
    assert case.scored.llrs == pytest.approx(naive, abs=1e-6)
