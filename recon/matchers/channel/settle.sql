-- The differences that a decision ends. Their rows keep their cases, under another outcome.
create table ends as
with open as (from judged where category is not null),
refunds as (select *, coalesce(order_id, channel_txn_id) as paid_for from decisions where type = 'refund'),
-- Whichever of an order's equal payments is the surplus one now, one refund makes up for one.
surplus as (
    select
        *, coalesce(order_id, channel_txn_id) as paid_for,
        row_number() over (
            partition by paid_for, channel_amount
            order by channel_txn_id in (select channel_txn_id from refunds semi join billed_refunds using (decision_id)) desc, difference_id
        ) as place
    from open
    where kind = 'payment' and (
        category = 'duplicate_payment'
        or (category in ('local_closed', 'missing_local') and channel_txn_id in (select channel_txn_id from refunds))
    )
),
made_up as (
    select decision_id, s.business_date, s.case_no
    from (
        select decision_id, paid_for, channel_amount, row_number() over (partition by paid_for, channel_amount order by decision_id) as place
        from refunds semi join billed_refunds using (decision_id)
    )
    left join surplus s using (paid_for, channel_amount, place)
)
select o.business_date, o.case_no, 'written_off' as ending
from open o
semi join decisions d on d.type = 'write_off' and d.difference_id = o.difference_id
    and (d.business_date, d.category, d.order_id, d.local_order_id, d.channel_amount, d.local_amount, d.channel_fee, d.local_fee, d.contract_fee)
        is not distinct from (o.business_date, o.category, o.order_id, o.local_order_id, o.channel_amount, o.local_amount, o.channel_fee, o.local_fee, o.contract_fee)
union all
select business_date, case_no, 'refunded' from made_up where case_no is not null
union all (
    select distinct o.business_date, o.case_no, 'own_refund'
    from open o
    join (from refunds unpivot (text for name in (refund_id, refund_txn_id))) r
        on r.text in (o.refund_id, o.channel_txn_id) and o.channel_amount = -r.channel_amount
    where o.kind = 'refund' and o.category = 'missing_local'
        -- If the payment has been booked after all, the books lack this refund like any other.
        and decision_id not in (select decision_id from made_up where case_no is null)
    qualify row_number() over (partition by decision_id order by o.business_date, o.difference_id) = 1
);

create or replace view settled as
select j.* replace (
    coalesce(ending, outcome) as outcome,
    if(ending is null, category, null) as category,
    if(ending is null, difference_id, null) as difference_id,
    if(ending is null, amount, null) as amount
)
from judged j
left join ends using (business_date, case_no);
