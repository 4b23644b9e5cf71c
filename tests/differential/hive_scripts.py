"""Hive's text tables and `USING text`: files that one engine writes and the other reads, and untidy files."""

from file_scripts import ROWS, insert_as_one_file
from scripts import Script

SERDE = "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2."
ESCAPED = "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' ESCAPED BY '\\\\'"
NESTED = "ROW FORMAT DELIMITED FIELDS TERMINATED BY '|' COLLECTION ITEMS TERMINATED BY ',' MAP KEYS TERMINATED BY ':'"
QUOTED = f"{SERDE}OpenCSVSerde'"

HIVE_ROWS = ROWS | {
    # Spark writes a map's entries in the order of their hashes, which is this one.
    "nested": (
        ROWS["nested"][0],
        [row.replace("'k', array(1.5D), 'n', NULL", "'n', NULL, 'k', array(1.5D)") for row in ROWS["nested"][1]],
    ),
    "times": (
        "d DATE, t TIMESTAMP",
        [
            "DATE'2024-02-29', TIMESTAMP'2024-10-27 00:30:00.12'",
            "DATE'1000-01-01', TIMESTAMP'1969-12-31 23:59:59.000001'",
            "NULL, NULL",
        ],
    ),
}

# A set of rows, and the clauses under which they are written and read.
EXCHANGED = [
    *((rows, "STORED AS TEXTFILE") for rows in "texts empties numbers times bytes nested".split()),
    ("texts", ESCAPED),
    ("nested", NESTED),
    ("empties", f"{SERDE}lazy.LazySimpleSerDe' WITH SERDEPROPERTIES ('serialization.null.format' = 'none')"),
    ("blanks", QUOTED),
    ("texts", f"{QUOTED} WITH SERDEPROPERTIES ('separatorChar' = ';', 'escapeChar' = '\\\\')"),
]

VALUES = (
    "1; 1;+1;1.7;.5;1e2;1.x;;-;300;TRUE; true;NaN;nan;1.5d;\\N;aGk;1.005;12345.678;2020-1-2;2020-02-30;2020-13-01;"
    "2020-01-02 3:4:5.123456789;2020-01-02T03:04:05;2020-01-02 25:61:61;2020-01-02 03:04"
).split(";")

# A file, its columns, and the clauses under which it is read.
UNTIDY = [
    (
        "".join("|".join([value] * 9) + "\n" for value in VALUES).encode(),
        "s STRING, y TINYINT, b BOOLEAN, f DOUBLE, m DECIMAL(6,2), d DATE, t TIMESTAMP, x BINARY, v VARCHAR(3)",
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY '124'",
    ),
    (
        b"\xef\xbb\xbf1|a,b,\\N,|k:v,k:w,j,\\N:1,:,|1,x,y|1:2,3\n\n2\n3||||\n4|\\N|\\N|\\N|\\N|extra\r\n5||a:b:c|\\N|,\r6|x",
        "i INT, a ARRAY<STRING>, m MAP<STRING, STRING>, s STRUCT<x: INT, y: STRING>, n ARRAY<ARRAY<INT>>",
        NESTED,
    ),
    (b"a\\,b,c\\\\,d\\n\\t\nx\\N,\\N,\\\\N\nend,\\1,z\\\n", "a STRING, b STRING, c STRING", ESCAPED),
    (
        b"1,a,b,c\n2\n",
        "i INT, rest STRING",
        "ROW FORMAT DELIMITED FIELDS TERMINATED BY ',' TBLPROPERTIES ('serialization.last.column.takes.rest' = 'true')",
    ),
    (
        b"1\x01caf\xe9\n",
        "i INT, s STRING",
        f"{SERDE}lazy.LazySimpleSerDe' WITH SERDEPROPERTIES ('serialization.encoding' = 'ISO-8859-1')",
    ),
    (
        b'"a,1","b""2",c\\"d\n a , "b" ,c"x,y"z\n\n,,\n"a\\"b","a\\\\b",a\\b\n1\n1,2,3,4\nab"c"d,"a"b,""\n1,"open,3\n',
        "a STRING, b INT, c STRING",
        QUOTED,
    ),
    (
        b"1 ab 2020-01-02 true\nx  2020-1-2 q\nno match\n1.5 a 2020 TRUE !\n",
        "i INT, s STRING, d DATE, b BOOLEAN, e STRING",
        f"{SERDE}RegexSerDe' WITH SERDEPROPERTIES ('input.regex' = '(\\\\S*) (\\\\S*) (\\\\S*) (\\\\S*)( .)?')",
    ),
    (b"a\r\n\nb;c\rd", "value STRING", "USING text"),
    (b"a\r\n\nb;c;", "value STRING", "USING text OPTIONS (lineSep ';')"),
    (b"a\r\n\nb;c\n", "value STRING", "USING text OPTIONS (wholetext true)"),
]


def create_table(name: str, columns: str, clauses: str) -> str:
    return f"CREATE TABLE {name} ({columns}) {clauses} LOCATION '${{dir}}'"


def exchanged(rows: str, clauses: str) -> Script:
    """Each engine writes a set of rows, and both read them."""
    value_columns, values = HIVE_ROWS[rows]
    columns = f"id INT, {value_columns}"
    writes = [create_table("w", columns, clauses), insert_as_one_file(values)]
    return Script(f"{rows} under {clauses}", [create_table("r", columns, clauses), "SELECT * FROM r"], writes=writes)


def untidy(contents: bytes, columns: str, clauses: str) -> Script:
    query = "SELECT to_json(struct(*)) AS line, typeof(struct(*)) AS types FROM r"
    return Script(f"{contents[:12]!r} under {clauses}", [create_table("r", columns, clauses), query], {"a": contents})


def scripts() -> list[Script]:
    return [*(exchanged(*case) for case in EXCHANGED), *(untidy(*case) for case in UNTIDY)]
