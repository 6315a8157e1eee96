"""Image files are read as a viewer shows them, and new ones as the training images were."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from pgmuda.data.codec import Codec
from pgmuda.data.load import Request, load, reload
from pgmuda.errors import DataError
from pgmuda.graph.schema import Slot

INK = np.tri(6, 10, dtype=bool)
SHADES = np.random.default_rng(0).integers(0, 256, (6, 10, 3))
SHADES[0, :2] = [[0], [255]]
GREYS = SHADES[..., :1]


def save_16_bits(path, levels, key=None):
    """A PNG written by hand, since Pillow writes no 16-bit colour."""

    def chunk(name, body):
        return (
            struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        )

    height, width, bands = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[bands], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in levels)
    hidden = b"" if key is None else chunk(b"tRNS", struct.pack(">H", key) * bands)
    parts = chunk(b"IHDR", header), hidden, chunk(b"IDAT", zlib.compress(rows)), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


def picture(array):
    return Image.fromarray(np.squeeze(array).astype(np.uint8))


def fitted(folder):
    """The codec after a trip through JSON, as a run has it."""
    codec = load(Request(folder), [Slot("x", "input")]).codec
    return Codec.from_json(json.loads(json.dumps(codec.to_json())))


def seen(folder, codec=None):
    """`(files, height, width, channels)` in the order of their names, and the summary."""
    fresh = reload(Request(folder), codec or fitted(folder))
    return fresh.exam.rows.values["x"].transpose(0, 2, 3, 1), " ".join(fresh.summary)


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (100, 255), (255, 0)])
def test_every_kind_of_transparency_shows_the_drawing(tmp_path, ink, paper):
    flat = np.full(INK.shape, ink)
    picture(np.dstack([flat, flat, flat, 255 * INK])).save(tmp_path / "a.png")
    picture(np.dstack([flat, flat, flat, 255 * INK])).save(tmp_path / "b.webp", lossless=True)
    picture(np.dstack([flat, 255 * INK])).save(tmp_path / "c.tif")
    keyed = np.where(INK, ink, 7)
    picture(keyed).save(tmp_path / "d.png", transparency=7)
    picture(np.dstack([keyed] * 3)).save(tmp_path / "e.png", transparency=(7, 7, 7))
    indexed = picture(INK)
    indexed.putpalette([ink] * 6)
    indexed.save(tmp_path / "f.png", transparency=0)
    indexed.save(tmp_path / "g.gif", transparency=0)
    save_16_bits(tmp_path / "h.png", keyed[..., None], key=7)
    save_16_bits(tmp_path / "i.png", np.dstack([keyed] * 3), key=7)
    save_16_bits(tmp_path / "j.png", np.dstack([flat, 65535 * INK]))
    save_16_bits(tmp_path / "k.png", np.dstack([flat, flat, flat, 65535 * INK]))
    images, _ = seen(tmp_path)
    assert len(images) == 11 and (images == np.where(INK, ink, paper)[..., None]).all()


def test_partial_transparency_blends(tmp_path):
    picture(np.dstack([SHADES, np.full(INK.shape, 51)])).save(tmp_path / "a.png")
    assert np.abs(seen(tmp_path)[0][0] - (0.2 * SHADES + 0.8 * 255)).max() <= 0.5


@pytest.mark.parametrize("shades", [GREYS, SHADES])
@pytest.mark.parametrize("bits", [8, 10, 12, 16])
def test_16_bit_files_give_what_8_bit_ones_would(tmp_path, shades, bits):
    save_16_bits(tmp_path / "bright.png", shades << bits - 8)
    save_16_bits(tmp_path / "dark.png", shades // 4 << bits - 8)
    assert np.array_equal(seen(tmp_path)[0], [shades, shades // 4])


@pytest.mark.parametrize("order", ["<u2", ">u2"])
def test_16_bit_tiff(tmp_path, order):
    Image.fromarray((16 * GREYS[..., 0]).astype(order)).save(tmp_path / "a.tif")
    assert np.array_equal(seen(tmp_path)[0][0], GREYS)


def test_a_stuck_pixel_and_an_offset_flatten_nothing(tmp_path):
    levels = np.tile(16 * GREYS, (4, 4, 1))
    levels[-1, -1] = 65535
    save_16_bits(tmp_path / "a.png", levels)
    assert np.array_equal(seen(tmp_path)[0][0, :6, :10], GREYS)
    save_16_bits(tmp_path / "a.png", 30_000 + GREYS // 2)
    image = seen(tmp_path)[0][0]
    assert np.array_equal(image - image.min(), GREYS // 2)


def test_new_16_bit_files_keep_the_scale_of_training(tmp_path):
    path = tmp_path / "a.png"
    save_16_bits(path, 16 * GREYS)
    codec = fitted(tmp_path)
    save_16_bits(path, 4 * GREYS)
    images, summary = seen(tmp_path, codec)
    assert np.array_equal(images[0], GREYS // 4) and "Note" not in summary
    save_16_bits(path, 256 * GREYS)
    assert "clipped in: a.png" in seen(tmp_path, codec)[1]
    save_16_bits(path, GREYS // 2)
    assert "little contrast" in seen(tmp_path, codec)[1]


def test_16_bit_files_for_a_run_that_had_none(tmp_path):
    picture(GREYS).save(tmp_path / "a.png")
    codec = fitted(tmp_path)
    save_16_bits(tmp_path / "a.png", 16 * GREYS)
    images, summary = seen(tmp_path, codec)
    assert np.array_equal(images[0], GREYS) and "their own levels" in summary


def test_a_run_without_a_record_reads_files_as_it_was_trained(tmp_path):
    picture(np.dstack([SHADES, 255 * INK])).save(tmp_path / "a.png")
    save_16_bits(tmp_path / "b.png", 16 * SHADES)
    stored = fitted(tmp_path).to_json()
    del stored["codings"]["x"]["pixels"]
    images, summary = seen(tmp_path, Codec.from_json(stored))
    assert np.array_equal(images, [SHADES, SHADES // 16]) and "ignores transparency" in summary


@pytest.mark.parametrize("suffix", ["png", "tif", "webp", "jfif", "avif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_turned_photo_is_upright_and_keeps_its_shape(tmp_path, suffix, orientation, turns):
    upright, exif = np.dstack([200 * INK] * 3), Image.Exif()
    exif[274] = orientation
    best = {} if suffix == "tif" else {"quality": 100, "lossless": True}
    picture(upright).save(tmp_path / "a.png")
    picture(np.rot90(upright, turns)).save(tmp_path / f"b.{suffix}", exif=exif.tobytes(), **best)
    images, _ = seen(tmp_path)
    assert images.shape == (2, 6, 10, 3) and np.abs(images - upright).max() < 8


def test_whatever_is_passed_over_is_named(tmp_path):
    frames = [picture(GREYS), picture(255 - GREYS)]
    frames[0].save(tmp_path / "film.gif", save_all=True, append_images=frames[1:])
    for name in (*(f"{number}.xml" for number in range(20)), "z.heic", ".hidden.png"):
        (tmp_path / name).touch()
    (tmp_path / "__old").mkdir()
    (tmp_path / "loop").symlink_to(tmp_path)
    images, summary = seen(tmp_path)
    assert len(images) == 1 and "first frame is read of: film.gif" in summary
    assert all(name in summary for name in ("z.heic", ".hidden.png", "__old", "16 more"))


def test_a_file_of_another_format_is_refused_whatever_its_name(tmp_path):
    picture(GREYS).save(tmp_path / "a.png", "EPS")
    with pytest.raises(DataError, match=r"a\.png.*cannot identify"):
        fitted(tmp_path)


@pytest.mark.parametrize("level", [0, 1])
def test_an_alpha_channel_that_is_unfilled_or_of_ones_hides_nothing(tmp_path, level):
    picture(np.dstack([SHADES, np.full(INK.shape, level)])).save(tmp_path / "a.png")
    assert np.array_equal(seen(tmp_path)[0][0], SHADES)


@pytest.mark.parametrize("bits", [1, 4])
def test_a_handful_of_levels_is_spread_over_all(tmp_path, bits):
    levels = GREYS >> (8 - bits)
    save_16_bits(tmp_path / "a.png", levels)
    assert np.array_equal(seen(tmp_path)[0][0], levels << (8 - bits))


def test_a_hot_pixel_does_not_darken_the_others(tmp_path):
    greys = np.tile(GREYS, (5, 5, 1))
    levels = 16 * greys
    levels[3, 3], greys[3, 3] = 60_000, 255
    save_16_bits(tmp_path / "a.png", levels)
    assert np.array_equal(seen(tmp_path)[0][0], greys)
