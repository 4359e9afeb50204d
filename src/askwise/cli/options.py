"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Table = Annotated[
    Path,
    Argument(metavar="TABLE", help="A CSV, TSV, Excel, Parquet, SDF, SMILES or FASTA file, with one example a row."),
]
Target = Annotated[
    list[str],
    Option(
        "--target",
        "-t",
        metavar="COL",
        help="The column to predict; blank where unmeasured. May be repeated.",
    ),
]
StoredTarget = Annotated[
    list[str] | None,
    Option("--target", "-t", metavar="COL", help="The column to predict, unless --state has it. May be repeated."),
]
Output = Annotated[
    Path | None,
    Option("--output", "-o", metavar="OUT", help="Write to a .csv, .tsv, .xlsx or .parquet file, not the screen."),
]
Id = Annotated[str | None, Option("--id", metavar="COL", help="The column that names each row.")]
Ignore = Annotated[list[str] | None, Option(metavar="COLS", help="Columns to leave out, with commas between.")]
Featurizer = Annotated[list[str] | None, Option(metavar="COLS", help="Use only these columns.")]
Group = Annotated[
    list[str] | None, Option(metavar="COLS", help="Rows that agree in these are never split for testing.")
]
Task = Annotated[str | None, Option("--task", metavar="T", help="regression or classification, where it is unclear.")]
NonNumeric = Annotated[
    str | None,
    Option(metavar="HOW", help="Take targets such as >100 or 'failed' as: bounds, failures or unmeasured."),
]
Classes = Annotated[
    list[str] | None,
    Option("--class", metavar="MARK", help="A mark such as NA that is a class, not a blank."),
]
Decimal = Annotated[str | None, Option(metavar="MARK", help="point or comma, where 1,234 could be read both ways.")]
Results = Annotated[
    list[Path] | None,
    Option(
        metavar="FILES",
        help="Filled-in batch files. Their blanks count as pending; later files correct earlier.",
    ),
]
Pool = Annotated[
    list[Path] | None,
    Option(
        metavar="FILES", help="Further candidates, of any size: files, a folder of Parquet, or a pattern in quotes."
    ),
]
Model = Annotated[
    str,
    Option(metavar="NAME", help="blend, linear, forest, boosting, gp, network, or module:object for your own."),
]
Kind = Annotated[
    list[str] | None,
    Option(metavar="COL=KIND", help="number, category, date, smiles, sequence, mutations, text, image or embedding."),
]
Encoder = Annotated[
    list[str] | None, Option(metavar="[COL=]MODEL", help="A pretrained model for text or images, or auto.")
]
Goal = Annotated[
    list[str] | None,
    Option(metavar="[COL=]G", help="learn, max, min, near:VALUE or class:NAME. May be repeated.  [default: learn]"),
]
Explore = Annotated[
    float | None, Option(metavar="X", help="From 0, the best predictions, to 1, learning.  [default: 0.3]")
]
Batch = Annotated[int | None, Option("-n", metavar="N", min=1, help="How many rows to pick.  [default: 96]")]
Report = Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a web page that opens offline.")]
Timeout = Annotated[float | None, Option(metavar="SECONDS", help="Give up on an answer after this long.")]
Cost = Annotated[str | None, Option(metavar="COL", help="The column with each row's cost.")]
Spend = Annotated[float | None, Option(metavar="TOTAL", help="The most that the batch may cost.")]
MaxPer = Annotated[list[str] | None, Option(metavar="COL=K", help="At most K rows of each group, or of each scaffold.")]
Require = Annotated[list[str] | None, Option(metavar="TEST", help="Such as 'logP<5' or 'supplier=Acme|Bolt'.")]
Include = Annotated[list[str] | None, Option(metavar="ROWS", help="Ids, row numbers or a test: rows that must be in.")]
Exclude = Annotated[list[str] | None, Option(metavar="ROWS", help="The same for rows that must be out.")]
Seed = Annotated[int, Option(metavar="S", min=0, help="The same seed gives the same result.")]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="How many cores to use.  [default: all]")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run fits and scans on this Dask cluster.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object, for scripts.")]

METHOD_HELP = "localised, halves, kalman, I, G, cluster, margin or random."
Method = Annotated[str, Option(metavar="M", help=METHOD_HELP)]
TEACHER_HELP = "A program that speaks JSON lines, or module:function. Without one, the target column answers."
