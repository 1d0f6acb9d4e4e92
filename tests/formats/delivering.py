"""Hand files to a format as a run does: unzipped, decoded, and all of a day's at once."""

import io
import zipfile

import polars as pl

from recon import formats
from recon.formats.contract import Expected
from recon.formats.readers import parts
from recon.model.entry import ENTRY


def zipped(members):
    """With names in GBK, unmarked, as Chinese channels write them."""
    buffer, stand_ins = io.BytesIO(), {}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, (name, content) in enumerate(members.items()):
            stand_in = f"{number:@>{len(name.encode('gbk'))}}"
            stand_ins[stand_in.encode()] = name.encode("gbk")
            archive.writestr(zipfile.ZipInfo(stand_in), _as_bytes(content), zipfile.ZIP_DEFLATED)
    packed = buffer.getvalue()
    for stand_in in sorted(stand_ins, key=len, reverse=True):
        packed = packed.replace(stand_in, stand_ins[stand_in])
    return packed


def deliver(folder, format_name, files, **known):
    reader, expected = formats.load(format_name), Expected(scratch=folder, **known)
    found = []
    for name, content in files.items():
        (folder / name).write_bytes(_as_bytes(content))
        found += parts.of(name, folder / name, reader, expected)
    batches = (batch.drop("statement", strict=False) for _, batch in parts.read(found, reader, expected))
    return pl.concat([ENTRY.to_frame(), *batches])


def _as_bytes(content):
    return content.encode("gb18030") if isinstance(content, str) else content
