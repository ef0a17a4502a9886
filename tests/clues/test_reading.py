import contextlib
import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calibforge.clues.reading import MAX_CLUE_CHARACTERS, MAX_FILE_BYTES, make_clue, read_clues
from calibforge.errors import UsageError
from calibforge.log.events import Clue

PAPER = "data processing; binary parsing, data recovery; xxd"
EXPECTED = [Clue(text=PAPER, domain="data-processing"), Clue(text="Mend the café menu")]
HINTS = {"Domain": "data processing", "Capabilities": ["binary parsing", "data recovery"], "tools": "xxd"}
SAVED = [
    ("a.txt", f"{PAPER}\nMend the café menu"),
    ("a.md", f"# Clues\n\n- {PAPER}\n---\n  2)  Mend the\xa0café  menu \n* \n// later\n• MEND THE CAFÉ MENU\n"),
    ("a.jsonl", f'{json.dumps(HINTS)}\n\n# a comment\n{{"id": 7, "clue": "Mend the café menu", "domain": null}}\n'),
    ("a.json", json.dumps([{"text": PAPER}, "Mend the café menu"], indent=2)),
    ("a.txt", f'{{"clue": "{PAPER}"}}\n{{"clue": "Mend the café menu"}}'),
    ("a.txt", json.dumps([PAPER, "Mend the café menu"])),
    ("a.json", json.dumps({"name": "my list", "clues": [HINTS, "Mend the café menu"]})),
    ("a.csv", f'id,clue\n#1,"{PAPER}"\n#2,Mend the café menu\n'),
    ("a.csv", f'clue\n"{PAPER}"\nMend the café menu\n'),
    ("a.csv", f"Clues\n\nClue\n{PAPER}\nMend the café menu\n"),
    ("a.csv", f"{PAPER}\nMend the café menu\n"),
    ("a.CSV", f'sep=;\nMy clues;;\n;;\nNo.; Clue_Text ;\n1; "{PAPER}" ;\n;;\n2;"Mend the\ncafé menu";\n'),
    ("a.csv", 'Domain,Capability hints,Tool(s),Idea\ndata processing,"binary parsing, data recovery",xxd\n'
     "# a comment\nDomain,Capability hints,Tool(s),Idea\n,,,Mend the café menu"),
    ("a.tsv", f"clue\tnotes\n{PAPER}\tmine\n\tno clue here\nMend the café menu\n"),
]  # fmt: skip


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clues")

    def read(name, content):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_clues(folder / name)

    return read


@pytest.mark.parametrize(("name", "text"), SAVED)
def test_a_file_gives_the_same_clues_however_it_is_saved(read, name, text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
        for line_end in ("\n", "\r\n", "\r"):
            assert read(name, text.replace("\n", line_end).encode(encoding)) == EXPECTED, encoding


@pytest.mark.parametrize(
    "text", ["3.5 GB of logs", "-v is ignored", "*.tmp files pile up", "C# 雪 build", "[x] marks"]
)
def test_what_only_looks_like_markup_stays(read, text):
    assert read("a.txt", text) == [Clue(text=text)]


def test_a_domain_is_recognised_or_kept_as_a_hint():
    assert make_clue("tune it", " Machine_Learning") == Clue(text="tune it", domain="machine-learning")
    assert make_clue("tune it", "databases") == Clue(text="databases; tune it")
    assert make_clue("Security: old ciphers").domain == "security"
    assert make_clue("security headers are missing").domain is None


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "# nothing\n\n", "holds no clue"),
        ("a.txt", b"\xef\xbb\xbf", "holds no clue"),
        ("a.csv", "clue,domain\n", "holds no clue"),
        ("a.xlsx", b"PK\x03\x04\x14\0\0\0\x08\0\x81\x8d", "is not text"),
        ("a.txt", "fine\n" + "x" * (MAX_CLUE_CHARACTERS + 1), "line 2: .* the limit is 4,000"),
        ("a.jsonl", '{"clue": "a"}\n\n{"clue": "b"\n{"clue": "c"}', "line 3: not valid JSON"),
        ("a.jsonl", '{"title": "a"}', "line 1: no key is named clue"),
        ("a.jsonl", '"a"\n{"clue": {"a": 1}}', "line 2: clue should be text"),
        ("a.jsonl", '{"clue": " "}', "line 1: the clue is empty"),
        ("a.jsonl", '{"clue": "\\ud800"}', "line 1: .*not text"),
        ("a.csv", "clue,domain\nfirst, then second,games", "line 2: more cells"),
        ("a.csv", 'clue\nfine\n"never closed\nlost', "line 3: not valid CSV"),
        ("a.csv", "gist,domain\nlost text,games", "line 2: a domain, but nothing"),
        ("a.csv", "title,domain,tools\nlost text,games,xxd", "line 2: .*under 'title' is not read"),
        ("a.jsonl", '{"instruction": "lost text", "tools": ["xxd"]}', "line 1: .*under 'instruction'"),
        ("a.yaml", "clues:\n- one", "is YAML"),
        ("a.csv", "name,owner\na,b", "line 1: .*no header"),
        ("a.csv", "name;owner\na;b", "line 1: .*no header"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_errors_name_the_file_line_and_cause(read, name, content, cause):
    with pytest.raises(UsageError, match=f"{name}.*{cause}"):
        read(name, content)


def test_missing_and_oversized_files_are_refused(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        read_clues(tmp_path / "clues.txt")
    with (tmp_path / "clues.txt").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(UsageError, match="limit of 32 MB"):
        read_clues(tmp_path / "clues.txt")


@given(st.lists(st.text('ab,;"\n |é雪', max_size=12), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_whatever_a_spreadsheet_writes_is_read_back(read, endings, delimiter):
    texts = [f"clue {number} {ending}" for number, ending in enumerate(endings)]
    writer = csv.writer(saved := io.StringIO(), delimiter=delimiter)
    writer.writerows([["clue", "domain"], *([text, "games"] for text in texts)])
    assert read("a.csv", saved.getvalue()) == [make_clue(text, "games") for text in texts]


@given(
    st.sampled_from(["a.txt", "a.csv", "a.jsonl"]),
    st.binary() | st.text('clue"{}[]:,;\n\r#1 ').map(str.encode),
)
def test_any_file_gives_clues_or_a_usage_error(read, name, content):
    with contextlib.suppress(UsageError):
        assert all(clue.text for clue in read(name, content))
