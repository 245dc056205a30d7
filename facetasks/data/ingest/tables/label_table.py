"""A user's own table, in CSV or Parquet: a row per face, with its image, person and labels."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facetasks.data.dataset import Findings, Sample, Split, require_few_enough
from facetasks.data.ingest import splits
from facetasks.data.ingest.files import Finder, child, files_at, folded, portable
from facetasks.data.ingest.tables.columns import BOXES_WANTED, ONLY_OF_A_BOX, BoxColumns, column_names, quoted
from facetasks.data.ingest.tables.csv_file import CsvFile, CsvRow, parse_number
from facetasks.data.ingest.tables.predictions import holds_predictions
from facetasks.data.ingest.text import MAX_LABEL_FILE_BYTES, require_small_enough
from facetasks.errors import UserError

TABLE_NAME = r".*\.(csv|tsv|parquet)"
NO_VALUE = ("", "nan", "na", "n/a", "#n/a", "none", "null")


def table_files(place: Path, has_labels: Callable[[list[str]], bool]) -> list[Path]:
    """The tables that seem to hold labels. Their reader says what else is wrong with them.

    What `predict` left in a dataset's folder counts only when it is named itself.
    """

    def tables(folder: Path) -> list[Path]:
        files = [file for file in files_at(folder, TABLE_NAME) if has_labels(column_names(_first_words(file)))]
        return [file for file in files if file == place or not holds_predictions(file)]

    return splits.here_or_by_split(place, tables)


def _first_words(file: Path) -> list[str]:
    if _is_parquet(file):
        return _open_parquet(file).schema_arrow.names
    with file.open(encoding="utf-8", errors="ignore") as stream:
        return re.split("[,;\t\n|]", stream.read(2**16))


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() == ".parquet"


def _open_parquet(file: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(file)
    except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
        raise UserError(f"{file} is not a whole Parquet file: {error}") from error


class LabelTable:
    """One CSV or Parquet file of labels, read as samples. `columns` are its `header`'s names in one spelling."""

    def __init__(self, path: Path, has_labels: Callable[[list[str]], bool], wanted: str) -> None:
        def is_header(cells: list[str]) -> bool:
            names = column_names(cells)
            return "image" in names and has_labels(names)

        self.path = path
        self._csv = None if _is_parquet(path) else CsvFile(path, MAX_LABEL_FILE_BYTES, is_header, wanted)
        self.header = self._csv.written_header if self._csv else _open_parquet(path).schema_arrow.names
        self.columns = column_names(self.header)
        if not is_header(self.header):
            raise UserError(f"{path} needs the columns {wanted}. It has {quoted(self.header)}.")

    def box(self, labels: Sequence[str]) -> BoxColumns | None:
        others = [name for name in self.columns if name not in labels]
        box = BoxColumns.among(others)
        if not box and (stray := [name for name in others if name in ONLY_OF_A_BOX]):
            raise UserError(f"{self.path} has the column {stray[0]}, and a box needs all of {BOXES_WANTED}.")
        return box

    def samples(
        self, labels: Sequence[str], found: Findings, people: dict[str, str], may_be_empty: bool = False
    ) -> Iterator[Sample]:
        """Each good row, with its `labels` columns as a flat label, where an empty one is NaN if it may be empty.

        `people` keeps each one's first spelling.
        """
        return (sample for sample, _ in self.rows(labels, self.box(labels), (), found, people, may_be_empty))

    def rows(
        self,
        labels: Sequence[str],
        box: BoxColumns | None,
        others: Sequence[str],
        found: Findings,
        people: dict[str, str],
        may_be_empty: bool = False,
    ) -> Iterator[tuple[Sample, dict[str, str]]]:
        """As `samples`, with the text of those `others` that the table has."""
        numeric = [self._index(name) for name in (*labels, *(box.names if box else ()))]
        optional = set(numeric[: len(labels)] if may_be_empty else ())
        texts = {name: self._index(name) for name in ("image", "person", "subset", *others) if name in self.columns}
        commas = self._csv.has_decimal_commas(numeric) if self._csv else False
        names, values = self._survey([*numeric, *(texts[name] for name in others if name in texts)])
        split_columns, split_of = self._splits(names, values)
        texts = {name: index for name, index in texts.items() if index not in split_columns}
        folder = self.path.parent
        finder = Finder.near(self.path, [folder, child(folder, "images"), folder.parent], names)
        malformed: list[tuple[int, str]] = []
        for line, row in found.each(self.path, self._rows([*numeric, *texts.values(), *split_columns], malformed)):
            with found.at(origin := f"{self.path}:{line}"):
                text = {name: row[index] for name, index in texts.items()}
                if empty := [name for name, value in text.items() if not value and name in ("image", "person")]:
                    raise ValueError(f"{empty[0]} is empty")
                name, person, split = portable(text["image"]), text.get("person"), split_of(row)
                numbers = np.array(
                    [
                        np.nan
                        if i in optional and row[i].lower() in NO_VALUE
                        else parse_number(row[i], commas, self.header[i])
                        for i in numeric
                    ]
                )
                sample = Sample(
                    image=finder.find(name),
                    name=name,
                    origin=origin,
                    group=people.setdefault(folded(person).rstrip(".\0"), person) if person else name,
                    label=numbers[: len(labels)],
                    box=box.corners(numbers[len(labels) :]) if box else None,
                    split=split,
                    subset=text.get("subset", ""),
                )
                yield sample, text
        found.problems += [f"{self.path}:{line}: {problem}" for line, problem in malformed]

    def _survey(self, taken: list[int]) -> tuple[list[str], dict[int, set[str]]]:
        """Every row's image, and the first few values of each column that may hold the split."""
        image, names = self._index("image"), []
        others = (i for i, name in enumerate(self.columns) if i not in taken and name not in ("image", "person"))
        values: dict[int, set[str]] = {index: set() for index in others}
        for _, row in self._rows([image, *values], []):
            names.append(portable(row[image]))
            for index, seen in values.items():
                if len(seen) <= splits.MAX_VALUES or splits.split_of_word(row[index]):
                    seen.add(row[index])
        return names, values

    def _splits(self, names: list[str], values: dict[int, set[str]]) -> tuple[list[int], Callable[[list[str]], Split]]:
        """The columns that hold the split, and how to tell a row's. A column named `split` overrules all else."""
        is_stated, image = "split" in self.columns, self._index("image")
        meanings = {
            index: found
            for index in ([self._index("split")] if is_stated else values)
            if (found := splits.splits_of_values(self.columns[index], values[index]))
        }
        of_file = None if is_stated else splits.split_of_file(self.path)
        of_paths = None if meanings or of_file else splits.splits_of_paths(names)
        remedy = "" if is_stated else ". A column named split would settle it"

        def split_of(row: list[str]) -> Split:
            said: dict[Split, str] = {}
            for index, meaning in meanings.items():
                if not (split := meaning.get(row[index])):
                    raise ValueError(
                        f"{self.header[index]} is {row[index]!r}, and should be train, val or test{remedy}"
                    )
                said[split] = f"{self.header[index]} is {row[index]!r}"
            if of_file in ("val", "test") and "train" in said:
                said[of_file] = f"the file's name says {of_file}"
            if len(said) > 1:
                raise ValueError(", but ".join(said.values()) + remedy)
            if not (of_path := of_paths[portable(row[image])] if of_paths else "train"):
                raise ValueError(f"other images lie in train/ or test/, and {row[image]} in neither{remedy}")
            return next(iter(said), None) or of_file or of_path

        return list(meanings), split_of

    def _index(self, name: str) -> int:
        places = [index for index, column in enumerate(self.columns) if column == name]
        if len(places) != 1:
            written = " and ".join(self.header[index] for index in places) or "none"
            raise UserError(f"{self.path} needs one column for {name}, and has {written}.")
        return places[0]

    def _rows(self, wanted: list[int], malformed: list[tuple[int, str]]) -> Iterator[CsvRow]:
        if self._csv:
            yield from self._csv.rows(malformed)
            return
        require_small_enough(self.path)
        file = _open_parquet(self.path)
        require_few_enough(file.metadata.num_rows, self.path)
        line = 0
        try:
            for batch in file.iter_batches(1024, columns=[self.header[index] for index in wanted]):
                for record in batch.to_pylist():
                    line += 1
                    yield line, ["" if (cell := record.get(n)) is None else str(cell).strip() for n in self.header]
        except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
            raise UserError(f"{self.path} is damaged after row {line}: {error}") from error


def tables_at(
    place: Path, has_labels: Callable[[list[str]], bool], wanted: str, found: Findings
) -> Iterator[LabelTable]:
    """The tables of one dataset."""
    files = splits.one_per_split(table_files(place, has_labels))
    splits.note_unread_splits(place, files, found)
    return (LabelTable(file, has_labels, wanted) for file in files)
