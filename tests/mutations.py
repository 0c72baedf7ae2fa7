"""Seeded damage to files, for tests that a reader either succeeds or raises a clear error."""

import collections
import io
import random
import re
import zipfile

_TOKEN = re.compile(rb'"[^"]*"|-?\d+|[A-Za-z_]+')
_ODD = [b"-1", b"0", b"99999999999", b"1" * 30, b"1e999", b"null", b"true", b"[]", b"{}", b'""', b"None"]


def mutated(content, rng):
    """With a few bytes changed, cut, repeated or dropped, or with one word or number in the place of another."""
    data, start = bytearray(content), rng.randrange(len(content) + 1)
    end, kind = start + rng.choice((1, 1, 2, 4, 8, 40)), rng.randrange(8)
    if kind == 0:
        del data[start:]
    elif kind == 1:
        data[start:end] = rng.choice((b"", data[start:end] * 2))
    elif kind < 4 or not (token := _TOKEN.search(content, start)):
        data[start:end] = bytes(rng.choice((0, 255, byte ^ 1, rng.randrange(256))) for byte in data[start:end])
    else:
        other = _TOKEN.search(content, rng.randrange(len(content)))
        data[token.start() : token.end()] = other[0] if other and kind < 6 else rng.choice(_ODD)
    return bytes(data)


def mutated_zip(content, rng):
    """Damage to the raw bytes or, more often, to one member, whose checksum and size are then mended."""
    if rng.random() < 0.3:
        return mutated(content, rng)
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        members = {name: source.read(name) for name in source.namelist()}
    (name,) = rng.choices(list(members), [len(each) ** 0.5 + 1 for each in members.values()])
    members[name] = (mutated_zip if members[name].startswith(b"PK\3\4") else mutated)(members[name], rng)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name, member in members.items():
            target.writestr(zipfile.ZipInfo(name), member)
    return file.getvalue()


def survey(attempt, errors, count=1000):
    """Call `attempt(rng)` with each seed, and count the outcomes. Any error but `errors` passes on, with its seed."""
    outcomes = collections.Counter()
    for seed in range(count):
        try:
            attempt(random.Random(seed))
        except errors as error:
            assert str(error), f"seed {seed} raised {error!r}, which says nothing"
            outcomes["raised"] += 1
        except Exception as error:
            error.add_note(f"with the seed {seed}")
            raise
        else:
            outcomes["loaded"] += 1
    return outcomes
