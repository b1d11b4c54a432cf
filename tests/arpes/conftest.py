from pathlib import Path

import pytest

MEASURED = Path(__file__).parents[3] / "shared" / "arpes"


@pytest.fixture(scope="session")
def measured():
    if not MEASURED.is_dir():
        pytest.skip("the measured ARPES files belong to others, and ../shared/arpes is absent")
    return MEASURED


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save
