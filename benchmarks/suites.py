"""How the time to store a suite grows with its tests.

    python benchmarks/suites.py [COUNT...]

Each suite is one file with that many tests of ten lines, which is the worst case: the file grows with them.
"""

import sys
import tempfile
import time
from pathlib import Path

from sqlalchemy import select

from compilewatch_common.settings import load_settings
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_common.tasks import Listing
from compilewatch_server.app.service import Service
from compilewatch_server.db.models import ProjectRow
from compilewatch_server.suites.plan import SuiteSync
from compilewatch_server.suites.store import add_listing

_TEST = "def test_{0}():\n" + "    x = {0} + 1\n" * 8 + "    assert x\n"


def measure(folder: Path, count: int) -> str:
    (folder / "bugs").mkdir()
    (folder / "project/tests").mkdir(parents=True)
    (folder / "project/pyproject.toml").write_text('[project]\nname = "many"\nversion = "1"\n')
    (folder / "project/tests/test_many.py").write_text(code := "".join(map(_TEST.format, range(count))))
    settings = load_settings(data=folder / "data", catalog=[folder / "bugs"], channel=[])
    settings.suite = [SuiteSettings(name="many", project=str(folder / "project"))]
    listing = Listing(tests=[f"tests/test_many.py::test_{n}" for n in range(count)])
    with Service(settings) as service:
        SuiteSync(service.database, settings).refresh()
        began = time.monotonic()
        with service.database.write() as session:
            add_listing(session, session.scalars(select(ProjectRow)).one(), "2.13.0", listing)
        stored = time.monotonic()
        service.assess()
        assessed = time.monotonic()
        service.close()
    size = (settings.data / "compilewatch.db").stat().st_size
    return (
        f"{count:,} tests in {len(code) / 1e3:,.0f} kB: stored in {stored - began:.1f} s, "
        f"assessed in {assessed - stored:.1f} s, a database of {size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    for each in map(int, sys.argv[1:] or (500, 5000)):
        with tempfile.TemporaryDirectory() as name:
            print(measure(Path(name), each))
