"""Images of any size and mode, decoded to 8-bit pixels of one size."""

import hashlib
import io
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median_low
from typing import IO, Annotated

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from pydantic import Field

from pacbound.format.data.arrays import Arrays
from pacbound.format.data.source import Form, Request, Source
from pacbound.format.support import progress, storage
from pacbound.format.support.errors import InputError
from pacbound.format.support.records import Record

MAX_PIXELS = 80_000_000
# A network that is trained from scratch under a bound gains little from more.
MAX_FITTED_SIDE = 64
FIT_IMAGES = 200
# Other formats that Pillow knows, such as EPS, start outside programs.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MODES = {1: "L", 3: "RGB"}
# An image is shrunk by quick means only while it stays this many times the size that is wanted.
_GAP = 3
_THREADS, _AT_ONCE = 8, 16
_DEPTH, _WHITE = "bits in a channel", 65535
# By EXIF orientation.
_TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
_TURNS |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}

Stored = Path | IO[bytes] | Image.Image


class ImageSchema(Record):
    # The side that a pretrained network asked for. Without it, the input shape was fitted on the split.
    image_side: Annotated[int, Field(ge=1, le=2048)] | None
    # Since format 2: the depths that the split's images have, and what is white in those of 16 bits.
    depths: tuple[int, ...] | None = Field(default=None, exclude_if=lambda value: value is None)
    white: Annotated[int, Field(ge=1)] | None = Field(default=None, exclude_if=lambda value: value is None)


class Images(Source):
    def __init__(self, name: str, names: Sequence[str], image: Callable[[int], Stored], request: Request) -> None:
        self.name, self.kind, self.assumptions = name, "images", {}
        self._names, self._image, self._side = names, image, request.image_side
        self._resize, self._inspects = request.resize, request.format.inspects_images
        self.needs_split = request.image_side is None and request.resize is None
        self._new = request.form is not None
        self._digests = np.zeros((len(names), 32), np.uint8)

    def __len__(self) -> int:
        return len(self._names)

    def row_name(self, row: int) -> str:
        return self._names[row]

    def place(self, row: int) -> str:
        return f"image {self._names[row]}"

    def fit(self, rows: np.ndarray) -> Form:
        schema = ImageSchema(image_side=self._side).model_dump()
        if self._side:
            return Form((3, self._side, self._side), "uint8", schema)

        if self._resize:
            return Form(self._resize(Image.new("RGB", (64, 64))).shape, "uint8", schema)

        def described(image: Image.Image) -> tuple[int, int, bool, int, int]:
            colour = image.mode == "RGB" and np.ptp(np.asarray(image.resize((32, 32))), axis=2).any()
            brightest = int(np.asarray(image).max()) if image.mode.startswith("I") else 0
            return image.width, image.height, bool(colour), image.info[_DEPTH], brightest

        found = self._decoded(rows[:FIT_IMAGES], MAX_FITTED_SIDE, described)
        widths, heights, colours, depths, brightest = zip(*found, strict=True)
        if self._inspects:
            # A sensor of 8, 10 or 12 bits often writes into 16.
            white = 2 ** min(max(max(brightest).bit_length(), 1), 16) - 1 if any(brightest) else None
            schema = ImageSchema(image_side=None, depths=tuple(sorted(set(depths))), white=white).model_dump(
                mode="json"
            )
        width, height = median_low(widths), median_low(heights)
        longest = max(width, height, MAX_FITTED_SIDE)
        height, width = (max(1, side * MAX_FITTED_SIDE // longest) for side in (height, width))
        return Form((3 if any(colours) else 1, height, width), "uint8", schema)

    def prepare(self, form: Form, rows: np.ndarray) -> np.ndarray:
        if form.input_dtype != "uint8" or len(form.input_shape) != 3 or form.input_shape[0] not in _MODES:
            raise InputError(
                f"{self.name} holds images, but the classifier takes {form.input_dtype} arrays of shape "
                f"{form.input_shape}. Give such arrays in an .npz file."
            )
        channels, height, width = form.input_shape
        out = storage.allocate((len(rows), *form.input_shape), np.uint8, self.name)
        # Arrays of pixels have no schema, and 8 bits.
        schema = form.read(ImageSchema) if form.preparation else ImageSchema(image_side=None, depths=(8,))

        def resized(image: Image.Image) -> tuple[np.ndarray, bytes]:
            depth, image = image.info[_DEPTH], _in_8_bits(image, schema.white or _WHITE).convert(_MODES[channels])
            # The two depths mean the same only if 16 bits are used in full, which a nearly black image does not show.
            other = self._new and depth not in (schema.depths or (depth,))
            if other and ((schema.white or _WHITE) < _WHITE or (depth == 16 and np.asarray(image).max() < 16)):
                raise InputError(
                    f"{self.name} has images of {depth} bits, and the certified ones had {24 - depth}, with "
                    "another range of values. Save them as those were."
                )
            digest = _digest(image)
            if self._resize:
                return self._resize(image), digest
            image = image.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=_GAP)
            return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), digest

        side = MAX_PIXELS if self._resize else max(width, height)
        for place, (pixels, digest) in enumerate(self._decoded(rows, side, resized)):
            out[place], self._digests[rows[place]] = pixels, np.frombuffer(digest, np.uint8)
            progress.report(f"Reading {self.name}", place + 1, len(rows))
        return out

    def contents(self, sample: np.ndarray) -> np.ndarray:
        return self.prepare(self.fit(sample), np.arange(len(self)))

    def pictures(self, rows: np.ndarray) -> list[Image.Image]:
        """At their own sizes, as a viewer shows them."""
        images = list(self._decoded(rows, MAX_PIXELS, lambda image: image))
        self._digests[rows] = [np.frombuffer(_digest(image), np.uint8) for image in images]
        return images

    def identities(self, rows: np.ndarray, x: np.ndarray) -> np.ndarray:
        """The pixels before they are resized, since another release of Pillow may resize them a little differently."""
        return self._digests[rows] if self._inspects else x

    def _decoded[T](self, rows: np.ndarray, side: int, use: Callable[[Image.Image], T]) -> Iterator[T]:
        """`use` of each image, in order. Decoding has several threads, but the source is only called from this one."""

        def decode(part: list[tuple[int, Stored]]) -> list[T]:
            return [use(self._decode(row, stored, side)) for row, stored in part]

        def fetched(row: int) -> Stored:
            # A source may hand out one object again and again, as for the frames of a file.
            stored = self._image(row)
            return self._decode(row, stored, side) if isinstance(stored, Image.Image) else stored

        threads = min(_THREADS, os.cpu_count() or 1)
        # Pillow warns of large images and odd metadata, and neither matters here.
        with ThreadPoolExecutor(threads) as pool, warnings.catch_warnings(action="ignore"):
            for start in range(0, len(rows), threads * _AT_ONCE):
                items = [(row, fetched(row)) for row in rows[start : start + threads * _AT_ONCE].tolist()]
                for part in pool.map(decode, (items[at : at + _AT_ONCE] for at in range(0, len(items), _AT_ONCE))):
                    yield from part

    def _decode(self, row: int, stored: Stored, side: int) -> Image.Image:
        """A JPEG that is far larger than the `side` that is wanted is decoded at a fraction of its size."""
        try:
            if isinstance(stored, Image.Image):
                return _upright(stored)
            # Read from a file, a damaged length would be allocated in full.
            file = io.BytesIO(stored.read_bytes()) if isinstance(stored, Path) else stored
            with Image.open(file, formats=FORMATS) as image:
                image.draft(None, (_GAP * side, _GAP * side))
                return _upright(image)
        # Pillow's decoders raise errors of many types on a damaged file.
        except Exception as error:
            cause = "it is not an image in a known format" if isinstance(error, UnidentifiedImageError) else error
            raise InputError(f"Cannot read {self.place(row)} ({cause}). Repair it or remove it.") from error


