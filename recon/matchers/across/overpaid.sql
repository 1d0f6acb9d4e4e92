create table rows as
select
    w.scope, w.business_date, w.side, kind::text as kind, id, order_id, channel_txn_id, amount, order_amount,
    occurred_at, file::text as file, line,
    -- A channel id that is billed twice moved its money once.
    coalesce('id ' || channel_txn_id, concat('row ', w.business_date, ' ', row_no)) as movement
from (from entries where file_row_number in (select row_no from wanted)) e
join wanted w on w.filename = e.filename and w.row_no = e.file_row_number
where currency = getvariable('currency') and if(w.side = 'bill', status = 'succeeded', kind = 'payment');

-- An order's last payment has no other within the lookback after it. Any later one reuses the number.
create table lasts as
select * from (
    from rows where side = 'bill' and kind = 'payment'
    qualify coalesce(lead(business_date) over (
        partition by order_id order by business_date, occurred_at nulls first, scope, channel_txn_id, amount, file, line
    ) - business_date > getvariable('days'), true)
)
where business_date >= getvariable('since');

create table marks as
with billed as (
    select order_id, business_date, sum(amount) as paid
    from (
        select p.order_id, p.business_date, min(r.amount) as amount
        from lasts p
        join rows r on r.order_id = p.order_id and r.business_date >= p.business_date - getvariable('days')
        where r.side = 'bill' and (r.kind <> 'payment' or r.business_date <= p.business_date)
        group by p.order_id, p.business_date, r.scope, r.kind, r.movement
    )
    group by all
),
recorded as (
    select order_id, business_date, min(order_amount) as due
    from (
        select p.order_id, p.business_date, r.order_amount
        from lasts p
        join rows r on r.order_id = p.order_id and abs(r.business_date - p.business_date) <= getvariable('days')
        where r.side = 'local'
        qualify r.id is null
            or r.business_date = max(r.business_date) over (partition by p.order_id, p.business_date, r.scope, r.id)
    )
    where order_amount > 0
    group by all
    having count(distinct order_amount) = 1
),
reported as (
    select p.order_id, p.business_date, sum(c.channel_amount) as elsewhere
    from lasts p
    join cases c on c.order_id = p.order_id and p.business_date - c.business_date between 0 and getvariable('days')
    where c.category in ('duplicate_payment', 'local_closed') and c.kind = 'payment'
        and c.channel_currency = getvariable('currency')
    group by all
),
excesses as (
    select *, paid - due - coalesce(elsewhere, 0) as excess
    from lasts
    join billed using (order_id, business_date)
    join recorded using (order_id, business_date)
    left join reported using (order_id, business_date)
    where excess > 0
)
select
    scope, business_date,
    (getvariable('no_row') + row_number() over (partition by scope, business_date order by order_id))::integer as case_no,
    true as lone, 'difference' as outcome, 'overpaid_order' as category, 'confirmed' as state,
    left(sha1(concat(scope, '|channel|payment|overpaid_order|1|order:', order_id)), 24) as difference_id,
    kind, order_id, 0 as channel_rows, 0 as local_rows,
    paid::bigint as channel_amount, due as local_amount, excess::bigint as amount,
    getvariable('currency') as channel_currency, getvariable('currency') as local_currency,
    occurred_at, file as channel_file, line as channel_line
from excesses;
