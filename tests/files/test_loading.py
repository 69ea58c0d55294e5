"""Files as people save them, read back from PostgreSQL."""

import gzip
import json
from datetime import date, datetime, timezone
from decimal import Decimal

import pytest

from airflow_resilience.errors import ConfigError, ParseError, ValidationError
from airflow_resilience.sources import FileSource
from airflow_resilience.testing import Reply
from tests.support.docs import run_examples
from tests.support.files import zipped

SALES = "CREATE TABLE sales (id int PRIMARY KEY, city text, zip_code text, unit_price numeric, day date)"
EXPECTED = [
    (1, "São Paulo", "01310", Decimal("1234.56"), date(2026, 1, 2)),
    (2, 'Rio, "RJ"', None, Decimal("-0.50"), date(2026, 1, 25)),
    (3, None, "00042", None, None),
]
CLEAN = (
    "id,city,zip_code,unit_price,day\n"
    "1,São Paulo,01310,1234.56,2026-01-02\n"
    '2,"Rio, ""RJ""",,-0.50,2026-01-25\n'
    "3,,00042,,\n"
)
BRAZILIAN = (
    "ID;City;Zip Code;Unit Price;Day\r\n"
    "1;São Paulo;01310;1.234,56;02/01/2026\r\n"
    '2;"Rio, ""RJ""";;-0,50;25/01/2026\r\n'
    "3;;00042;;\r\n"
)
TABS = BRAZILIAN.replace(";", "\t")
RECORDS = [
    '{"id": 1, "City": "São Paulo", "zipCode": "01310", "unit_price": 1234.56, "day": "02/01/2026"}',
    '{"id": 2, "city": "Rio, \\"RJ\\"", "zip_code": null, "unit_price": "-0.50", "day": "25/01/2026"}',
    '{"id": 3, "zip_code": "00042", "day": ""}',
]
SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "doubled-cr.csv": CLEAN.replace("\n", "\r\r\n"),
    "no-last-newline.csv": CLEAN[:-1],
    "dos.csv": CLEAN + "\x1a",
    "utf-16.txt": TABS.encode("utf-16"),
    "utf-16-unmarked.csv": CLEAN.encode("utf-16-be"),
    "utf-32.csv": CLEAN.encode("utf-32"),
    "brazilian.csv": BRAZILIAN.encode("cp1252"),
    "currency.csv": BRAZILIAN.replace("1.234", "R$ 1.234").replace("-0,50", "-R$ 0,50"),
    "american.csv": CLEAN.replace("1234.56,2026-01-02", '"1,234.56",1/2/2026').replace(
        "2026-01-25", "1/25/2026"
    ),
    "tabs.tsv": TABS,
    "pipes.txt": BRAZILIAN.replace(";", "|"),
    "sep.csv": ("sep=;\r\n" + BRAZILIAN).encode("utf-8-sig"),
    "title.csv": "Sales, January 2026\nPrinted:,2026-02-01\n" + CLEAN,
    "padded-title.csv": "Vendas;;;;\r\n;;;;\r\n" + BRAZILIAN + ";;;;\r\n",
    "empty-rows.csv": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "trailing-delimiters.csv": CLEAN.replace("\n", ",,\n"),
    "trailing-in-rows.csv": CLEAN.replace("\n", ",\n").replace("day,", "day"),
    "trailing-in-header.csv": CLEAN.replace("day", "day,"),
    "first-column-empty.csv": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "spaces.csv": CLEAN.replace(",", ", ").replace("Rio,  ", "Rio, "),
    "all-quoted.csv": (
        '"day","unit_price"," ZIP-CODE ","Cíty","id"\n"2026-01-02","1234.56","01310","São Paulo","1"\n'
        '"2026-01-25","-0.50","","Rio, ""RJ""","2"\n"","","00042","","3"\n'
    ),
    "data.csv.gz": gzip.compress(CLEAN[:50].encode()) + gzip.compress(CLEAN[50:].encode()),
    "data.zip": zipped({"out/": "", "out/a.csv": BRAZILIAN.encode("cp1252"), "__MACOSX/out/._a.csv": "\0"}),
    "array.json": ("[\r\n" + ",\r\n".join(RECORDS) + "]").encode("utf-16"),
    "lines.jsonl": "\n\n".join(RECORDS).encode("utf-8-sig"),
    "array.jsonl": "[\n" + ",\n".join(RECORDS) + "\n]",
    "lines-without-extension": gzip.compress("\n".join(RECORDS).encode()),
}


@pytest.fixture
def sales(db):
    db.execute(SALES)
    return lambda: db.rows("SELECT * FROM sales ORDER BY id")


