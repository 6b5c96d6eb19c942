from pathlib import Path

import pytest

from rulerank.ingest.load import load_dataset


@pytest.fixture
def fixtures():
    return Path(__file__).parent / "fixtures"


@pytest.fixture
def read(tmp_path):
    """Read text, bytes, a path or a frame, with options as keywords."""

    def read(data, name="data.csv", target=None, taxonomy=None, like=None, **options):
        if isinstance(data, str | bytes):
            path = tmp_path / name
            path.write_bytes(data.encode() if isinstance(data, str) else data)
            data = path
        return load_dataset(data, options, target=target, taxonomy=taxonomy, like=like)

    return read


@pytest.fixture
def counts(read):
    """The number of transactions, and how many hold each item."""

    def counts(data, **options):
        transactions = read(data, **options).transactions
        return transactions.total, dict(zip(transactions.names, transactions.counts.tolist(), strict=True))

    return counts


@pytest.fixture
def baskets():
    def baskets(transactions):
        return [{transactions.names[code] for code in row} for row in transactions.rows.to_lists()]

    return baskets
