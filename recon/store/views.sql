-- The analysts' views; docs/views.md describes them. Older DuckDB clients must be able to run this.

create view store.days_by_scope as
select merchant || '/' || channel || '/' || currency as scope, merchant, channel, currency, business_date as day
from store.all_days;

create view store.current_cases as
select * from store.cases_rows where state is distinct from 'cleared';

create view store.standing_twins as
select scope, day, channel_row, local_row, pass
from store.twins_rows t
anti join (select * from store.rulings_rows where side = 'bill') r
    on r.scope = t.scope and r.day = t.day and r.row_no = t.channel_row;

create view store.numbered_entries as
select
    merchant, channel, d.currency, day as business_date,
    side, file, line, kind, status, id, order_id, refund_id, channel_txn_id, alias_id, sub_account,
    e.currency as row_currency,
    amount, store.major(amount, e.currency) as amount_major,
    fee, store.major(fee, coalesce(fee_currency, e.currency)) as fee_major,
    order_amount, store.major(order_amount, e.currency) as order_amount_major,
    settled_amount, store.major(settled_amount, coalesce(settled_currency, e.currency)) as settled_amount_major,
    coalesce(settled_currency, e.currency) as settled_currency,
    coalesce(fee_currency, e.currency) as fee_currency,
    occurred_at, scope, file_row_number as row_no
from (select 'bill' as side, * from store.bill_rows union all select 'local', * from store.local_rows) e
join store.days_by_scope d using (scope, day);

create view days as
select
    merchant, channel, currency, business_date, status, reason, version, matched_version,
    channel_rows, local_rows, looked_up,
    channel_amount, store.major(channel_amount, currency) as channel_amount_major,
    local_amount, store.major(local_amount, currency) as local_amount_major,
    matched, pending, confirmed, cleared,
    open_amount, store.major(open_amount, currency) as open_amount_major
from store.all_days;

create view entries as
select * exclude (scope, row_no) from store.numbered_entries;

create view differences as
select
    merchant, channel, currency, business_date,
    difference_id, category, state, kind, order_id, refund_id, channel_txn_id, local_id,
    amount, store.major(amount, currency) as amount_major,
    channel_amount, store.major(channel_amount, channel_currency) as channel_amount_major,
    local_amount, store.major(local_amount, local_currency) as local_amount_major,
    channel_fee, store.major(channel_fee, channel_currency) as channel_fee_major,
    local_fee, store.major(local_fee, local_currency) as local_fee_major,
    channel_currency, local_currency, local_status, local_order_id,
    pass, channel_rows, local_rows, occurred_at,
    channel_file, channel_line, local_date, local_file, local_line,
    version, cleared_on, superseded_by
from store.cases_rows
join store.days_by_scope using (scope, day)
where category is not null;

create view matches as
select
    merchant, channel, currency, day as business_date,
    day || '#' || case_no as match_id, pass, category, kind, order_id, refund_id, channel_txn_id, local_id,
    channel_amount, store.major(channel_amount, channel_currency) as channel_amount_major,
    local_amount, store.major(local_amount, local_currency) as local_amount_major,
    case when channel_currency = local_currency then channel_amount - local_amount end as remainder,
    store.major(remainder, channel_currency) as remainder_major,
    channel_rows, local_rows, channel_file, channel_line, local_date, local_file, local_line
from (
    select
        scope, day, case_no, pass, category, kind, order_id, refund_id, channel_txn_id, local_id,
        channel_amount, local_amount, channel_currency, local_currency,
        channel_rows, local_rows, channel_file, channel_line, local_date, local_file, local_line
    from store.current_cases
    where pass is not null
    union all
    select
        t.scope, t.day, channel_row, pass, null, b.kind,
        coalesce(b.order_id, l.order_id), coalesce(b.refund_id, l.refund_id), b.channel_txn_id, l.id,
        b.amount, l.amount, b.currency, l.currency,
        1, 1, b.file, b.line, t.day, l.file, l.line
    from store.standing_twins t
    join store.bill_rows b on b.scope = t.scope and b.day = t.day and b.file_row_number = channel_row
    join store.local_rows l on l.scope = t.scope and l.day = t.day and l.file_row_number = local_row
)
join store.days_by_scope using (scope, day);

-- Each row's one outcome: as a twin, in a lone case, or by a ruling.
create view store.placings as
select
    scope, day, 'bill' as side, channel_row as row_no, day as case_date, channel_row as case_no,
    'matched' as outcome, pass, null::text as category, null::text as state, null::text as difference_id