def test_every_ordinary_file_loads_as_the_clean_one(db, hook, sales, source):
    loaded = {}
    for name, content in SAVED.items():
        db.execute("DELETE FROM sales")
        hook.upsert("sales", source(content, name), key=["id"])
        loaded[name] = sales()
    assert loaded == dict.fromkeys(SAVED, EXPECTED)


def test_the_servers_date_style_plays_no_part(db, hook, sales, source):
    db.execute(f"ALTER DATABASE {db.name} SET DateStyle = 'ISO, DMY'")
    hook.upsert("sales", source(SAVED["american.csv"]), key=["id"])
    assert sales() == EXPECTED


def test_postgresqls_own_export_comes_back_unchanged(db, hook, source):
    db.execute(
        "CREATE TABLE a (id int PRIMARY KEY, t text, n numeric, f float8, b bool, at timestamptz,"
        " j jsonb, list text[], raw bytea, u uuid, span interval); CREATE TABLE b (LIKE a INCLUDING ALL)"
    )
    for number, text in enumerate([None, "", "None", "\\N", "\\.", " a\tb\r\nc ", '"', "=1+1", "😀\u2028"]):
        db.execute(
            "INSERT INTO a VALUES (%(n)s, %(t)s, 1.500 * %(n)s, 1e-20, true, now(), to_jsonb(%(t)s::text),"
            " ARRAY[%(t)s::text], '\\x00ff', gen_random_uuid(), '1 day 2 s')",
            {"n": number, "t": text},
        )
    db.execute("INSERT INTO a (id, n, f, at) VALUES (99, 'NaN', '-Infinity', 'infinity')")
    with db.connection.cursor().copy("COPY a TO STDOUT (FORMAT csv, HEADER)") as copy:
        export = b"".join(copy)
    hook.upsert("b", source(export), key=["id"])
    copied, original = (db.rows(f"SELECT whole::text FROM {name} whole ORDER BY id") for name in "ba")
    assert copied == original


def test_an_ambiguous_file_is_refused_until_the_named_options_settle_it(hook, sales, source):
    content = "id;unit_price;day\n1;1.234;02/01/2026\n"
    with pytest.raises(ParseError, match=r"line 2: '1.234' in column 'unit_price'.*decimal=','"):
        hook.upsert("sales", source(content), key=["id"])
    with pytest.raises(ParseError, match=r"line 2: '02/01/2026' in column 'day'.*date_order='DMY'"):
        hook.upsert("sales", source(content, decimal=","), key=["id"])
    assert sales() == []
    hook.upsert("sales", source(content, decimal=",", date_order="DMY"), key=["id"])
    assert sales() == [(1, None, None, 1234, date(2026, 1, 2))]


BAD_ROWS = CLEAN + "4,short\n5,a,b,1,2026-01-01,long\n6,a,b,much,\n7,a,b,1,2026-02-30\n8,last,,,\n"


def test_bad_rows_are_quarantined_and_the_rest_load(db, hook, sales, source):
    result = hook.upsert("sales", source(BAD_ROWS), key=["id"], quarantine="rejects", max_rejects=4)
    assert (result.read, result.inserted, result.rejected) == (8, 4, 4)
    assert sales() == [*EXPECTED, (8, "last", None, None, None)]
    rejects = db.value("SELECT string_agg(rejects::text, ' ') FROM rejects")
    for kept in ("line 5: the row has 2 cells", "4,short", "line 6: the row has 6", "much", "2026-02-30"):
        assert kept in rejects


@pytest.mark.parametrize("row", ["4,short", "4,a,b,much,", "4,a,b,1,2026-02-30", "99999999999,a,b,1,"])
def test_without_a_quarantine_a_bad_row_fails_the_load_with_its_line(hook, sales, source, row):
    with pytest.raises(ValidationError, match=r"data\.csv, line 7"):
        hook.upsert("sales", source(f'{CLEAN}9,"two\nlines",,,\n{row}\n'), key=["id"])
    assert sales() == []


def test_a_cut_file_is_never_partly_loaded(hook, sales, source, small_chunks):
    rows = "".join(f"{number},a,b,1,\n" for number in range(10, 2000))
    for cut in (gzip.compress((CLEAN + rows).encode())[:-9], CLEAN + rows + '4,"Rec', CLEAN + rows + "4,Rec"):
        with pytest.raises(ParseError, match=r"cut|never closed"):
            hook.upsert("sales", source(cut), key=["id"], quarantine="rejects", max_rejects=1000)
    assert sales() == []


def test_each_file_of_a_glob_has_its_own_layout(hook, sales, write, tmp_path):
    write(CLEAN, "in/a.csv")
    write("Unit price;ID\n7,5;4\n", "in/b.csv")
    write('{"id": 5, "city": "Natal"}', "in/c.json")
    hook.upsert("sales", FileSource(tmp_path / "in/*"), key=["id"])
    assert sales() == [*EXPECTED, (4, None, None, 7.5, None), (5, "Natal", None, None, None)]


