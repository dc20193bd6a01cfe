"""Drafts the next migration from the models: `python migrations/new.py "Add the so-and-so table"`."""

import re
import sys
import tempfile
from pathlib import Path

from alembic import command
from alembic.script import Script, ScriptDirectory

from compilewatch_server.db.engine import Database, alembic_config

with tempfile.TemporaryDirectory() as folder, Database(Path(folder)).engine.begin() as connection:
    config = alembic_config(connection)
    number = int(ScriptDirectory.from_config(config).get_current_head() or 0) + 1
    script = command.revision(config, sys.argv[1], autogenerate=True, rev_id=f"{number:04}")
    assert isinstance(script, Script)
    text = re.sub(r" *# ###.*\n", "", Path(script.path).read_text())
    # A migration must not import the models, which will have moved on.
    text = text.replace("compilewatch_server.db.models.base.UtcDateTime", "sa.DateTime")
    # SQLite spells a false default as 0, which PostgreSQL refuses.
    Path(script.path).write_text(
        re.sub(r"(Boolean\(\), server_default=)sa.text\('0'\)", r"\1sa.false()", text)
    )
