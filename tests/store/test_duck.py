import duckdb
import pytest

from recon.store import duck


def test_a_borrowed_database_has_nothing_of_the_last_and_spills_into_its_own_folder(tmp_path):
    for spills, scratch in ((False, tmp_path / "a"), (True, tmp_path / "b"), (True, tmp_path / "c")):
        with duck.borrow(scratch) as db:
            left = db.execute("select getvariable('old'), current_setting('memory_limit')").fetchall()
            assert left == [(None, "1.1 GiB")]
            with pytest.raises(duckdb.CatalogException):
                db.execute("from kept")
            duck.bind(db, old=1)
            db.execute("set memory_limit = '30MB'")
            db.execute(f"create table kept as select md5(range::text) from range({1_000_000 * spills})")
            assert scratch.exists() == spills
