import pytest

from millside_compile.tables import read_table


@pytest.fixture
def read(tmp_path):
    """Reads each text as a file of its own, into one table."""

    def read(*texts, **options):
        paths = [tmp_path / f"{number}.csv" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_table(paths, **options)

    return read
