import pytest

from recon.formats.readers import text
from recon.model.errors import IncompleteError
from tests.formats.tables import reader


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize(
    "word", ["咖啡", "成功", "北京", "单", "店", "订单A1", "联通", "金额（元）", "咖啡豆大袋"]
)
def test_a_few_chinese_characters_are_enough(read, word, encoding):
    assert read(f"order_id,amount\n{word},1\n".encode(encoding), ["order_id"]) == [(word,)]


@pytest.mark.parametrize("word", ["Müller", "café", "größe", "Zürich Straße", "€5", "São João"])
def test_what_windows_writes_in_the_west_is_not_taken_for_chinese(read, word):
    assert read(f"order_id,amount\n{word},1\n".encode("cp1252"), ["order_id"]) == [(word,)]


@pytest.mark.parametrize("order", ["订单{}", "SO{}-退款", "iPhone-15-手机壳-{}"])
def test_gbk_is_recognised_inside_long_numbers(read, order):
    orders = [order.format(2026120100000 + 7919 * number) for number in range(200)]
    content = "order_id,amount\n" + "".join(f"{order},1\n" for order in orders)
    assert read(content.encode("gbk"), ["order_id"]) == [(order,) for order in orders]


def test_gbk_is_recognised_under_megabytes_of_ascii(read):
    content = "order_id,amount\n" + f"{'A' * 100},1\n" * 30_000 + "订单一,2\n"
    assert read(content.encode("gbk"), ["order_id"])[-1] == ("订单一",)


@pytest.mark.parametrize(
    "content",
    [
        "order_id,amount\nMüller,1\nZürich,1\né".encode()[:-1] + b",1\n",
        "order_id,amount\n订单一,1\n".encode()[:-4] + b",1\n",
        "order_id,amount\n订单一,1\n".encode("utf-16")[:-1],
    ],
)
def test_a_broken_character_does_not_change_the_others(read, content):
    with pytest.raises(IncompleteError, match="encoding"):
        read(content)


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n", "😀¥§,Ã©".encode(), b"PAR1\xbf\xa7\xb7\xc8", b"PK\x03\x04\xbf\xa7\xb7\xc8"]
)
def test_utf8_and_binary_files_are_not_copied(tmp_path, content):
    (path := tmp_path / "file").write_bytes(content)
    assert text.decoded(path, None, tmp_path) == path


@pytest.mark.parametrize(
    ("start", "row", "dialect"),
    [
        ("order_id,amount\n", "A,1\n", {}),
        ("order_id,amount\r", "A,1\r", {}),
        ("\n", '{"order_id":"A","amount":1}\n', {}),
        ("\n", "A1\n", {"fixed_width": {"order_id": (1, 1), "amount": (2, 2)}}),
    ],
)
def test_an_endless_line_is_refused(read, start, row, dialect):
    with pytest.raises(IncompleteError, match="line 4: a line may have at most 1,048,576 bytes"):
        read(start + row * 2 + "x" * (text.MAX_LINE_BYTES + 1), **dialect)


def test_a_line_may_be_as_long_as_the_limit(read):
    row = "A,1,".ljust(text.MAX_LINE_BYTES, "x") + "\n"
    assert read("order_id,amount,note\nB,1,x\n" + row * 2, ["order_id"]) == [("B",), ("A",), ("A",)]
