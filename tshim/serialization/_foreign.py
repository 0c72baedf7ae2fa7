"""Telling what a file is from its first bytes, so that a wrong one gets an error that names the cause."""

import re
from pickle import UnpicklingError

from tshim.serialization._files import Source

_DOWNLOAD = "The download failed, or needs a login: fetch the file again"
_KINDS = {
    rb"version https://git-lfs": "a Git LFS pointer, in place of the data. Fetch that with `git lfs pull`",
    rb"/annex/objects/": "a git-annex pointer, in place of the data. Fetch that with `git annex get`",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|!--|html|head|body|\?xml)": f"an HTML or XML page. {_DOWNLOAD}",
    rb'.{4}\0{4}\{\s*["}]': "a safetensors file. Give it the suffix .safetensors, or use safetensors.torch.load_file",
    rb'\s*\{\s*"': f"JSON text, perhaps a server's error message. {_DOWNLOAD}",
    rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed with gzip, bzip2, xz or zstd. Decompress it first",
    rb"\x93NUMPY": "a NumPy .npy file. Read it with numpy.load",
    rb"\x89HDF": "an HDF5 file. Read it with h5py",
    rb"GGUF": "a GGUF file",
    rb"(?!\x80).{257}ustar": "a tar archive. Unpack it. Loading PyTorch's tar format of 2016 is not implemented",
    rb"\0{64}": "filled with zeros at its start. It was probably never written to the disk",
}


def is_zip(source: Source) -> bool:
    """Whether the file has the zip format, rather than the older one. Anything else is an error."""
    head = source.read_at(source.start, min(source.size, 512))
    source.seek(source.start)
    if not head:
        where = " from its present position on: call seek(0) first" if source.start else ": it has 0 bytes"
        raise EOFError(f"the file is empty{where}")
    if head.startswith(b"PK"):
        return True
    for pattern, kind in _KINDS.items():
        if re.match(pattern, head, re.DOTALL):
            raise UnpicklingError(f"the file is not a checkpoint: it is {kind}")
    # Protocols 0 and 1 have no header, so the magic number comes first.
    if not re.match(rb"\x80|L\d", head):
        raise UnpicklingError(f"the file is not a checkpoint: it starts with {head[:40]!r}")
    return False
