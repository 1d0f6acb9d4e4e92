-- One round of pass 2. A lot is the rows of an order that are `equal` in this round's fields.
-- Its rows pair off in time order if it does not matter which goes with which.
create or replace table lots as
with open as (from free anti join torn using (ref) where order_key is not null),
entrants as (
    select *, dense_rank() over (order by
        order_key,
        if(getvariable('by_refund_id'), refund_id, null),
        if(getvariable('equal') <> 'nothing', currency, null),
        if(getvariable('equal') <> 'nothing', amount, null),
        if(getvariable('equal') = 'amount and fee', fee, null)
    ) as lot
    from open
    where (side = 'bill' or (status = 'succeeded') = getvariable('succeeded'))
        and case
            when getvariable('by_refund_id') then refund_id is not null
            when side = 'bill' then true
            -- Two refunds that state different numbers are different refunds.
            else txn_key is null and (refund_id is null or order_key not in (
                select order_key from open where side = 'bill' and refund_id is not null
            ))
        end
),
sides as (
    select
        lot, side, count(*) as size, count(fee) > 0 as knows_fees,
        min(amount) = max(amount) and min(currency) = max(currency) and min(status) = max(status) as alike,
        count(fee) in (0, count(*)) and not differs(min(fee), max(fee)) as same_fee,
        not differs(min(occurred_at), max(occurred_at)) as same_time
    from entrants
    group by lot, side
),
verdicts as (
    select
        lot, least(b.size, l.size) as pairs,
        b.alike and l.alike
            and (b.same_fee and l.same_fee or not b.knows_fees or not l.knows_fees)
            -- Leaving some rows out is a choice, unless amounts agree and nothing else is compared.
            and (b.size = l.size or getvariable('equal') <> 'nothing' and (
                getvariable('time_tolerance_us') is null or b.same_time and l.same_time
            )) as interchangeable
    from sides b
    join sides l using (lot)
    where b.side = 'bill' and l.side = 'local'
)
select
    ref, side, lot, pairs, interchangeable,
    row_number() over (partition by lot, side order by occurred_at nulls last, ref) as place
from entrants
join verdicts using (lot);

insert into placed
select ref, min(ref) filter (side = 'bill') over (partition by lot, place), 2, null
from lots
where interchangeable and place <= pairs;

insert into torn select ref from lots where not interchangeable and getvariable('equal') = 'nothing';
