"""How large an image may be. Its header is checked before any pixel is decoded."""

MAX_PIXELS = 80_000_000
MAX_IMAGE_BYTES = 512 * 2**20


def require_few_pixels(count: int) -> None:
    if count > MAX_PIXELS:
        raise ValueError(f"it has more pixels than the limit of {MAX_PIXELS:,}")
