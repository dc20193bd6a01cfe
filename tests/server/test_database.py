import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.database import Database
from compilewatch_server.models import Base


def test_the_migrations_build_exactly_the_models(service):
    with service.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_database_from_a_later_release_is_refused(service):
    with closing(sqlite3.connect(service.settings.data / "compilewatch.db")) as raw, raw:
        raw.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(CompilewatchError, match="newer compilewatch"):
        Database(service.settings.data)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "compilewatch.db").write_text("precious notes " * 100)
    with pytest.raises(CompilewatchError, match="cannot be opened"):
        Database(tmp_path)
    assert (tmp_path / "compilewatch.db").read_text().startswith("precious")
