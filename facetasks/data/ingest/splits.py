"""Which faces are for testing, wherever a dataset says so: in a file's name, a folder's, or a table's column."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from facetasks.data.dataset import SPLIT_WORDS, Findings, Split
from facetasks.data.ingest.files import files_at, subfolders
from facetasks.errors import UserError

NAMES_A_SPLIT = re.compile("(data|dataset)?(split|partition)|traintest(split)?|splitname")
FLAG = re.compile("(?:is|in|for)?(train|training|test|testing)(?:set)?")
YES, NO = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no")
MAX_VALUES = 8  # of a column that may hold a split


def split_of_word(word: str) -> Split | None:
    return SPLIT_WORDS.get(re.sub("[ _-]?set$", "", word.lower()))


def split_in_name(file: Path) -> tuple[Split | None, list[str]]:
    """The last split that a file's name mentions, and the words after it: `x_test_blur` is test and blur.

    If it mentions none, its folder's.
    """
    words = re.findall("[a-z]+|[0-9]+", re.sub("([a-z])([A-Z])", r"\1 \2", file.stem).lower())
    for index in reversed(range(len(words))):
        if split := split_of_word(words[index]):
            return split, words[index + 1 :]
    return split_of_folder(file.parent), []


def split_of_folder(folder: Path) -> Split | None:
    """Only if another split's folder lies beside it: people also try things out in a `test/`."""
    split = split_of_word((folder := folder.absolute()).name)
    return split if split and len(split_folders(folder.parent)) > 1 else None


def split_folders(root: Path) -> list[Path]:
    """Such as `train/`, `valid/` and `test/`, with the first of those first."""
    folders = [folder for folder in subfolders(root) if split_of_word(folder.name)]
    return sorted(folders, key=lambda folder: split_of_word(folder.name) != "train")


def here_or_by_split(root: Path, label_files: Callable[[Path], list[Path]]) -> list[Path]:
    """The label files of `root`, or else those of its splits' folders."""
    return label_files(root) or [file for folder in split_folders(root) for file in label_files(folder)]


def one_per_split(files: list[Path]) -> list[Path]:
    """Several label files make one dataset only if their names say which split each is."""
    if len(files) > 1 and not all(split_in_name(file)[0] for file in files):
        names = ", ".join(file.name for file in files)
        raise UserError(f"{files[0].parent} holds {names}. Name the file to read, or put train or test in each name.")
    return files


def note_unread_splits(root: Path, files: list[Path], found: Findings) -> None:
    """A `test.csv` that was not recognised beside a `train.csv` that was must not go unseen."""
    folders = split_folders(root) if files[0].parent in split_folders(root) else [files[0].parent]
    for folder in [] if root.is_file() else folders:
        for file in files_at(folder, ".*" + re.escape(files[0].suffix)):
            if file not in files and split_in_name(file)[0]:
                if file.stat().st_size:
                    found.notes.append(f"{file.relative_to(root)} was not read: it has no labels of this kind.")
                else:
                    found.problems.append(f"{file}: has no samples")


def splits_of_values(name: str, values: Iterable[str]) -> Mapping[str, Split | None] | None:
    """What each value means, if a column with this name and these values holds a split. None is an unclear value."""
    meanings = {value: split_of_word(value) for value in values}
    filled = [meaning for value, meaning in meanings.items() if value]
    if (flag := FLAG.fullmatch(name)) and all(value.lower() in (*YES, *NO, "") for value in meanings):
        yes, no = ("train", "test") if flag[1].startswith("train") else ("test", "train")
        return {value: SPLIT_WORDS[yes if value.lower() in YES else no] if value else None for value in meanings}
    is_split = NAMES_A_SPLIT.fullmatch(name) or (filled and all(filled))
    return meanings if is_split or ("train" in filled and len(filled) <= MAX_VALUES) else None


def splits_of_paths(names: Sequence[str]) -> list[Split] | None:
    """Of images that all lie in folders such as `train/` and `test/`, of which one is for training."""
    found = [next(filter(None, map(split_of_word, reversed(name.split("/")[:-1]))), None) for name in names]
    return list(filter(None, found)) if all(found) and "train" in found else None
