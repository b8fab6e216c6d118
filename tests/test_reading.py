import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from groundling import Case, InputError
from groundling.files.json_entries import json_entries
from groundling.files.reading import read_contexts, read_rows
from groundling.files.shapes import Layout
from tests.helpers import SHARED, needs_shared, write_jsonl

ROWS = [
    {"id": "a", "question": "Why?", "context": 'A café; "£5",\nor less.', "answer": "=1+1"},
    {"id": "b", "question": "How many?", "context": "Two.", "answer": "42"},
]
CASES = [Case(row["answer"], row["context"], row["question"]) for row in ROWS]


def cases(path, **layout):
    return [row.case for row in read_rows([path], Layout(**layout))]


def as_csv(rows, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue()


TEXTS = {
    "a.jsonl": "\n\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
    "lines.json": "\r\n".join(map(json.dumps, ROWS)),
    "list.json": json.dumps(ROWS),
    "pretty.jsonl": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}, indent=1),
    "by_column.json": json.dumps({key: [row[key] for row in ROWS] for key in ROWS[0]}),
    "pandas.json": json.dumps({key: dict(enumerate(row[key] for row in ROWS)) for key in ROWS[0]}),
    "fenced.json": f"```json\n// exported\n{json.dumps(ROWS, indent=2)}\n```",
    "a.csv": as_csv(ROWS),
    "a.tsv": as_csv(ROWS, "\t"),
    "semicolons.csv": "sep=;\r\n" + as_csv(ROWS, ";"),
    "titled.txt": "Answer\n\nExported, today\n"
    + as_csv([{f" {k.upper()}": v for k, v in r.items()} for r in ROWS])
    + ",,,\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", TEXTS)