def test_picked_fields_are_read_as_their_columns_type(hook, sales, source):
    file = source(";Código;Preço;Obs;Obs\n0;1;1.234,5;a;b\n")
    hook.upsert("sales", file, key=["id"], columns={"id": "codigo", "unit_price": '"Preço"'})
    assert sales() == [(1, None, None, 1234.5, None)]
    with pytest.raises(ParseError, match="there is no column 'city'"):
        hook.upsert("sales", file, key=["id"], columns={"id": "codigo", "city": "city"})


def test_a_picked_field_is_judged_beside_a_computed_one(hook, sales, source):
    columns = {"id": "id", "unit_price": '"Valor Total"', "city": "join('-', [cidade, uf])"}
    content = "id;Valor Total;cidade;uf\n1;1.234;Natal;RN\n"
    with pytest.raises(ParseError, match="two ways"):
        hook.upsert("sales", source(content), key=["id"], columns=columns)
    hook.upsert("sales", source(content, decimal=","), key=["id"], columns=columns)
    assert sales() == [(1, "Natal-RN", None, 1234, None)]


def test_a_field_that_is_no_column_fails_the_load(hook, sales, source):
    with pytest.raises((ValidationError, ConfigError), match="unit_price %"):
        hook.upsert("sales", source("id,unit_price %\n1,5\n"), key=["id"])
    assert sales() == []


def test_a_transform_gets_settled_values_under_either_name(hook, sales, source):
    seen = []

    def transform(row):
        seen.append((row["Unit Price"], row.get("Day"), row["zip_code"]))
        return {**row, "id": int(row["ID"])}

    hook.upsert("sales", source(BRAZILIAN), key=["id"], transform=transform)
    assert seen[0] == (Decimal("1234.56"), "2026-01-02", "01310")
    assert sales() == EXPECTED


def test_a_transform_may_mend_a_cell_that_cannot_be_read(hook, sales, source):
    def transform(row):
        return {**row, "unit_price": Decimal(row["unit_price"].rstrip("%")) / 100}

    hook.upsert("sales", source("id,unit_price\n1,12%\n"), key=["id"], transform=transform)
    assert sales() == [(1, None, None, Decimal("0.12"), None)]


def test_a_file_without_a_header_follows_the_tables_order(hook, sales, source):
    hook.upsert("sales", source(CLEAN.partition("\n")[2], header=False), key=["id"])
    assert sales() == EXPECTED


def test_json_keeps_its_digits_and_its_nesting(db, hook, source):
    db.execute("CREATE TABLE t (id bigint PRIMARY KEY, n numeric, doc jsonb, at timestamptz)")
    content = (
        '{"meta": {}, "data": [{"id": 9007199254740993, "n": 0.12345678901234567890, "doc": {"a": [1.10]},'
    )
    content += ' "at": "25/01/2026 9:30 PM -03"}]}'
    hook.upsert("t", source(content, "t.json", records="data"), key=["id"])
    at = datetime(2026, 1, 26, 0, 30, tzinfo=timezone.utc)
    expected = (9007199254740993, "0.12345678901234567890", '{"a": [1.10]}', at)
    assert db.rows("SELECT id, n::text, doc::text, at FROM t") == [expected]


def test_a_whole_json_record_is_stored_as_it_was_written(db, hook, source):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, day date, doc jsonb)")
    record = {"id": 1, "Day": "02/01/2026"}
    hook.upsert("t", source(json.dumps(record), "t.jsonl"), key=["id"], columns={"id": "id", "doc": "@"})
    assert db.rows("SELECT * FROM t") == [(1, None, record)]


def test_the_manuals_examples(db, sales, tmp_path, monkeypatch, api):
    monkeypatch.chdir(tmp_path)
    api.on("/exports/sales.csv.gz", Reply(200, gzip.compress(b"id,city\n3,Natal\n")))
    run_examples("files.md")
    assert sales() == [
        (1, "São Paulo", "01310", Decimal("1234.56"), date(2026, 1, 2)),
        (2, "Recife", "50030", Decimal("7.50"), date(2026, 1, 25)),
        (3, "Natal", None, None, None),
    ]
    assert (tmp_path / "out/_SUCCESS").exists()


@pytest.mark.parametrize("cell", ["1.501", "1e-3"])
def test_a_clean_file_is_not_rounded_into_its_column(db, hook, source, cell):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, price numeric(6, 2))")
    with pytest.raises(ValidationError, match=r"line 3.*more decimal places"):
        hook.upsert("t", source(f"id,price\n1,1.500\n2,{cell}\n", decimal="."), key=["id"])
    hook.upsert("t", source("id,price\n1,1.500\n", decimal="."), key=["id"])
    assert db.rows("TABLE t") == [(1, Decimal("1.50"))]
