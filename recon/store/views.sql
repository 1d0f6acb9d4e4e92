-- The analysts' views; docs/views.md describes them. Older DuckDB clients must be able to run this,
-- so it has no if(), and names every table with its schema.
-- Joins name the merchant, channel, currency and day, so that a condition on those reaches every list of files.

create or replace view store.current_cases as
select * from store.cases_rows where state is distinct from 'cleared';

-- No condition would pass through an anti join to the rulings.
create or replace view store.standing_twins as
select merchant, channel, currency, day, channel_row, local_row, pass
from store.twins_rows
left join (select *, row_no as channel_row from store.rulings_rows where side = 'bill') r
    using (merchant, channel, currency, day, channel_row)
where r.row_no is null;

create or replace view store.numbered_entries as
select
    merchant, channel, currency, day as business_date,
    side, source, file, line, kind, status, id, order_id, refund_id, channel_txn_id, alias_id, sub_account,
    row_currency,
    amount, store.major(amount, row_currency) as amount_major,
    fee, store.major(fee, coalesce(fee_currency, row_currency)) as fee_major,
    order_amount, store.major(order_amount, row_currency) as order_amount_major,
    settled_amount, store.major(settled_amount, coalesce(settled_currency, row_currency)) as settled_amount_major,
    coalesce(settled_currency, row_currency) as settled_currency,
    coalesce(fee_currency, row_currency) as fee_currency,
    contract_fee, store.major(contract_fee, row_currency) as contract_fee_major,
    occurred_at, ref_id, state as document_state, method, memo, account, subject, sequence,
    opening, store.major(opening, row_currency) as opening_major,
    closing, store.major(closing, row_currency) as closing_major,
    scope, file_row_number as row_no
from (
    select 'bill' as side, * from store.bill_rows
    union all by name select 'local' as side, * from store.local_rows
    union all by name select source as side, * from store.further_rows
);

create or replace view days as
select
    merchant, channel, currency, business_date, status, reason, version, matched_version,
    channel_rows, local_rows, looked_up,
    channel_amount, store.major(channel_amount, currency) as channel_amount_major,
    local_amount, store.major(local_amount, currency) as local_amount_major,
    matched, pending, confirmed, cleared,
    open_amount, store.major(open_amount, currency) as open_amount_major
from store.all_days
order by scope, business_date;

create or replace view entries as
select * exclude (scope, row_no) from store.numbered_entries;

create or replace view differences as
select
    merchant, channel, currency, day as business_date,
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
    select * exclude (business_date) from store.cases_rows
    union all by name
    select * exclude (business_date) from store.early_cases
)
where state is not null;

create or replace view matches as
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
        merchant, channel, currency, day, case_no, pass, category, kind, order_id, refund_id, channel_txn_id, local_id,
        channel_amount, local_amount, channel_currency, local_currency,
        channel_rows, local_rows, channel_file, channel_line, local_date, local_file, local_line
    from store.current_cases
    where pass is not null
    union all
    select
        merchant, channel, currency, day, channel_row, pass, null, b.kind,
        coalesce(b.order_id, l.order_id), coalesce(b.refund_id, l.refund_id), b.channel_txn_id, l.id,
        b.amount, l.amount, b.row_currency, l.row_currency,
        1, 1, b.file, b.line, day, l.file, l.line
    from store.standing_twins
    join (select *, file_row_number as channel_row from store.bill_rows) b using (merchant, channel, currency, day, channel_row)
    join (select *, file_row_number as local_row from store.local_rows) l using (merchant, channel, currency, day, local_row)
);

-- A finding stands on one row, and a payout's also on its deposit.
create or replace view store.findings_by_row as
select
    merchant, channel, currency, day, place.side, place.row_no, business_date as case_date, case_no,
    outcome, pass, case when state is not null then category end as category, state, difference_id
from (
    select *, case
        when is_deposit then {'day': local_date, 'side': 'local', 'row_no': local_row}
        else {'day': business_date, 'side': side, 'row_no': row_no}
    end as place
    from store.found_rows, (values (false), (true)) ends(is_deposit)
    where anchor is not null and state is distinct from 'cleared'
)
where place.day = day and place.row_no is not null
qualify row_number() over (partition by merchant, channel, currency, day, place order by state nulls last, anchor) = 1;

