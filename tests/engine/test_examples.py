import numpy as np
import pytest

from evalkit.components import Need
from evalkit.engine.examples import BATCH_EXAMPLES, PART, Examples, first_frames, make_examples


def parts(counts, speakers, sessions=None):
    table = np.zeros(len(counts), PART)
    table["row"], table["count"], table["speaker"] = np.arange(len(counts)), counts, speakers
    table["session"] = table["row"] if sessions is None else sessions
    return table


def pieces(examples):
    listed = examples.parts[["row", "first", "count"]].tolist()
    return [listed[a:b] for a, b in zip(examples.starts, examples.starts[1:], strict=False)]


def random_parts(seed, count=300):
    rng = np.random.default_rng(seed)
    return parts(rng.integers(1, 3000, count), np.sort(rng.integers(0, count // 8, count)))


TWO_SPEAKERS = parts([30, 30, 50, 10, 20], [0, 0, 0, 0, 1], [0, 0, 1, 1, 2])


@pytest.mark.parametrize(
    ("need", "expected"),
    [
        (Need("r", min_seconds=2), [[(0, 0, 30)], [(1, 0, 30)], [(2, 0, 50)]]),
        (Need("r", "session"), [[(0, 0, 30), (1, 0, 30)], [(2, 0, 50), (3, 0, 10)], [(4, 0, 20)]]),
        (Need("r", "speaker", 5), [[(0, 0, 30), (1, 0, 30)], [(2, 0, 50)], [(4, 0, 20)]]),
        (Need("r", "speaker", 5, cut=True), [[(0, 0, 30), (1, 0, 20)], [(1, 20, 10), (2, 0, 40)], [(4, 0, 20)]]),
    ],
)
def test_joins_by_hand(need, expected):
    assert pieces(make_examples(TWO_SPEAKERS, need, frames_per_second=10, seed=0)) == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_limit_takes_every_speaker_before_any_twice(seed):
    table = random_parts(seed)
    speakers = len(np.unique(table["speaker"]))
    taken = np.bincount(make_examples(table, Need("r", limit=speakers + 3), 100, seed).speakers)
    assert (taken.sum(), taken.max(), np.count_nonzero(taken)) == (speakers + 3, 2, speakers)
    capped = make_examples(table, Need("r", per_speaker=2), 100, seed)
    assert np.array_equal(np.bincount(capped.speakers), np.minimum(np.bincount(table["speaker"]), 2))


@pytest.mark.parametrize("seed", range(5))
def test_subsets_are_exact_nested_and_seeded(seed):
    table, smaller = random_parts(seed), {}
    for frames in (1, 5_000, 60_000, table["count"].sum()):
        subset = dict(first_frames(table, frames, seed)[["row", "count"]].tolist())
        assert sum(subset.values()) == frames
        assert all(subset[row] >= count for row, count in smaller.items())
        smaller = subset
    assert set(first_frames(table, 60_000, seed)["row"]) != set(first_frames(table, 60_000, seed + 1)["row"])


@pytest.mark.parametrize("count", [8, 300, 9000])
def test_batches_cover_everything_and_keep_speakers_whole(count):
    table = random_parts(count, count)
    batches = list(Examples.singles(table).batches(whole_speakers=True))
    assert np.array_equal(np.concatenate([batch.parts for batch in batches]), table)
    assert max(map(len, batches)) <= BATCH_EXAMPLES
    assert sum(len(np.unique(batch.speakers)) for batch in batches) == len(np.unique(table["speaker"]))


def test_one_speaker_with_endless_recordings_is_still_split():
    batches = list(Examples.singles(parts([100] * 5000, 0)).batches(whole_speakers=True))
    assert max(map(len, batches)) == BATCH_EXAMPLES
