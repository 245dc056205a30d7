"""dlib's imglab XML: dataset > images > image > box > part. Pixels count from 0."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from xml.parsers import expat

import numpy as np

from facetasks.data.dataset import Dataset, Format, Sample
from facetasks.data.ingest.files import Finder, files_at, folded, mentions, portable
from facetasks.data.ingest.splits import here_or_by_split
from facetasks.data.ingest.text import numbers, require_small_enough
from facetasks.errors import UserError
from facetasks.landmarks.formats.annotations import LandmarkFindings, box_at, split_and_subset
from facetasks.landmarks.formats.scheme_file import choose_scheme
from facetasks.landmarks.settings import LandmarkRead

BLOCK_BYTES, MAX_NESTING = 2**20, 32
PROBES, RARE = 100, 0.1  # a part that fewer of the first boxes have is a slip

Attributes = dict[str, str]


@dataclass(slots=True)
class _Box:
    line: int
    image: Attributes
    attributes: Attributes
    parts: list[Attributes] = field(default_factory=list)


def label_files(root: Path) -> list[Path]:
    """imglab's files of boxes alone count only when there are no others."""

    def own(place: Path) -> list[Path]:
        return [file for file in files_at(place, r".*\.xml") if mentions(file, b"<dataset")]

    files = here_or_by_split(root, own)
    return [file for file in files if mentions(file, b"<part")] or files


def read(root: Path, settings: LandmarkRead) -> Dataset:
    found = LandmarkFindings()
    files = found.files_to_read(root, label_files(root))
    if not (probes := list(islice(filter(_is_face, _boxes(files[0])), PROBES))):
        raise UserError(f"{files[0]} has no box with parts, so no landmarks.")
    usual = _usual_numbers(probes)
    scheme = choose_scheme(settings.scheme, files[0], len(usual) or len(probes[0].parts))
    first = int(scheme.count in usual and 0 not in usual)  # they may count from 0 or from 1
    wanted = usual if len(usual) == scheme.count else list(range(first, first + scheme.count))
    for file in files:
        finder, place = Finder(file.parent), split_and_subset(file, files)
        for box in found.each(file, _boxes(file)):
            if not _is_face(box):
                found.skipped["boxes that are marked ignore, or have no parts"] += 1
                continue
            with found.at(origin := f"{file}:{box.line}"):
                if not (name := portable(box.image.get("file", ""))):
                    raise ValueError("the box's image has no file")
                size = [int(v) for v in _numbers(box.image, "width", "height")] if "width" in box.image else None
                sample = Sample(
                    image=finder.find(name),
                    name=name,
                    origin=origin,
                    group=folded(name).replace("_mirror.", "."),
                    label=np.array(_points(box, wanted)),
                    box=box_at(*_numbers(box.attributes, "left", "top", "width", "height")),
                    stated_size=(size[0], size[1]) if size and all(size) else None,
                    **place,
                )
                found.add_face(sample, scheme)
    return found.landmark_dataset(scheme, format=FORMAT.name)


def _is_face(box: _Box) -> bool:
    return bool(box.parts) and box.attributes.get("ignore", "0").lower() not in ("1", "true")


def _numbers(attributes: Attributes, *names: str) -> list[float]:
    return numbers([attributes.get(name, "") for name in names], len(names), ", ".join(names))


def _usual_numbers(boxes: list[_Box]) -> list[int]:
    """Those of the parts, in order. A model of the eyes alone keeps 36 to 47."""
    names = Counter(part.get("name", "").strip() for box in boxes for part in box.parts)
    return sorted({int(name) for name, count in names.items() if name.isdecimal() and count >= RARE * len(boxes)})


def _points(box: _Box, wanted: list[int]) -> list[list[float]]:
    """NaN for a part that the box lacks."""
    by_number = {_numbers(part, "name")[0]: _numbers(part, "x", "y") for part in box.parts}
    if len(by_number) < len(box.parts):
        raise ValueError("the box has two parts of one name")
    if unknown := by_number.keys() - set(wanted):
        raise ValueError(f"the box has a part {min(unknown):g}, and the others run from {wanted[0]} to {wanted[-1]}")
    return [by_number.get(number, [np.nan, np.nan]) for number in wanted]


def _boxes(file: Path) -> Iterator[_Box]:
    """Streams, since a file may hold millions of parts."""
    parser = expat.ParserCreate()
    inside: list[tuple[str, Attributes]] = []
    boxes: list[_Box] = []

    def refuse(why: str) -> None:
        raise UserError(f"{file}:{parser.CurrentLineNumber}: {why}")

    def start(tag: str, attributes: Attributes) -> None:
        parent, of_parent = inside[-1] if inside else ("", {})
        if tag == "box":
            boxes.append(_Box(parser.CurrentLineNumber, of_parent if parent == "image" else {}, attributes))
        elif (parent, tag) == ("box", "part"):
            boxes[-1].parts.append(attributes)
        inside.append((tag, attributes))
        if len(inside) > MAX_NESTING:
            refuse(f"elements are nested past the limit of {MAX_NESTING}.")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: inside.pop()
    parser.EntityDeclHandler = lambda *_: refuse("XML entities are refused, as they can expand without bound.")
    require_small_enough(file)
    try:
        with file.open("rb") as stream:
            while block := stream.read(BLOCK_BYTES):
                parser.Parse(block)
                yield from boxes[:-1]  # the last may still be open
                del boxes[:-1]
            parser.Parse(b"", True)
    except (expat.ExpatError, ValueError, LookupError) as error:
        raise UserError(f"{file} is not XML: {error}") from None
    yield from boxes


FORMAT = Format(
    name="dlib",
    layout="imglab .xml files beside the images",
    detect=lambda root: bool(label_files(root)),
    read=read,
    options=("scheme",),
    general=True,
)
