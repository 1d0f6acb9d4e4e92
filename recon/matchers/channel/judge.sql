-- Give each link its evidence, the first category that applies, and an id.
create view judged as
with evidence as (
    select
        k.scope_no, k.business_date,
        if(k.channel_row is null, case_no('local', k.local_row), k.channel_row) as case_no,
        k.ordinal is null as lone, k.ordinal, k.pass, k.mark,
        coalesce(b.kind, l.kind) as kind,
        coalesce(b.order_id, l.order_id) as order_id,
        coalesce(b.refund_id, l.refund_id) as refund_id,
        coalesce(b.channel_txn_id, l.channel_txn_id) as channel_txn_id,
        b.alias_id, l.id as local_id,
        if(b.order_id <> l.order_id, l.order_id, null) as local_order_id,
        if(b.channel_txn_id <> l.channel_txn_id, l.channel_txn_id, null) as local_txn_id,
        b.status as channel_status, l.status as local_status,
        coalesce(k.channel_rows, (k.channel_row is not null)::integer) as channel_rows,
        coalesce(k.local_rows, (k.local_row is not null)::integer) as local_rows,
        coalesce(k.channel_amount, b.amount) as channel_amount,
        coalesce(k.local_amount, l.amount) as local_amount,
        if(lone, b.fee, k.channel_fee) as channel_fee,
        if(lone, l.fee, k.local_fee) as local_fee,
        if(lone, b.contract_fee, k.contract_fee) as contract_fee,
        b.currency as channel_currency, l.currency as local_currency,
        coalesce(b.occurred_at, l.occurred_at) as occurred_at,
        far_apart(b.occurred_at, l.occurred_at) as is_far_apart,
        b.file as channel_file, b.line as channel_line,
        k.local_date, k.local_row, l.file as local_file, l.line as local_line
    from links k
    left join bill_entries b on b.scope_no = k.scope_no and b.business_date = k.business_date and b.row_no = k.channel_row
    left join local_entries l on l.scope_no = k.scope_no and l.business_date = k.local_date and l.row_no = k.local_row
),
found as (
    select *, case
        when getvariable('is_unclaimed') and not is_totalled(kind) and coalesce(mark, '') not in ('repeat', 'superseded')
            and 'succeeded' in (channel_status, local_status) then 'unclaimed'
        when mark is not null then mark
        when is_totalled(kind) then 'totalled'
        when local_rows = 0 then if(channel_status = 'succeeded', 'missing_local', 'unsettled')
        when channel_rows = 0 then if(local_status = 'succeeded', 'missing_channel', 'unsettled')
        when channel_currency <> getvariable('currency') or local_currency <> getvariable('currency')
            then 'currency_mismatch'
        when local_status = 'pending' then 'local_unpaid'
        when local_status <> 'succeeded' then 'local_closed'
        when not tolerable(channel_amount - local_amount) then 'amount_mismatch'
        when channel_fee > contract_fee then 'fee_overcharge'
        when channel_fee < contract_fee then 'fee_undercharge'
        when channel_fee <> local_fee then 'fee_mismatch'
        -- The rows of a group need not share an order or a time.
        when pass < 3 and local_order_id is not null then 'order_mismatch'
        when pass < 3 and is_far_apart then 'time_mismatch'
        else 'matched'
    end as finding
    from evidence
),
named as (
    select
        *,
        case
            when finding in ('matched', 'totalled', 'unsettled', 'repeat', 'superseded') then null
            when getvariable('matcher') = 'channel' then finding
            when finding in ('missing_local', 'duplicate_payment', 'local_unpaid', 'local_closed') then 'missing_voucher'
            when finding = 'missing_channel' then 'missing_event'
            when finding in ('duplicate_local', 'surplus_voucher') then 'duplicate_voucher'
            when finding = 'duplicate_channel' then 'duplicate_event'
            else finding
        end as category,
        -- links.sql numbers the cases that share an anchor, so it chooses in the same order.
        case
            when mark = 'ambiguous' then 'order:' || order_id
            when channel_txn_id is not null then 'channel:' || channel_txn_id
            when local_id is not null then 'local:' || local_id
            when order_id is not null then 'order:' || order_id
            else concat('row:', business_date, ':', channel_amount, ':', local_amount, ':' || alias_id)
        end as anchor
    from found
)
select
    * exclude (ordinal, mark, channel_status, is_far_apart, finding, anchor) replace (
        if(pass is not null and channel_amount <> local_amount and tolerable(channel_amount - local_amount), 3, pass)::tinyint as pass
    ),
    if(category is null, finding, 'difference') as outcome,
    case when category is not null then left(sha1(concat(
        getvariable('scopes')[scope_no + 1], '|', getvariable('matcher'), '|', kind, '|',
        if(mark in ('duplicate_payment', 'surplus_voucher'), null, mark), '|', coalesce(ordinal, 1), '|', anchor
    )), 24) end as difference_id,
    case
        when category = 'fee_mismatch' then abs(channel_fee - local_fee)
        when category in ('fee_overcharge', 'fee_undercharge') then abs(channel_fee - contract_fee)
        when category = 'unclaimed' then abs(coalesce(
            if(channel_currency = getvariable('currency'), channel_amount, null),
            if(local_currency = getvariable('currency'), local_amount, 0)
        ))
        when category is not null then abs(
            if(channel_currency = getvariable('currency'), channel_amount, 0)
            - if(local_currency = getvariable('currency') and local_status = 'succeeded', local_amount, 0)
        )
    end as amount,
    -- A neighbouring day may still bring the other side, or the refund's completion.
    finding in ('duplicate_payment', 'missing_local', 'missing_channel', 'surplus_voucher')
        or (getvariable('matcher') = 'internal' and (finding = 'local_unpaid' or (finding = 'amount_mismatch' and not lone)))
        or (category = 'local_unpaid' and list_contains(getvariable('refunds'), kind)) as waits
from named;
