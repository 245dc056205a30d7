"""Choose a dataset's landmark scheme: a built-in one, or one from a YAML file."""

from pathlib import Path

from pydantic import Field, ValidationError

from facetasks.config import Section
from facetasks.data.ingest.files import files_at
from facetasks.data.ingest.splits import split_of_word
from facetasks.data.ingest.text import MAX_YAML_BYTES, parse_yaml, read_text
from facetasks.errors import UserError, refuse_problems
from facetasks.landmarks.schemes import SCHEMES, Scheme
from facetasks.landmarks.settings import LandmarkRead

MAX_POINTS = 1000
EXAMPLE = "points: 5\n  mirror: [[0, 1], [3, 4]]\n  normaliser: [0, 1]"

End = int | list[int]  # a point, or the mean of several


class _Written(Section):
    points: int = Field(ge=2, le=MAX_POINTS)
    mirror: list[tuple[int, int]]
    normaliser: tuple[End, End]
    pupils: tuple[End, End] | None = None


def choose_scheme(given: str | None, labels: Path, count: int, root: Path | None = None) -> Scheme:
    """The one asked for, else a `scheme.yaml` near `labels` or in `root`, else the built-in one for `count`."""
    if given:
        return SCHEMES.get(given.lower()) or read_scheme(Path(given))
    folder = labels.absolute().parent
    is_a_part = split_of_word(folder.name) or folder.name.lower() == "annotations"
    for place in filter(None, (folder, folder.parent if is_a_part else None, root)):
        if beside := files_at(place, r"scheme\.ya?ml"):
            return read_scheme(beside[0])
    if known := [scheme for scheme in SCHEMES.values() if scheme.count == count]:
        return known[0]
    raise UserError(
        f"{labels} has {count} points a face, and needs a scheme that says which mirror each other and which two "
        f"normalise the error. Put it in scheme.yaml beside it, or name its file with "
        f"{LandmarkRead.spelling('scheme')}. For example:\n  {EXAMPLE}"
    )


def read_scheme(path: Path) -> Scheme:
    if not path.exists():
        raise UserError(f"The scheme {path} is neither a file nor one of {', '.join(SCHEMES)}.")
    content = parse_yaml(read_text(path, MAX_YAML_BYTES), path)
    if not isinstance(content, dict):
        raise UserError(f"{path} should be like:\n  {EXAMPLE}")
    try:
        written = _Written.model_validate({str(k).lower().replace("izer", "iser"): v for k, v in content.items()})
    except ValidationError as error:
        refuse_problems(path, [f"{problem['loc'][0]}: {problem['msg'].lower()}" for problem in error.errors()])
    normaliser, pupils = _ends(written.normaliser), written.pupils and _ends(written.pupils)
    paired = [point for pair in written.mirror for point in pair]
    used = paired + [point for end in (*normaliser, *(pupils or ())) for point in end]
    problems = [
        *(f"there is no point {p}: they count from 0" for p in sorted(set(used) - set(range(written.points)))),
        *(f"mirror: point {p} is listed twice" for p in sorted(set(paired)) if paired.count(p) > 1),
        *(
            f"{name}: needs two different ends"
            for name, ends in (("normaliser", normaliser), ("pupils", pupils))
            if ends and (ends[0] == ends[1] or not all(ends))
        ),
    ]
    refuse_problems(path, problems)
    return Scheme.named_by_content(written.points, written.mirror, normaliser, pupils)


def _ends(ends: tuple[End, End]) -> tuple[list[int], list[int]]:
    first, second = (sorted(set(end)) if isinstance(end, list) else [end] for end in ends)
    return first, second
