import io
import zipfile

import pytest

import tshim


@pytest.fixture
def saved():
    """The bytes that `save` writes for an object."""

    def save(obj, **options):
        buffer = io.BytesIO()
        tshim.save(obj, buffer, **options)
        return buffer.getvalue()

    return save


@pytest.fixture
def loaded():
    """The object that `load` makes of some bytes."""
    return lambda data, **options: tshim.load(io.BytesIO(data), **options)


@pytest.fixture
def rezipped():
    """A checkpoint written again by `zipfile`, with some records replaced or added, or left out if given as None."""

    def rezip(data, changes=None, compression=zipfile.ZIP_STORED):
        source, buffer = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
        records = {name.partition("/")[2]: source.read(name) for name in source.namelist()} | (changes or {})
        with zipfile.ZipFile(buffer, "w", compression) as target:
            for name, contents in records.items():
                if contents is not None:
                    target.writestr(zipfile.ZipInfo(f"archive/{name}"), contents, compression)
        return buffer.getvalue()

    return rezip
