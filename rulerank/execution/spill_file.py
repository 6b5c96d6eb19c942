"""A pickle whose large arrays are memory-mapped, so that a task reads only the columns that it uses."""

import mmap
import pickle
from pathlib import Path
from typing import Any

_MIN_MAPPED_BYTES = 1 << 16
_ALIGNMENT = 64
_FOOTER_BYTES = 8


def write_spill_file(path: Path, value: Any) -> None:
    """Write the large buffers of `value`, then their spans with the rest of the pickle, then the offset of those."""
    spans: list[slice] = []
    with path.open("wb") as file:

        def write_buffer(buffer: pickle.PickleBuffer) -> bool:
            if (data := buffer.raw()).nbytes < _MIN_MAPPED_BYTES:
                return True  # in band
            spans.append(slice(file.tell(), file.tell() + data.nbytes))
            file.write(data)
            file.write(bytes(-data.nbytes % _ALIGNMENT))
            return False

        pickled = pickle.dumps(value, protocol=5, buffer_callback=write_buffer)
        offset = file.tell()
        pickle.dump((spans, pickled), file)
        file.write(offset.to_bytes(_FOOTER_BYTES))


def read_spill_file(path: Path) -> Any:
    """The file must be one that this process wrote, in a directory that only its user can access."""
    with path.open("rb") as file:
        content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY, trackfd=False))
    spans, pickled = pickle.loads(content[int.from_bytes(content[-_FOOTER_BYTES:]) :])
    return pickle.loads(pickled, buffers=[content[span] for span in spans])
