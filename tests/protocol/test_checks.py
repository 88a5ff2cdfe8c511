import itertools
import random
import shutil

import numpy as np
import pytest

from evalkit.errors import InputError
from evalkit.protocol import require_sound
from evalkit.protocol.overlap import Overlaps
from tests.protocol.lists import NO_SESSIONS, Tiny, write, write_noise


@pytest.fixture
def tiny(tmp_path):
    return Tiny(tmp_path).with_audio()


def test_check_prints_sizes(tiny, cli):
    outcome = cli("check", tiny.path)
    rows = [line.split() for line in outcome.out.splitlines()]
    assert outcome.status == 0
    assert ["background", "2", "4", "0.00"] in rows
    assert ["main", "3", "6", "0.00", "3", "3", "2"] in rows


@pytest.mark.parametrize("command", [["check"], ["run", "-s", "gmm-ubm"]], ids=["check", "run"])
def test_unknown_ids_and_missing_audio_are_named_at_once(tiny, cli, command):
    tiny.add("trials.tsv", "A ghost nontarget\nZ ann2 nontarget")
    for name in ("bea1.wav", "yan2.wav"):
        (tiny.folder / name).unlink()
    outcome = cli(*command, tiny.path)
    assert outcome.status == 2
    for part in ("3 problems", "line 7: 1 unknown recording(s): ghost", "line 8: 1 model(s)", "bea1.wav", "yan2.wav"):
        assert part in outcome.err


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("trials.tsv", "C cy2", "B bea2", r"line 6: 1 trial\(s\) are listed more than once: 'B bea2'"),
        ("trials.tsv", "cy2 target", "cy2 nontarget", "line 6: .* contradicts their speakers: 'C cy2'"),
        ("trials.tsv", "A bea2", "A cy2", "line 3: .* cross the partition by gender: 'A cy2'"),
        ("trials.tsv", "C cy2", "C cy1", "line 6: .* own enrolment audio: 'C cy1'"),
        ("recordings.tsv", "cy2.wav,cy,m,test,,", "./cy1.wav,cy,m,test,0.1,0.2", "own enrolment audio: 'C cy2'"),
        ("enroll.tsv", "B bea1", "B bea1\nB ann1", "enrolled on more than one speaker: B"),
        ("enroll.tsv", "B bea1", "B bea1\nB bea1", "line 4: 'bea1' .* twice"),
        (
            "recordings.tsv",
            "xia1.wav,xia",
            "xia1.wav,ann",
            r"set 'background' shares 1 speaker\(s\) \(ann\) with .* main",
        ),
        ("recordings.tsv", "xia1.wav,xia,f", "xia1.wav,xia,", "have no gender, .*: xia1"),
        ("recordings.tsv", "yan,m", "yan,f", "set 'background' has no recording whose gender is m"),
        ("protocol.toml", '"train"', '"trian"', "no row has set = 'trian'. The column set has: test, train"),
        ("protocol.toml", '"train"', '"train", speaker = "cy"', "no row passes the filter. The column set has"),
        ("protocol.toml", "enroll =", "expect.models.f = 3\nenroll =", r"2 models \(f\) where 3 are expected"),
        ("protocol.toml", "where =", 'exclude.speaker = "Xia"\nwhere =', "no row has speaker = 'Xia'"),
    ],
)
def test_problems(tiny, name, old, new, message):
    protocol = tiny.change(name, old, new).load()
    with pytest.raises(InputError, match=message):
        require_sound(protocol, roles=["ubm"], digests=None)


def test_one_file_under_two_names_is_leakage_unless_allowed(tiny, cli):
    shutil.copy(tiny.folder / "ann2.wav", tiny.folder / "xia1.wav")
    outcome = cli("check", tiny.path)
    assert outcome.status == 2
    assert "leakage: set 'background' shares the audio of 1 recording(s) ('ann2' as 'xia1')" in outcome.err
    outcome = cli("check", tiny.add("protocol.toml", 'allow_leakage = ["background"]').path)
    assert outcome.status == 0
    assert "Note: Leakage that the protocol allows" in outcome.out


def test_leakage_is_judged_against_the_sets_in_use(tiny):
    protocol = tiny.add("protocol.toml", 'roles.nap = "all"\n[sets.all]').load()
    assert require_sound(protocol, roles=["ubm"], digests=None) == [NO_SESSIONS]
    with pytest.raises(InputError, match="set 'all' shares 3 speaker"):
        require_sound(protocol, roles=["ubm", "nap"], digests=None)


def test_calibrating_on_the_same_speakers_is_leakage(tiny):
    tiny.add("protocol.toml", 'calibrate_on = "dev"\n[conditions.dev]\ntrials = "dev"')
    write(tiny.folder, {"dev": "cy2 cy1 target"})
    with pytest.raises(InputError, match=r"calibration condition 'dev' shares 1 speaker\(s\) \(cy\)"):
        require_sound(tiny.load(), roles=[], digests=None)


def test_overlaps_agree_with_comparing_every_pair(tiny):
    rng = random.Random(0)
    spans = [
        (rng.choice("pqr"), start := rng.randrange(30), start + rng.randint(1, 6), rng.choice(["a", "b", "mix", ""]))
        for _ in range(60)
    ]
    tiny.add("recordings.tsv", "\n".join(f"r{n},{f},s,f,none,{a},{b},{c}" for n, (f, a, b, c) in enumerate(spans)))
    rows = np.arange(10, 70)
    expected = {
        (row, other)
        for (row, (f, a, b, c)), (other, (g, x, y, z)) in itertools.product(
            enumerate(spans[:30], 10), enumerate(spans[30:], 40)
        )
        if f == g and a < y and x < b and {c, z} != {"a", "b"}
    }
    found = Overlaps.of_files(tiny.load(), rows, {}).between(rows[:30], rows[30:])
    assert 5 < len(found) < 30
    assert set(found) <= expected
    assert [row for row, _ in found] == sorted({row for row, _ in expected})


def test_check_reads_headers(tiny, cli):
    (tiny.folder / "ann1.wav").write_bytes((tiny.folder / "ann1.wav").read_bytes()[:1000])
    write_noise(tiny.folder / "ann2.wav", 20, channels=2)
    write_noise(tiny.folder / "bea1.wav", 21, rate=4000)
    write_noise(tiny.folder / "bea2.wav", 22, rate=16000)
    outcome = cli("check", tiny.change("recordings.tsv", "cy1.wav,cy,m,test,,", "cy1.wav,cy,m,test,3,4").path)
    assert outcome.status == 2
    for part in ("ann1.wav: ", "ann2.wav: its 2 channels differ", "bea1.wav (4000 Hz)", "cy1.wav: the segment from 3"):
        assert part in outcome.err
    assert "1 file(s) at 16000 Hz will be resampled" in outcome.out
    assert cli("check", tiny.path, "--lists-only").status == 0


def test_two_different_channels_need_a_choice(tiny, cli):
    write_noise(tiny.folder / "ann2.wav", 20, channels=2)
    command = ("run", tiny.path, "-s", "gmm-ubm", "--set", "ubm.components=2")
    outcome = cli(*command)
    assert outcome.status == 2
    assert "ann2.wav: its 2 channels differ" in outcome.err
    tiny.change("recordings.tsv", "ann2.wav,ann,f,test,,,", "ann2.wav,ann,f,test,,,B")
    assert cli(*command).status == 0
