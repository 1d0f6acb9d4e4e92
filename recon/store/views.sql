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
    side, source, file, line, kind, status, id, order_id, refund_id, channel_txn_id, alias_id, sub_account,
    e.currency as row_currency,
    amount, store.major(amount, e.currency) as amount_major,
    fee, store.major(fee, coalesce(fee_currency, e.currency)) as fee_major,
    order_amount, store.major(order_amount, e.currency) as order_amount_major,
    settled_amount, store.major(settled_amount, coalesce(settled_currency, e.currency)) as settled_amount_major,
    coalesce(settled_currency, e.currency) as settled_currency,
    coalesce(fee_currency, e.currency) as fee_currency,
    contract_fee, store.major(contract_fee, e.currency) as contract_fee_major,
    occurred_at, ref_id, state as document_state, method, memo, account, subject, sequence,
    opening, store.major(opening, e.currency) as opening_major,
    closing, store.major(closing, e.currency) as closing_major,
    scope, file_row_number as row_no
from (
    select 'bill' as side, * from store.bill_rows
    union all by name select 'local' as side, * from store.local_rows
    union all by name select source as side, * from store.further_rows
) e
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
    contract_fee, store.major(contract_fee, channel_currency) as contract_fee_major,
    other_scope, subject_id, ref_id, document, expected_state, actual_state,
    pass, channel_rows, local_rows, occurred_at,
    channel_file, channel_line, local_date, local_file, local_line,
    version, cleared_on, superseded_by
from (
    select * from store.cases_rows join store.days_by_scope using (scope, day)
    union all by name
    select * from store.early_cases
)
where state is not null;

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

-- A finding stands on one row, and a payout's also on its deposit.
create view store.findings_by_row as
select scope, place.*, day as case_date, case_no, outcome, pass, if(state is null, null, category) as category, state, difference_id
from (
    select *, unnest([{'day': day, 'side': side, 'row_no': row_no}, {'day': local_date, 'side': 'local', 'row_no': local_row}]) as place
    from store.current_cases where anchor is not null
)
where place.row_no is not null
qualify row_number() over (partition by scope, place order by state nulls last, anchor) = 1;

-- Each row's one outcome: as a twin, in a lone case, by a ruling, or by what was found about it.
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
select r.scope, r.day, r.side, r.row_no, case_date, c.case_no, outcome, pass, category, state, difference_id
from store.rulings_rows r
join store.current_cases c on c.scope = r.scope and c.day = r.case_date and c.case_no = r.case_no
union all
select scope, day, side, row_no, case_date, case_no, coalesce(outcome, 'examined'), pass, category, state, difference_id
from (
    select scope, business_date as day, if(name = 'further', source, name) as side, unnest(range(unpaired_rows)) as row_no
    from store.files where unpaired_rows > 0
)
left join store.findings_by_row using (scope, day, side, row_no);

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

create view state_changes as
with seen as (
    select scope, business_date as day, null as replaced_in, source, id, document_state as state, occurred_at, file, line
    from store.numbered_entries where document_state is not null
    union all
    select c.scope, day, version, source, id, old_state, null, old_file, old_line
    from store.changes_rows c
    join store.files f on (f.scope, f.business_date) = (c.scope, day) and side in (name, source)
    where old_state is not null
),
steps as (
    select *, lag(state) over (partition by scope, source, id order by day, replaced_in nulls last, occurred_at, file, line) as old_state
    from seen
)
select merchant, channel, currency, day as business_date, source, id, old_state, state as new_state, occurred_at, file, line
from steps
join store.days_by_scope using (scope, day)
where old_state is distinct from state;

create view fee_claims as
with monthly as (
    select
        merchant, channel, d.currency, date_trunc('month', day)::date as business_date,
        count(*) as judged_rows,
        count(*) filter (fee > contract_fee) as overcharged_rows,
        count(*) filter (fee < contract_fee) as undercharged_rows,
        sum(greatest(fee - contract_fee, 0))::bigint as overcharged,
        sum(greatest(contract_fee - fee, 0))::bigint as undercharged,
        sum(fee - contract_fee)::bigint as net
    from store.bill_rows
    join store.days_by_scope d using (scope, day)
    where contract_fee is not null
    group by 1, 2, 3, 4
)
select
    *,
    store.major(overcharged, currency) as overcharged_major,
    store.major(undercharged, currency) as undercharged_major,
    store.major(net, currency) as net_major
from monthly;