from store.standing_twins
union all
select scope, day, 'local', local_row, day, channel_row, 'matched', pass, null, null, null
from store.standing_twins
union all
select scope, day, 'bill', case_no, day, case_no, outcome, pass, category, state, difference_id
from store.current_cases where lone and channel_rows = 1
union all
select scope, day, 'local', local_row, day, case_no, outcome, pass, category, state, difference_id
from store.current_cases where lone and local_rows = 1
union all
select r.scope, r.day, side, row_no, case_date, c.case_no, outcome, pass, category, state, difference_id
from store.rulings_rows r
join store.current_cases c on c.scope = r.scope and c.day = r.case_date and c.case_no = r.case_no;

create view outcomes as
select
    e.* exclude (scope, row_no),
    outcome, pass, case when pass is not null then case_date || '#' || case_no end as match_id,
    category, state, difference_id
from store.numbered_entries e
join store.placings p
    on p.scope = e.scope and p.day = e.business_date and p.side = e.side and p.row_no = e.row_no;

create view changes as
select
    merchant, channel, d.currency, day as business_date,
    version, side, change, fields, kind, id, order_id, channel_txn_id,
    old_amount, store.major(old_amount, old_currency) as old_amount_major,
    new_amount, store.major(new_amount, new_currency) as new_amount_major,
    old_currency, new_currency, old_file, old_line, new_file, new_line
from store.changes_rows
join store.days_by_scope d using (scope, day);

create view open_items as
with movements as (
    select scope, day, 0 as new_rows, 0 as new_amount, 0 as cleared_rows, 0 as cleared_amount
    from store.days_by_scope
    union all
    select scope, day, 1, amount, 0, 0 from store.cases_rows where category is not null
    union all
    select scope, cleared_on, 0, 0, 1, amount from store.cases_rows where state = 'cleared'
),
daily as (
    select
        scope, day,
        sum(new_rows)::bigint as new_rows, sum(cleared_rows)::bigint as cleared_rows,
        sum(new_amount)::bigint as new_amount, sum(cleared_amount)::bigint as cleared_amount
    from movements
    group by scope, day
),
rolled as (
    select
        *,
        (sum(new_rows - cleared_rows) over so_far)::bigint as open_rows,
        (sum(new_amount - cleared_amount) over so_far)::bigint as open_amount
    from daily
    window so_far as (partition by scope order by day)
)
select
    merchant, channel, currency, day as business_date,
    coalesce(lag(open_rows) over by_day, 0) as opening_rows, new_rows, cleared_rows, open_rows,
    coalesce(lag(open_amount) over by_day, 0) as opening_amount, new_amount, cleared_amount, open_amount,
    store.major(coalesce(lag(open_amount) over by_day, 0), currency) as opening_amount_major,
    store.major(new_amount, currency) as new_amount_major,
    store.major(cleared_amount, currency) as cleared_amount_major,
    store.major(open_amount, currency) as open_amount_major
from rolled
join store.days_by_scope using (scope, day)
window by_day as (partition by scope order by day);

create view tickets as
select *, store.major(amount, currency) as amount_major from store.all_tickets;

create view actions as
select *, store.major(amount, currency) as amount_major from store.all_actions;

create view resolutions as
select
    merchant, channel, currency, business_date,
    count(*) as tickets,
    count(closed_at) as closed,
    count(*) filter (resolution in ('data', 'automatic')) as closed_automatically,
    closed_automatically / nullif(closed, 0) as automatic_rate,
    median(epoch(closed_at) - epoch(opened_at)) as median_seconds_to_close,
    max(epoch(closed_at) - epoch(opened_at)) as longest_seconds_to_close
from store.all_tickets
group by merchant, channel, currency, business_date;

create view ageing as
with aged as (
    select *, (epoch(now()) - epoch(business_date::timestamp)) // 86400 as days
    from store.all_days
    where pending + confirmed > 0
)
select
    merchant, channel, currency, business_date, floor(days)::integer as age_days,
    case when days < 2 then '0-1' when days < 8 then '2-7' when days < 31 then '8-30' else '31+' end as age,
    pending, confirmed, open_amount, store.major(open_amount, currency) as open_amount_major
from aged;

create view root_causes as
select
    merchant, channel, currency, date_trunc('month', business_date)::date as business_date,
    root_cause, count(*) as tickets,
    sum(counted)::bigint as amount, store.major(sum(counted), currency) as amount_major
-- A superseded ticket's money is counted with the ticket that took its place.
from (select *, if(root_cause = 'superseded', 0, amount) as counted from store.all_tickets)
where root_cause is not null
group by 1, 2, 3, 4, 5;
