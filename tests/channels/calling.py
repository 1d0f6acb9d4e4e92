from datetime import UTC, date, datetime, timedelta

from recon.model.window import Window

DAY = date(2026, 12, 1)
WINDOW = Window(DAY, "Asia/Shanghai")
LATER = datetime(2026, 12, 2, 6, tzinfo=UTC)


def at(seconds):
    return WINDOW.start + timedelta(seconds=seconds)


def pages(client, cursor=None, window=WINDOW):
    fetched = [client.page(window, cursor)]
    while fetched[-1].next_cursor:
        assert len(fetched) < 200
        fetched.append(client.page(window, fetched[-1].next_cursor))
    return fetched


def records(client, fetched=None):
    return [record for page in fetched or pages(client) for _, record in client.records(page.body)]
