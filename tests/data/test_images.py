import struct
import zlib

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

from facetasks.data.crop import crop
from facetasks.data.images import ImageFile
from tests.data.support import backdrop, save

IMAGE = backdrop(0, 50, 40)
GREY = IMAGE[..., 0]


@pytest.mark.parametrize(
    ("suffix", "stored", "expected"),
    [
        (".png", GREY, np.dstack([GREY] * 3)),
        (".png", GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3)),
        (".png", np.dstack([IMAGE[..., ::-1], np.full_like(GREY, 255)]), IMAGE),
        *((suffix, IMAGE[..., ::-1].astype(np.uint16) * 257, IMAGE) for suffix in (".png", ".tiff")),
        *((suffix, IMAGE[..., ::-1], IMAGE) for suffix in (".bmp", ".tiff", ".webp", ".ppm")),
    ],
)
def test_every_kind_of_pixel_becomes_8_bit_rgb(tmp_path, suffix, stored, expected):
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), stored)
    np.testing.assert_array_equal(ImageFile(path).decode().pixels, expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("suffix", "spare"), [(".jpg", 1), (".jpg", 4), (".jpg", 8), (".png", 4)])
def test_a_crop_is_of_the_upright_image_however_small_it_was_decoded(tmp_path, orientation, suffix, spare):
    stored = cv2.circle(np.zeros((321, 401, 3), np.uint8), (190, 170), 50, (255, 0, 0), -1)
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(stored).save(path := tmp_path / f"a{suffix}", exif=exif, subsampling=0, quality=95)
    upright = np.array(PIL.ImageOps.exif_transpose(PIL.Image.open(path)))
    centre = np.argwhere(upright[..., 0] > 128).mean(axis=0)[::-1]
    picture = ImageFile(path).decode(spare)
    assert picture.size == ImageFile(path).size == upright.shape[1::-1]
    assert picture.reduction == (spare if suffix == ".jpg" else 1)
    red = crop(picture.pixels, picture.reduce(np.concatenate([centre - 128, centre + 128])), 32, 32)[..., 0]
    found = (np.indices(red.shape) * red).sum(axis=(1, 2)) / red.sum()
    np.testing.assert_allclose(found, 15.5, atol=0.08)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.05, 0.8])
def test_a_file_cut_short_is_no_image(tmp_path, suffix, share):
    content = (path := save(tmp_path / f"a{suffix}", backdrop(1, 200, 200))).read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(ValueError, match="not a whole image"):
        ImageFile(path).decode()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9000, 10_000, 100_000])
def test_an_image_past_the_pixel_limit_is_refused_by_its_header(tmp_path, side):
    content = (path := save(tmp_path / "a.png", IMAGE)).read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ValueError, match="limit of 80,000,000"):
        ImageFile(path)
