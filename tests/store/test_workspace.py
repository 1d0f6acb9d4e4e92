import pytest

from recon.model.errors import UsageError


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("start =", "grace_dais = 1\nstart =", "scope 1: unknown key grace_dais; did you mean grace_days?"),
        ("[[scope]]", "colour = 1\n[[scope]]", "unknown key colour"),
        ('local/{date}*"', 'local/{date}*"\ncolumns.order = "x"', "sources.local.columns.order"),
        (
            'local/{date}*"',
            'local/{date}*"\nstatuses = { succeeded = "x", failed = "X" }',
            "both succeeded and failed",
        ),
        ('timezone = "Asia/Shanghai"', "", "timezone is missing"),
        ("Asia/Shanghai", "Beijing", "not a time zone"),
        ('"CNY"', '"RMB"', "not an ISO 4217 code"),
        ('"CNY"', '["CNY", "cny"]', "given twice"),
        ('"acme"', '"a|b"', "merchant: use up to 64"),
        ('"table"', '"excel"', "'excel' is not one of"),
        ("local/{date}*", "local/today.csv", "must name the day"),
        ("local/{date}*", "local/{day}", "the placeholders are"),
        ("start =", 'amount_tolerance = "0.001"\nstart =', "more decimals"),
        ("start =", "grace_days = 40\nstart =", "lookback_days must be at least"),
        ("start =", "start = =", "line 9"),
    ],
)
def test_a_wrong_configuration_is_refused_by_name(shop, old, new, message):
    config = shop.root / "recon.toml"
    config.write_text("\n" + config.read_text().replace(old, new))
    with pytest.raises(UsageError, match=r"recon\.toml") as refusal:
        shop.run()
    assert message in str(refusal.value)
