from pathlib import Path

import pytest

from rulerank.ingest.formats.registry import decode_content
from rulerank.ingest.sources.content import Content


@pytest.fixture
def decode():
    """Decode text, bytes, or a file of fixtures/public if only its name is given."""

    def decode_data(data=None, name="data", **options):
        if data is None:
            data = (Path(__file__).parent.parent / "fixtures/public" / name).read_bytes()
        return decode_content(Content(data.encode() if isinstance(data, str) else data, name), options)

    return decode_data
