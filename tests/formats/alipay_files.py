"""The text of Alipay's files."""

PARTNER = "2088000000000109"


def framed(title, header, rows, footer=(), *, start="12月01日", end="12月02日"):
    lines = [
        f"#支付宝{title}查询",
        f"#账号：[{PARTNER}0156]",
        f"#起始日期：[2026年{start} 00:00:00]   终止日期：[2026年{end} 00:00:00]",
        f"#----------{title}列表----------",
        header,
        *rows,
        f"#----------{title}列表结束----------",
        *footer,
        "#导出时间：[2026年12月02日 05:46:49]",
    ]
    return "".join(line + "\r\n" for line in lines)
