import gzip
import random
import unicodedata

import numpy as np
import pytest

from evalkit import limits
from evalkit.errors import InputError
from evalkit.tables import passages, read_lines, read_pairs, read_recordings, read_table, text
from evalkit.tables.containers import take_rows
from evalkit.trials import read_enrollments, read_key
from evalkit.trials.labels import read_classes

TRIALS = [("007", "1e5", True), ("NA", "zoë", False), ("[bold]", "../x", False)]
CLEAN = "model\ttest\tlabel\n007\t1e5\ttarget\nNA\tzoë\tnontarget\n[bold]\t../x\tnontarget\n"
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def saved(tmp_path):
    def save(content, name="list.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def trials_of(path):
    key = read_key(path)
    return list(zip(key.cells["model"], key.cells["test"], read_classes(key), strict=True))


FORMS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "blank lines": "\n" + CLEAN.replace("\n", "\n \n\t\t\n"),
    "comments": "# model and test list\n" + CLEAN.replace("\n", "\n  # checked\n"),
    "commas": CLEAN.replace("\t", ","),
    "commas and spaces": CLEAN.replace("\t", " , "),
    "semicolons": "sep=;\n" + CLEAN.replace("\t", ";"),
    "spaces": CLEAN.replace("\t", "   ").replace("\n", " \n "),
    "trailing separators": CLEAN.replace("\n", "\t\n"),
    "quoted": '"' + CLEAN.replace("\t", '","').replace("\n", '"\n"')[:-1],
    "quoted with spaces": '"' + CLEAN.replace("\t", '" "').replace("\n", '"\n"')[:-1],
    "header words": "Model ID\tSegment-ID\tTargetType\n" + BODY,
    "title": "Every model and test\nMade by\tme\n\n" + CLEAN,
    "title as wide as the list": "My trial list\n" + CLEAN.replace("\t", " "),
    "commented header": "# test model label\n1e5 007 tgt\nzoë NA imp\n../x [bold] imp\n",
    "other order, extra column": 'label,note,test,model\nTRUE,"a, ""b""",1e5,007\nFalse,,zoë,NA\nno,c,../x,[bold]\n',
    "a line break in a cell": 'label,note,test,model\n1,"a,\n\n""b""",1e5,007\n0,,zoë,NA\n0,c,../x,[bold]\n',
    "JSON lines": "# made today\n"
    + "".join(f'{{"model": "{m}", "test": "{t}", "label": {int(b)}}}\n' for m, t, b in TRIALS),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no header": BODY,
    "no header, mixed white space": "007 1e5\ttarget\nNA zoë\tnontarget\n[bold] ../x\tnontarget\n",
    "inline comment": "007 1e5 target\nNA zoë nontarget  # hard\n[bold] ../x nontarget\n",
    "label first": "1 007 1e5\n0 NA zoë\n0 [bold] ../x\n",
    "joined files": BODY.replace("NA", "\ufeffNA"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_usual_form_gives_the_clean_result(saved, form):
    assert trials_of(saved(FORMS[form])) == TRIALS


def test_gzipped(saved):
    assert trials_of(saved(gzip.compress(CLEAN.encode()), "list.tsv.GZ")) == TRIALS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("\ttarget", "\t2"), "line 2: '2' in column label is not a label"),
        ("\n# c\n" + BODY.replace("\ttarget", "\tmaybe"), "line 3: 'maybe'"),
        ("a b 1\nc d 0\ne f -1\n", "line 2: '0' .* may mean 'no trial'"),
        ("1 a 0\n0 b 1\n", "columns 1 and 3 could each be the label"),
        (CLEAN + "x\t\ttarget\n", "line 5: an empty cell in column test"),
        (CLEAN + "x\ty\ttarget\textra\n", "line 5: it has 4 cell"),
        ("a b target\nc d target\ne target\n", "line 3: it has 2 cell"),
        (CLEAN.replace("\t", ",") + '"x,y,target\n', "line 5: a quote is not closed"),
        ('model,test,label\na,"b,1\nc,d,0\ne,f",1\n', "line 2: a quote is not closed"),
        ("x\ty\ttarget\n" + CLEAN, "line 1: this looks like data"),
        ("model,test,Test\na,b,c\n", "two columns are called 'test'"),
        ("model,label\na,1\n", "no 'test' column"),
        ("model\ttest\tlabel\n", "empty, but for its header"),
        ("", "empty"),
        (CLEAN.encode("latin-1"), "line 3: this is not UTF-8"),
        (CLEAN.encode("utf-16"), "line 1: this is not UTF-8"),
        ("a b 1\n" + "x" * (limits.LINE_BYTES + 1), "line 2: it is over"),
        ("a " * (limits.LIST_COLUMNS + 1), "columns; the limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_wrong_or_unclear_is_named(saved, content, message):
    with pytest.raises(InputError, match=message):
        trials_of(saved(content))


def test_a_gzip_file_cut_short_is_refused(saved):
    with pytest.raises(InputError, match="cannot be read"):
        read_key(saved(gzip.compress(CLEAN.encode())[:-9], "list.gz"))


def test_a_row_that_could_be_a_comment_is_refused(saved):
    assert trials_of(saved(CLEAN + '# 1\tx\ttarget\n"#2"\tx\ttarget\n')) == [*TRIALS, ("#2", "x", True)]
    for content in (CLEAN + "#1\tx\ttarget\n", "a x target\nb x nontarget\n#7  t3  target\n"):
        with pytest.raises(InputError, match=r"line \d: this may be a comment, or a row"):
            trials_of(saved(content))


@pytest.mark.parametrize(
    "content", ["a;1,5\nb;-2\n", "a 1,5\nb -2\n", "a\t1,50\nb\t\N{MINUS SIGN}2\n", 'a,"1,5"\nb,-2\n', "a,+1.5\nb,-2e0"]
)
def test_numbers(saved, content):
    assert read_table(saved(content)).numbers("2").tolist() == [1.5, -2]


@pytest.mark.parametrize("content", ["a\t2\nb\t1,234\n", "a;0.5\nb;1,5\n", "a 1\nb nan\n", "a,1\nb,\n", "a 1\nb 3s\n"])
def test_unclear_numbers_are_refused_with_their_line(saved, content):
    with pytest.raises(InputError, match="line 2"):
        read_table(saved(content)).numbers("2")


def test_optional_numbers(saved):
    assert str(read_table(saved("a,NA,x\nb,,x\nc,2,x")).numbers("2", optional=True).tolist()) == "[nan, nan, 2.0]"


def test_genders(saved):
    table = read_recordings(saved("ID,Sex\na,Female\nb,M\nc,\nd,unknown\ne,Other\n"))
    assert table.genders("gender").to_list() == ["f", "m", None, None, "other"]


def test_lines_of_any_length(saved):
    pairs = read_pairs(saved("a x y z\n\nb w\n"))
    assert pairs.cells.rows() == [("a", "x"), ("a", "y"), ("a", "z"), ("b", "w")]
    assert pairs.lines.to_list() == [1, 1, 1, 3]
    with pytest.raises(InputError, match="line 2: it has one id"):
        read_pairs(saved("a x\nb\nc y\n"))


def test_random_tables_come_back_whole_across_blocks(saved, monkeypatch):
    rng = random.Random(0)
    monkeypatch.setattr(passages, "_BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(passages, "_FIRST_BLOCK_CHARACTERS", 200)
    for separator in "\t,; " * 5:
        ids = ["".join(rng.choices('ab0é ,;#"\\[', k=rng.randint(1, 20))).strip() or "x" for _ in range(4)]
        rows = [tuple(rng.choices(ids, k=2)) for _ in range(30)]
        lines = [separator.join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows]
        table = read_table(saved("\n\n".join([f"model{separator}test", *lines])), ["model", "test"])
        assert table.cells.rows() == rows
        assert table.lines.to_list() == list(range(3, 63, 2))


PIECES = [
    *(b"\n", b"\n", b"\r", b"\t", b",", b";", b" ", b" ", b'"', b"#", b"model", b"test", b"label", b"id", b"path"),
    *(
        b"target",
        b"1",
        b"0",
        b"a",
        b"f",
        b"*",
        b"^a$",
        b"2",
        b"\xef\xbb\xbf",
        b"\xc2\xa0",
        b"\x0c",
        b"\x1c",
        b"\xe2\x80\xa8",
    ),
]


def random_bytes(rng):
    if rng.random() < 0.5:
        return b"".join(rng.choices(PIECES, k=rng.randint(0, 25)))
    content = bytearray(rng.choice(list(FORMS.values())).encode())
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(content) + 1)
        content[at : at + rng.randint(0, 6)] = rng.choice([*PIECES, rng.randbytes(1)])
    return bytes(content)


def test_any_bytes_give_a_table_or_an_input_error(saved):
    rng, outcomes = random.Random(1), set()
    for number in range(250):
        path = saved(random_bytes(rng), f"{number}.txt")
        for read in (read_key, read_enrollments, read_recordings, read_lines):
            try:
                table = read(path)
                assert len(table) == len(table.lines) > 0
                outcomes.add("table")
            except InputError as error:
                assert str(path) in str(error)
                outcomes.add("refused")
    assert outcomes == {"table", "refused"}


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize(
    "odd", ["", "a{0}b", "a{0}{0}c", "a{0}b{0}c{0}", "a{0}b{0}c{0}d", " a{0}b {0}c", '"a"{0}b{0}c', "# a", "é{0}b{0}c"]
)
def test_later_blocks_are_read_as_the_first_is(tmp_path, monkeypatch, separator, odd):
    lines = [separator.join([f"model-{number % 3}-of-many", f"t{number}", "0.5"]) for number in range(90)]
    lines[61] = odd.format(separator)
    (path := tmp_path / "list").write_text("\n".join(lines) + "\n")

    def outcome():
        try:
            table = text.read_table(path)
        except InputError as error:
            return str(error)
        return table.cells.rows(), table.lines.to_list()

    expected = outcome()
    monkeypatch.setattr(passages, "_FIRST_BLOCK_CHARACTERS", 300)
    monkeypatch.setattr(passages, "_BLOCK_CHARACTERS", 100)
    assert outcome() == expected


@pytest.mark.parametrize("rows", [[0, 1, 2, 5, 6, 3, 3, 4], [6], [2, 1, 0]])
def test_rows_of_a_mapped_array_come_in_the_order_asked(tmp_path, rows):
    matrix = np.arange(21, dtype=np.float32).reshape(7, 3)
    np.save(tmp_path / "matrix.npy", matrix)
    assert np.array_equal(take_rows(np.load(tmp_path / "matrix.npy", mmap_mode="r"), np.array(rows)), matrix[rows])
