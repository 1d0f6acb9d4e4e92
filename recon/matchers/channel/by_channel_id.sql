-- Pass 1. A channel id makes one pair: the two rows that agree best, and then the earliest.
create table chosen as
with claims as (
    from free
    where txn_key is not null
    -- One of each sort is enough, and keeps the join from multiplying repeats.
    qualify row_number() over (
        partition by txn_key, side, status, currency, amount, fee, order_id,
            if(getvariable('time_tolerance_us') is null, null, occurred_at)
        order by ref
    ) = 1
)
select txn_key, unnest(arg_min({'bill_ref': b.ref, 'local_ref': l.ref}, (
    l.status <> 'succeeded',
    b.currency <> l.currency,
    b.amount <> l.amount,
    differs(b.fee, l.fee),
    differs(b.order_id, l.order_id),
    far_apart(b.occurred_at, l.occurred_at),
    b.ref,
    l.ref
)))
from claims b
join claims l using (txn_key)
where b.side = 'bill' and l.side = 'local'
group by txn_key;

insert into placed select unnest([bill_ref, local_ref]), bill_ref, 1, null from chosen;

-- Other bill rows with that id are surplus. Where nobody claims it, one row goes on to pass 2.
insert into placed
with unclaimed as (from free where side = 'local' and txn_key is null)
select ref, ref, null, 'duplicate_channel'
from free b
where side = 'bill' and txn_key is not null
qualify txn_key in (select txn_key from chosen) or row_number() over (
    partition by txn_key
    order by
        exists (from unclaimed l where l.order_key = b.order_key and l.amount = b.amount) desc,
        exists (from unclaimed l where l.order_key = b.order_key) desc,
        ref
) > 1;

-- Likewise on the local side. Partial refunds often all quote their payment's id, which no refund
-- on the bill has: their refund numbers tell them apart.
insert into placed
select ref, ref, null, 'duplicate_local'
from free
where side = 'local' and txn_key is not null and status = 'succeeded'
qualify txn_key in (select txn_key from chosen)
    or row_number() over (partition by txn_key, refund_id order by ref) > 1;
