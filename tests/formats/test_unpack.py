import zipfile

import pytest

from recon.formats.readers import unpack
from recon.model.errors import IncompleteError


@pytest.fixture
def unzip(tmp_path):
    def unzip(members, alter=bytes):
        with zipfile.ZipFile(path := tmp_path / "bill.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members:
                archive.writestr(name, content)
        path.write_bytes(alter(path.read_bytes()))
        (scratch := tmp_path / "scratch").mkdir()
        return {name: plain.read_bytes() for name, plain in unpack.unzipped(path, scratch).items()}

    return unzip


def test_folders_and_what_macos_adds_are_no_members(unzip):
    assert unzip([("a/", ""), ("a/b.csv", "1"), ("__MACOSX/a/._b.csv", "x")]) == {"a/b.csv": b"1"}


def test_a_members_name_is_never_a_path(unzip, tmp_path):
    assert unzip([("../b.csv", "1")]) == {"../b.csv": b"1"}
    assert not (tmp_path / "b.csv").exists()


def test_unmarked_names_are_gbk(unzip):
    found = unzip([("AAAA", "1"), ("BBBB", "2")], lambda zip_: zip_.replace(b"BBBB", "汇总".encode("gbk")))
    assert found == {"AAAA": b"1", "汇总": b"2"}


@pytest.mark.parametrize("name", ["bill.csv", "[Content_Types].xml"])
@pytest.mark.parametrize(
    ("limit", "cause"), [("_ALWAYS_ALLOWED_BYTES", "200 times its size"), ("MAX_UNPACKED_BYTES", "GiB")]
)
def test_a_bomb_is_refused_before_a_byte_is_unpacked(unzip, tmp_path, monkeypatch, name, limit, cause):
    monkeypatch.setattr(unpack, limit, 1000)
    with pytest.raises(IncompleteError, match=cause):
        unzip([(name, bytes(3_000_000))])
    assert not any((tmp_path / "scratch").iterdir())


def test_a_member_cannot_exceed_its_stated_size(unzip):
    def understate(zip_):
        return zip_.replace((3_000_000).to_bytes(4, "little"), (10).to_bytes(4, "little"))

    with pytest.raises(IncompleteError, match="damaged"):
        unzip([("bill.csv", bytes(3_000_000))], understate)


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("members", "cause"),
    [
        ([(str(n), "") for n in range(unpack.MAX_MEMBERS + 1)], "at most 1,000 members"),
        ([("a", "1"), ("a", "2")], "two members named a"),
        ([], "empty"),
    ],
)
def test_a_zip_of_too_many_or_too_few_is_refused(unzip, members, cause):
    with pytest.raises(IncompleteError, match=cause):
        unzip(members)


def test_a_cut_zip_is_refused(unzip):
    with pytest.raises(IncompleteError, match="cut"):
        unzip([("a", "1")], lambda zip_: zip_[:-10])


def test_a_zip_that_has_lost_bytes_before_its_directory_is_refused(unzip):
    with pytest.raises(IncompleteError, match="damaged"):
        unzip([("a.csv", "order_id,amount\nA,1\n")], lambda packed: packed[:40] + packed[45:])
