"""Ways to damage a file. Each takes a `random.Random` and the content, and returns new content."""

import io
import json
import math
import re
import struct

import h5py
import numpy as np

NUMBERS = 0, 1, -1, 2, 3, 7, 255, 10**4, 2**31 - 1, 2**31, 2**32 - 1, 2**63, 10**30, 0.5, -0.5, 1e-9, 1e-300, 1e300
NUMBERS += math.nan, math.inf
_ODD_VALUES = None, True, "", "x", "é\0", [], {}, [[]], [1, 2], {"a": 1}
_ODD_TEXTS = *"\"'()[]{},=;#*/\\\0\r\n\té²", "/*", "%{", "%}", "1e", "9" * 5000, "(" * 3000, "x" * 3000, "-" * 3000


def of_bytes(rng, content, near=()):
    """Half of the changes fall just after one of the offsets `near`, where the headers are."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.choice(near) + rng.randrange(64) if near and rng.random() < 0.7 else rng.randrange(len(content))
        at, span = min(at, max(len(data) - 1, 0)), rng.choice([1, 8, 100, 4096])
        match rng.choice(["bit", "bit", "byte", "word", "word", "word", "real", "blank", "resize"]):
            case "bit" if data:
                data[at] ^= 1 << rng.randrange(8)
            case "byte":
                data[at : at + 1] = rng.randbytes(1)
            case "word":
                size, value = rng.choice([2, 4, 8]), rng.choice([n for n in NUMBERS if isinstance(n, int)])
                at -= at % size
                data[at : at + size] = (value % 256**size).to_bytes(size, rng.choice(["little", "little", "big"]))
            case "real":
                data[at - at % 8 : at - at % 8 + 8] = struct.pack(rng.choice(["<d", ">d"]), rng.choice(NUMBERS))
            case "blank":
                data[at : at + span] = rng.choice([b"\0", b"\xff"]) * len(data[at : at + span])
            case "resize":
                data[at:] = rng.choice([b"", data[at + span :], rng.randbytes(span) + data[at:]])
    return bytes(data)


def of_text(rng, content):
    """Drops, repeats and replaces words, numbers and lines. New words come from the text itself."""
    if rng.random() < 0.1:
        return of_bytes(rng, content)
    text = content.decode()
    for _ in range(rng.choice([1, 1, 1, 2])):
        number = r"(?<!\w)\d+\.?\d*(e-?\d+)?"
        pattern = rng.choice([number, number, r"[A-Za-z_]\w*", r"\w+|\S", r".*\n", r'"[^"]*"|[-+*/<>]'])
        found = list(re.finditer(pattern, text)) or [re.match("", text)]
        part, other = rng.choice(found), rng.choice(found)[0]
        usual = [str(rng.choice(NUMBERS))] * 6 if pattern == number else [other] * 4
        new = rng.choice([*usual, "", part[0] * 2, rng.choice(_ODD_TEXTS)])
        text = text[: part.start()] + new + text[part.end() :]
    return text.encode()


def _of_value(rng, value):
    if not value or not isinstance(value, dict | list) or rng.random() < 0.05:
        return rng.choice(NUMBERS if rng.random() < 0.7 else _ODD_VALUES)
    value = value.copy()
    keys = list(value) if isinstance(value, dict) else range(len(value))
    key = rng.choices(keys, [math.sqrt(len(str(value[key]))) for key in keys])[0]
    if rng.random() < 0.1:
        del value[key]
    else:
        value[key] = _of_value(rng, value[key])
    return value


def of_json(rng, content):
    """Still JSON, with one part changed."""
    return json.dumps(_of_value(rng, json.loads(content))).encode()


def _of_stored(rng, value):
    if isinstance(value, bytes | str) and value[:1] in ("{", b"{") and rng.random() < 0.9:
        return of_json(rng, value).decode()
    array = np.array(value)
    if array.dtype.kind != "f" or not array.size or rng.random() < 0.1:
        return rng.choice([0, -1, 0.5, "", "x", "[]", np.zeros((2, 2)), np.zeros(0), h5py.Empty("f8")])
    if array.ndim and rng.random() < 0.5:
        shapes = [array.T, array[1:], array[..., 1:], array[0], array[None], array[:0], array.repeat(2, 0)]
        return rng.choice([*shapes, array * 1j, array.astype("S8"), array.astype(int), array * 0, array * 1e200])
    array.flat[rng.randrange(array.size)] = rng.choice(NUMBERS)
    return array


def of_hdf5(rng, content):
    """Either damaged bytes, or a sound file in which one dataset or attribute is wrong."""
    if rng.random() < 0.4:
        marks = rb"\x89HDF|TREE|HEAP|SNOD|GCOL|OHDR|\x01\x00[\x01-\x09]\x00\x01\x00\x00\x00"
        return of_bytes(rng, content, [found.start() for found in re.finditer(marks, content)])
    with h5py.File(image := io.BytesIO(content), "r+") as file:
        places = [(file.attrs, name, value) for name, value in file.attrs.items()]
        file.visititems(lambda name, item: places.append((file, name, item[()])) if hasattr(item, "dtype") else None)
        home, name, value = rng.choices(places, [math.log(10 + len(str(value))) ** 2 for *_, value in places])[0]
        del home[name]
        if rng.random() < 0.95:
            home[name] = _of_stored(rng, value)
    return image.getvalue()
