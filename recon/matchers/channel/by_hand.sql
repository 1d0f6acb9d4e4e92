-- Pass 4 comes first: a person's pair stands for as long as all its rows do. Of rows that are
-- alike, each decision takes the next. One that lacks a row takes none, or it would keep them from a later one.
insert into placed
with present as (
    select ref, side, business_date, content(kind, id, order_id, channel_txn_id, amount) as content,
        row_number() over (partition by side, business_date, content order by status <> 'succeeded', ref) as place
    from free
),
paired as (
    select decision_id, side, business_date, content(kind, id, order_id, channel_txn_id, amount) as content
    from members where type = 'pair'
),
named as (
    select *, row_number() over (partition by side, business_date, content order by decision_id) as place
    from paired
    anti join (from paired anti join present using (side, business_date, content)) using (decision_id)
)
select ref, min(ref) filter (side = 'bill') over (partition by decision_id), 4, null
from named
left join present using (side, business_date, content, place)
qualify bool_and(ref is not null) over (partition by decision_id);

-- A refund counts while the bills have all its rows.
insert into billed_refunds
select decision_id from members where type = 'refund' and kind = 'refund'
except
select decision_id
from members m
anti join rows r on (r.side, r.business_date) = (m.side, m.business_date)
    and content(r.kind, r.id, r.order_id, r.channel_txn_id, r.amount) = content(m.kind, m.id, m.order_id, m.channel_txn_id, m.amount)
where m.type = 'refund' and m.kind = 'refund';
