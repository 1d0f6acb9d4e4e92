-- What still has a choice is one case for its order.
insert into placed
select ref, min(ref) filter (side = 'bill') over (partition by order_key), null, 'ambiguous'
from free semi join torn using (ref)
qualify count(distinct side) over (partition by order_key) = 2;

-- A record of a surplus bill row is no shortage: it joins that row's case.
insert into placed
with numbered as (
    select *, row_number() over (partition by side, order_key, currency, amount order by ref) as place
    from rows
    left join placed using (ref)
    where mark = 'duplicate_channel'
        or (lead is null and side = 'local' and txn_key is null and status = 'succeeded')
)
select l.ref, b.ref, null, 'duplicate_channel'
from numbered b
join numbered l using (order_key, currency, amount, place)
where b.side = 'bill' and l.side = 'local';

insert into placed
select ref, ref, null, case
    when side = 'bill' and kind = 'payment' and order_key in (
        select order_key from rows join placed using (ref) where pass is not null
    ) then 'duplicate_payment'
    when getvariable('matcher') = 'internal' and side = 'local' and txn_key is null and status = 'succeeded' and order_key in (
        select order_key from rows join placed using (ref) where pass is not null
    ) then 'surplus_voucher'
end
from free;
