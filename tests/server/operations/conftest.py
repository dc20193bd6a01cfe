from datetime import UTC, datetime

import pytest
from pydantic import SecretStr
from sqlalchemy import JSON, Boolean, Float, Integer, LargeBinary, Text, null, select

from compilewatch_common.settings import load_settings
from compilewatch_server.db.models import Base
from compilewatch_server.db.models.base import UtcDateTime

_AWKWARD = "tab\t new\nline\r \\N \\. back\\slash 'quote\" 100% :name \u00e9\U0001f525"


def _value(column, number):
    match column.type:
        case JSON():
            return {"text": f"{_AWKWARD}\0", "numbers": [number, 0.1, 2**70], "nothing": None}
        case UtcDateTime():
            return datetime(2026, 3, 29, 1, 30, number, 999_999, tzinfo=UTC)
        case Boolean():
            return number == 1
        case Integer():
            return 1000 + number
        case Float():
            return number / 3
        case LargeBinary():
            return bytes(range(256))
        case Text():
            return f"{column.name} {number} {_AWKWARD}"
    raise NotImplementedError(f"no test value for {column}")


@pytest.fixture
def full(service):
    """Two rows in every table that the models have: one with every column set, one with every NULL."""
    with service.database.write() as session:
        for table in Base.metadata.sorted_tables:
            for number in (1, 2):
                row = {}
                for column in table.columns:
                    origin = next((key.column for key in column.foreign_keys), column)
                    row[column.name] = null() if column.nullable and number == 2 else _value(origin, number)
                session.execute(table.insert().values(row))
    return service


@pytest.fixture
def contents():
    def read(database):
        with database.read() as session:
            tables = Base.metadata.sorted_tables
            return {t.name: sorted(map(repr, session.execute(select(t)).all())) for t in tables}

    return read


@pytest.fixture(params=["to-sqlite", "to-postgresql"])
def elsewhere(request, tmp_path):
    """The settings of a second, new installation."""
    catalog = tmp_path / "other-bugs"
    catalog.mkdir()
    settings = load_settings(data=tmp_path / "other", catalog=[catalog], channel=[])
    if request.param == "to-sqlite":
        yield settings
    else:
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database(request.getfixturevalue("postgresql_template"))
        settings.database = SecretStr(url)
        yield settings
        postgres.drop_database(url)