def from_arrays(arrays: Arrays, request: Request) -> Images:
    """Arrays of pixels as images, for a network that resizes them in its own way."""
    x = arrays.x
    if x.ndim != 4 or x.shape[1] not in _MODES or x.dtype != np.uint8:
        raise InputError(f"The model needs 8-bit grey or RGB images, and {arrays.name} holds {x.dtype} {x.shape[1:]}.")

    def image(row: int) -> Image.Image:
        return Image.fromarray(x[row, 0] if x.shape[1] == 1 else x[row].transpose(1, 2, 0))

    source = Images(arrays.name, list(map(arrays.row_name, range(len(x)))), image, request)
    for name in ("kind", "labels", "groups", "group_names", "classes", "assumptions"):
        setattr(source, name, getattr(arrays, name))
    source.test = from_arrays(arrays.test, request) if isinstance(arrays.test, Arrays) else None
    return source


def _digest(image: Image.Image) -> bytes:
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).digest()


def _upright(image: Image.Image) -> Image.Image:
    """The image as a viewer shows it, in mode L or RGB, or in 16 bits of grey."""
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"it is {image.width} x {image.height}, and the limit is {MAX_PIXELS:,} pixels")
    # Pillow keeps only the high byte of a colour image of 16 bits.
    deep = image.mode.startswith("I") or any(";16B" in str(tile.args) for tile in getattr(image, "tile", ()))
    image.load()
    # `exif_transpose` writes the other tags back, and fails where a camera gave one the wrong type.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    image = image.transpose(Image.Transpose[turn]) if turn else image.copy()
    if image.mode == "F":
        raise ValueError("its pixels are floats with no fixed range; give such images as an .npz file")
    if not image.mode.startswith("I"):
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        image = image if image.mode in _MODES.values() else image.convert("RGB")
    image.info[_DEPTH] = 16 if deep else 8
    return image


def _in_8_bits(image: Image.Image, white: int) -> Image.Image:
    """Pillow's own conversion clips 16 bits at 255."""
    if not image.mode.startswith("I"):
        return image
    return Image.fromarray((np.asarray(image).astype(np.int32).clip(0, white) * 256 // (white + 1)).astype(np.uint8))
