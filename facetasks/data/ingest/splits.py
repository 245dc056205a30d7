"""Which faces are for testing, wherever a dataset says so: in a file's name, a folder's, or a table's column."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from facetasks.data.dataset import SPLIT_WORDS, Findings, Split
from facetasks.data.ingest.files import files_at, subfolders
from facetasks.errors import UserError

IS_A_SPLIT = re.compile("(data|dataset)?(split|partition)|traintest(split)?|splitname")
MAY_BE_A_SPLIT = ("set", "subset", "dataset", "usage")
FLAG = re.compile("(?:is|in|for)?(train|training|val|validation|test|testing)(?:set)?")
YES, NO = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no")
MAX_VALUES = 8  # of a column that may hold a split
LABEL_FOLDERS = ("annotations", "label", "labels", "clusterlabel")

Meanings = Mapping[str, Split | None]  # of each value; None where it is unclear


def split_of_word(word: str) -> Split | None:
    return SPLIT_WORDS.get(re.sub("[ _-]?set$", "", word.lower()))


def split_in_name(file: Path) -> tuple[Split | None, list[str]]:
    """The last split that a file's name mentions, and the words after it: `x_test_blur` is test and blur."""
    words = re.findall("[a-z]+|[0-9]+", re.sub("([a-z])([A-Z])", r"\1 \2", file.stem).lower())
    for index in reversed(range(len(words))):
        if split := split_of_word(words[index]):
            return split, words[index + 1 :]
    return None, []


def split_of_folder(folder: Path) -> Split | None:
    """Only if another split's folder lies beside it: people also try things out in a `test/`."""
    folder = folder.absolute()
    folder = folder.parent if folder.name.lower() in LABEL_FOLDERS else folder
    split = split_of_word(folder.name)
    return split if split and len(split_folders(folder.parent)) > 1 else None


def split_of_file(file: Path) -> Split | None:
    return split_in_name(file)[0] or split_of_folder(file.parent)


def split_folders(root: Path) -> list[Path]:
    """Such as `train/`, `valid/` and `test/`, with the first of those first."""
    folders = [folder for folder in subfolders(root) if split_of_word(folder.name)]
    return sorted(folders, key=lambda folder: split_of_word(folder.name) != "train")


def here_or_by_split(root: Path, label_files: Callable[[Path], list[Path]]) -> list[Path]:
    """The label files of `root`, or else those of its splits' folders."""
    return label_files(root) or [file for folder in split_folders(root) for file in label_files(folder)]


def by_folder(files: list[Path]) -> list[list[Path]]:
    return [list(own) for _, own in groupby(files, lambda file: file.parent)]


def one_per_split(files: list[Path]) -> list[Path]:
    """Several label files of a folder make one dataset only if their names say which split each is."""
    for own in by_folder(files):
        if len(own) > 1 and not all(split_in_name(file)[0] for file in own):
            names = ", ".join(file.name for file in own)
            raise UserError(f"{own[0].parent} holds {names}. Name the file to read, or put train or test in each name.")
    return files


def note_unread_splits(root: Path, files: list[Path], found: Findings) -> None:
    """A `test.csv` that was not recognised beside a `train.csv` that was must not go unseen."""
    folders = split_folders(root) if files[0].parent in split_folders(root) else [files[0].parent]
    for folder in [] if root.is_file() else folders:
        for file in files_at(folder, ".*" + re.escape(files[0].suffix)):
            if file not in files and (split_in_name(file)[0] or folder not in {own.parent for own in files}):
                if file.stat().st_size:
                    found.notes.append(f"{file.relative_to(root)} was not read: it has no labels of this kind.")
                else:
                    found.problems.append(f"{file}: has no samples")


def splits_of_values(name: str, values: Iterable[str]) -> Meanings | None:
    """If a column with this name and these values holds a split."""
    meanings = {value: split_of_word(value) for value in values}
    filled = [value.lower() for value in meanings if value]
    if filled and all(value in (*YES, *NO) for value in filled):
        if flag := FLAG.fullmatch(name):
            yes = SPLIT_WORDS[flag[1]]
            no: Split = "test" if yes == "train" else "train"
            return {value: (yes if value.lower() in YES else no) if value else None for value in meanings}
        if name == "isvalid" and len(filled) > 1:  # fastai's validation faces, or a tracker's good samples
            return meanings
    found = set(filter(None, meanings.values()))
    # `status=valid` on every row is no split.
    looks_so = len(found) > 1 or (found == {"train"} and 1 < len(filled) <= MAX_VALUES)
    return meanings if IS_A_SPLIT.fullmatch(name) or (found and name in MAY_BE_A_SPLIT) or looks_so else None


def splits_of_paths(names: Sequence[str]) -> Meanings | None:
    """If some of the images lie in a folder such as `train/`, and some in one such as `test/`."""
    found = {name: next(filter(None, map(split_of_word, reversed(name.split("/")[:-1]))), None) for name in names}
    return found if "train" in (splits := set(found.values())) and splits & {"val", "test"} else None