def test_text_files_as_people_save_them(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(TEXTS[name].encode(encoding))
    assert cases(tmp_path / name) == CASES


def test_parquet_and_xlsx(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    book = openpyxl.Workbook()
    book.active.append(["Notes come first"])
    sheet = book.create_sheet()
    for cells in (["A title"], [], [None, *ROWS[0]], [None, *ROWS[0].values()], [None, "b", "How many?", "Two.", 42]):
        sheet.append(cells)
    book.save(tmp_path / "a.xlsx")
    assert cases(tmp_path / "a.parquet") == cases(tmp_path / "a.xlsx") == CASES


PASSAGES = ["One, it's.", "Two."]
SHAPES = {
    "old ragas": {"question": "Q", "contexts": PASSAGES, "answer": "A", "ground_truth": "no"},
    "new ragas": {"user_input": "Q", "retrieved_contexts": PASSAGES, "response": "A", "reference": "no"},
    "deepeval": {
        "input": "Q",
        "context": ["no"],
        "retrieval_context": PASSAGES,
        "actual_output": "A",
        "expected_output": "no",
    },
    "phoenix": {"input": "Q", "reference": PASSAGES, "output": "A"},
    "langsmith": {
        "inputs": {"ask": "Q"},
        "outputs": {"reply": "A", "documents": [{"page_content": text, "type": "Document"} for text in PASSAGES]},
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_tools_shape_in_json_and_in_a_spreadsheet(tmp_path, shape):
    (tmp_path / "a.csv").write_text(as_csv([SHAPES[shape]]))
    assert (
        cases(write_jsonl(tmp_path / "a.jsonl", [SHAPES[shape]]))
        == cases(tmp_path / "a.csv")
        == [Case("A", PASSAGES, "Q")]
    )


@pytest.mark.parametrize("cell", ["One, it's.|Two.", json.dumps(PASSAGES), "[\"One, it's.\"\n 'Two.']"])
def test_lists_in_cells(tmp_path, cell):
    (tmp_path / "a.csv").write_text(as_csv([{"retrieval_context": cell, "actual_output": "A"}]))
    assert cases(tmp_path / "a.csv") == [Case("A", PASSAGES)]


def test_a_gold_answer_or_ground_truth_never_stands_in_for_the_context(tmp_path):
    rows = [
        {"response": "A", "reference": "gold"},
        {"actual_output": "A", "retrieval_context": [], "context": ["gold"]},
    ]
    no_context, failed_retrieval = cases(write_jsonl(tmp_path / "a.jsonl", rows))
    assert "No context column" in str(no_context)
    assert failed_retrieval.context == []


def test_halueval_and_aggrefact(tmp_path):
    rows = [
        {"document": "D", "right_summary": "R", "hallucinated_summary": "H"},
        {"doc": "D", "claim": "C", "label": 1},
    ]
    found = [(row.id, row.case) for row in read_rows([write_jsonl(tmp_path / "a.jsonl", rows)])]
    assert found == [("1:right", Case("R", "D")), ("1:hallucinated", Case("H", "D")), (2, Case("C", "D"))]


def test_a_chat_gives_a_case_for_each_assistant_turn(tmp_path):
    messages = [
        {"role": "system", "content": "S"},
        {"role": "user", "content": [{"type": "text", "text": "U1"}, {"type": "image_url", "image_url": {"url": "x"}}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "tool_call_id": "1", "content": "T"},
        {"role": "assistant", "content": "A1"},
        {"role": "user", "content": "U2"},
    ]
    reply = {"role": "assistant", "content": "A2"}
    logged = {"request": {"messages": messages}, "response": {"choices": [{"message": reply}]}}
    expected = [Case("A1", ["S", "U1", "T"], "U1"), Case("A2", ["S", "U1", "T", "U2"], "U2")]
    for row in ({"messages": [*messages, reply]}, [*messages, reply], logged):
        assert cases(write_jsonl(tmp_path / "a.jsonl", [row, row])) == expected * 2


@needs_shared
def test_ragtruths_two_files_are_joined():
    rows = list(read_rows(sorted((SHARED / "data/ragtruth").glob("*.jsonl"))))
    assert len(rows) == 6308
    assert {(row.columns["task_type"], type(row.case.context), bool(row.case.question)) for row in rows} == {
        ("QA", str, True),
        ("Summary", str, False),
        ("Data2txt", dict, False),
    }


def test_unusual_columns_are_listed_and_can_be_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("Said;Source text\nA;C\n")
    with pytest.raises(InputError, match=r"'Said', 'Source text'.*--answer-column"):
        cases(path)
    assert cases(path, answer_column="said", context_column="Source text") == [Case("A", "C")]


@pytest.mark.parametrize("header", ["answer,response,context", "answer,answer,context"])
def test_two_likely_answer_columns_are_not_guessed_between(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"{header}\nA,B,C\n")
    with pytest.raises(InputError, match="could be the answer"):
        cases(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"answer": "A", "context": "C"}\n\n{"answer": \n{"answer": "A", "context": "C"}'),
        ("a.json", '[{"answer": "A",\n"context": "C"},\n7,\n{"answer": "A", "context": "C"}]'),
        ("a.csv", "answer,context\nA,C\nA,b,C\nA,C\n"),
        ("a.csv", 'answer,context\nA,C\n"A"b,C\nA,C\n'),
    ],
)
def test_a_bad_row_has_its_line_and_the_rest_are_read(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    before, bad, after = read_rows([tmp_path / name])
    assert before.case == after.case == Case("A", "C")
    assert (type(bad.case), bad.line) == (InputError, 3)


def test_a_cut_off_list_is_not_taken_for_a_whole_one(tmp_path):
    (tmp_path / "a.json").write_text('[{"answer": "A", "context": "C"},')
    assert "never closed" in str(cases(tmp_path / "a.json")[1])


@pytest.mark.parametrize("content", [b"", b"answer,context\n", b"[]", b"PAR1junk", b"PK\x03\x04junk"])
def test_a_file_with_nothing_to_check_is_an_error(tmp_path, content):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(InputError):
        cases(tmp_path / "a")


@given(st.lists(st.text(), max_size=5), st.sampled_from([None, 1]), st.integers(1, 9))
def test_a_json_list_reads_the_same_in_pieces_of_any_size(answers, indent, size):
    class Trickle(io.StringIO):
        def read(self, _):
            return super().read(size)

    text = json.dumps(rows := [{"answer": answer} for answer in answers], indent=indent)
    assert [entry.columns for entry in json_entries(Trickle(text), text, Layout().is_header)] == rows


def test_context_files(tmp_path):
    (notes := tmp_path / "a.md").write_text("# Café", encoding="utf-16")
    (record := tmp_path / "a.json").write_text('{"a": 1}')
    assert read_contexts([], [record]) == {"a": 1}
    assert read_contexts(["P"], [notes, record]) == ["P", "# Café", '{"a": 1}']
    notes.write_bytes(b"%PDF-1.7")
    with pytest.raises(InputError, match="not plain text"):
        read_contexts([], [notes])
