"""A user's own table, in CSV or Parquet: a row per face, with its image, person and labels."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from facetasks.data.dataset import SPLIT_WORDS, Findings, Sample, require_few_enough
from facetasks.data.ingest.csv_file import CsvFile, CsvRow, parse_number
from facetasks.data.ingest.files import Finder, child, files_at, folded, note_unread_splits, portable, split_in_name
from facetasks.data.ingest.predictions import holds_predictions
from facetasks.data.ingest.text import MAX_LABEL_FILE_BYTES, require_small_enough
from facetasks.errors import UserError

TABLE_NAME = r".*\.(csv|tsv|parquet)"
BOX = ("left", "top", "right", "bottom")
ALIASES = {
    **dict.fromkeys(("imagepath", "imagefile", "imagename", "path", "file", "filename", "filepath"), "image"),
    **dict.fromkeys(("personid", "subject", "subjectid", "participant", "participantid"), "person"),
}


def column_name(written: str) -> str:
    """`Image Path`, `x_0` and `Pitch (deg)` as image, x0 and pitchdeg."""
    name = re.sub("[^a-z0-9]", "", written.lower().replace("°", "deg"))
    return ALIASES.get(name, name)


def table_files(place: Path, has_labels: Callable[[list[str]], bool]) -> list[Path]:
    """The tables that seem to hold labels. Their reader says what else is wrong with them.

    What `predict` left in a dataset's folder counts only when it is named itself.
    """
    files = [file for file in files_at(place, TABLE_NAME) if has_labels(list(map(column_name, _first_words(file))))]
    return [file for file in files if file == place or not holds_predictions(file)]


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
    """One CSV or Parquet file of labels, read as samples."""

    def __init__(self, path: Path, has_labels: Callable[[list[str]], bool], wanted: str) -> None:
        def is_header(cells: list[str]) -> bool:
            names = list(map(column_name, cells))
            return "image" in names and has_labels(names)

        self.path = path
        self._csv = None if _is_parquet(path) else CsvFile(path, MAX_LABEL_FILE_BYTES, is_header, wanted)
        self._written = self._csv.header if self._csv else _open_parquet(path).schema_arrow.names
        self.columns = list(map(column_name, self._written))
        if not is_header(self._written):
            raise UserError(f"{path} needs the columns {wanted}. It has {', '.join(self._written)[:200]}.")

    def samples(self, labels: Sequence[str], found: Findings, people: dict[str, str]) -> Iterator[Sample]:
        """Each good row, with its `labels` columns as a flat label. `people` keeps each one's first spelling."""
        box = [name for name in BOX if name in self.columns]
        if 0 < len(box) < len(BOX):
            raise UserError(f"{self.path} has the column {box[0]}, and a box needs all of {', '.join(BOX)}.")
        numeric = {name: self._index(name) for name in (*labels, *box)}
        texts = {name: self._index(name) for name in ("image", "person", "split", "subset") if name in self.columns}
        commas = self._csv.has_decimal_commas(list(numeric.values())) if self._csv else False
        names = [portable(row[texts["image"]]) for _, row in self._rows([texts["image"]], [])]
        finder = Finder.among([self.path.parent, child(self.path.parent, "images"), self.path.parent.parent], names)
        split = split_in_name(self.path)[0] or "train"
        malformed: list[tuple[int, str]] = []
        for line, row in found.each(self.path, self._rows([*numeric.values(), *texts.values()], malformed)):
            with found.at(origin := f"{self.path}:{line}"):
                text = {"split": split} | {name: row[index] for name, index in texts.items()}
                if empty := [name for name, value in text.items() if not value and name != "subset"]:
                    raise ValueError(f"{empty[0]} is empty")
                if text["split"].lower() not in SPLIT_WORDS:
                    raise ValueError(f"split is {text['split']!r}, and should be train, val or test")
                values = np.array([parse_number(row[i], commas, self._written[i]) for i in numeric.values()])
                name, person = portable(text["image"]), text.get("person")
                yield Sample(
                    image=finder.find(name),
                    name=name,
                    origin=origin,
                    group=people.setdefault(folded(person), person) if person else name,
                    label=values[: len(labels)],
                    box=values[len(labels) :] if box else None,
                    split=SPLIT_WORDS[text["split"].lower()],
                    subset=text.get("subset", ""),
                )
        found.problems += [f"{self.path}:{line}: {problem}" for line, problem in malformed]

    def _index(self, name: str) -> int:
        places = [index for index, column in enumerate(self.columns) if column == name]
        if len(places) != 1:
            written = " and ".join(self._written[index] for index in places) or "none"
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
            for batch in file.iter_batches(1024, columns=[self._written[index] for index in wanted]):
                for record in batch.to_pylist():
                    line += 1
                    yield line, ["" if (cell := record.get(n)) is None else str(cell).strip() for n in self._written]
        except (OSError, pa.ArrowException, UnicodeDecodeError) as error:
            raise UserError(f"{self.path} is damaged after row {line}: {error}") from error


def tables_at(
    place: Path, has_labels: Callable[[list[str]], bool], wanted: str, found: Findings
) -> Iterator[LabelTable]:
    """The tables of one dataset."""
    files = one_per_split(table_files(place, has_labels))
    note_unread_splits(place, files, found)
    return (LabelTable(file, has_labels, wanted) for file in files)


def one_per_split(files: list[Path]) -> list[Path]:
    """Several label files make one dataset only if their names say which split each is."""
    if len(files) > 1 and not all(split_in_name(file)[0] for file in files):
        names = ", ".join(file.name for file in files)
        raise UserError(f"{files[0].parent} holds {names}. Name the file to read, or put train or test in each name.")
    return files