-- Each row's one outcome: as a twin, in a lone case, by a ruling, or by what was found about it.
create or replace view store.placings as
select *, concat_ws('/', merchant, channel, currency) as scope from (
    select
        merchant, channel, currency, day, 'bill' as side, channel_row as row_no, day as case_date, channel_row as case_no,
        'matched' as outcome, pass, null::text as category, null::text as state, null::text as difference_id
    from store.standing_twins
    union all
    select merchant, channel, currency, day, 'local', local_row, day, channel_row, 'matched', pass, null, null, null
    from store.standing_twins
    union all
    select merchant, channel, currency, day, 'bill', case_no, day, case_no, outcome, pass, category, state, difference_id
    from store.current_cases where lone and channel_rows = 1
    union all
    select merchant, channel, currency, day, 'local', local_row, day, case_no, outcome, pass, category, state, difference_id
    from store.current_cases where lone and local_rows = 1
    union all
    select merchant, channel, currency, day, r.side, r.row_no, case_date, case_no, outcome, pass, category, state, difference_id
    from store.rulings_rows r
    join (select *, business_date as case_date from store.cited_rows where state is distinct from 'cleared')
        using (merchant, channel, currency, day, case_date, case_no)
    union all
    select
        merchant, channel, currency, day, side, row_no, case_date, case_no,
        coalesce(outcome, 'examined'), pass, category, state, difference_id
    from (
        select
            merchant, channel, currency, business_date as day, case name when 'further' then source else name end as side,
            unnest(range(unpaired_rows)) as row_no
        from store.files join store.all_days using (scope, business_date) where unpaired_rows > 0
    )
    left join store.findings_by_row using (merchant, channel, currency, day, side, row_no)
);

create or replace view outcomes as
select
    e.* exclude (scope, row_no),
    outcome, pass, case when pass is not null then case_date || '#' || case_no end as match_id,
    category, state, difference_id
from store.numbered_entries e
join (select *, day as business_date from store.placings) using (merchant, channel, currency, business_date, side, row_no);

create or replace view changes as
select
    merchant, channel, currency, day as business_date,
    version, side, change, fields, kind, id, order_id, channel_txn_id,
    old_amount, store.major(old_amount, old_currency) as old_amount_major,
    new_amount, store.major(new_amount, new_currency) as new_amount_major,
    old_currency, new_currency, old_file, old_line, new_file, new_line
from store.changes_rows;

create or replace view state_changes as
with seen as (
    select merchant, channel, currency, business_date as day, null as replaced_in, source, id, document_state as state, occurred_at, file, line
    from store.numbered_entries where document_state is not null
    union all
    select merchant, channel, currency, day, version, source, id, old_state, null, old_file, old_line
    from store.changes_rows c
    join store.files f on (f.scope, f.business_date) = (c.scope, day) and side in (name, source)
    where old_state is not null
),
steps as (
    select *, lag(state) over (partition by merchant, channel, currency, source, id order by day, replaced_in nulls last, occurred_at, file, line) as old_state
    from seen
)
select merchant, channel, currency, day as business_date, source, id, old_state, state as new_state, occurred_at, file, line
from steps
where old_state is distinct from state;

create or replace view fee_claims as
with monthly as (
    select
        merchant, channel, currency, date_trunc('month', day)::date as business_date,
        count(*) as judged_rows,
        count(*) filter (fee > contract_fee) as overcharged_rows,
        count(*) filter (fee < contract_fee) as undercharged_rows,
        sum(greatest(fee - contract_fee, 0))::bigint as overcharged,
        sum(greatest(contract_fee - fee, 0))::bigint as undercharged,
        sum(fee - contract_fee)::bigint as net
    from store.bill_rows
    where contract_fee is not null
    group by 1, 2, 3, 4
)
select
    *,
    store.major(overcharged, currency) as overcharged_major,
    store.major(undercharged, currency) as undercharged_major,
    store.major(net, currency) as net_major
from monthly;
