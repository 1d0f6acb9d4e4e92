-- Read back what was written: each day's figures, and what its rows and money add up to.
-- `business_date` only tells days apart, so a round of several scopes puts a number there.
with of_cases as (
    select
        business_date,
        count(*) filter (outcome = 'matched') as matched,
        count(*) filter (state = 'pending') as pending,
        count(*) filter (state = 'confirmed') as confirmed,
        count(*) filter (state = 'cleared') as cleared,
        count(*) filter (category = 'duplicate_channel' and is_current) as billed_twice,
        sum(amount) filter (state in ('pending', 'confirmed')) as open_amount,
        sum(channel_rows) filter (lone and is_current) as bill_rows,
        sum(channel_amount) filter (lone and is_current and channel_rows > 0) as bill_amount,
        sum(local_rows) filter (lone and is_current) as local_rows,
        sum(local_amount) filter (lone and is_current and local_rows > 0) as local_amount
    from (select *, state is distinct from 'cleared' as is_current from written_cases)
    group by business_date
),
of_rulings as (
    select
        business_date,
        count(*) filter (side = 'bill' and was_twin) as bill_twins,
        count(*) filter (side = 'local' and was_twin) as local_twins,
        count(*) filter (side = 'bill' and not was_twin) as ruled_bill_rows,
        sum(amount) filter (side = 'bill' and not was_twin) as ruled_bill_amount,
        count(*) filter (side = 'local' and not was_twin) as ruled_local_rows,
        sum(amount) filter (side = 'local' and not was_twin) as ruled_local_amount,
        count(*) - count(distinct case_no(side, row_no)) as ruled_twice
    from written_rulings
    group by business_date
)
select business_date, coalesce(columns(* exclude (business_date)), 0)
from (select unnest(getvariable('rewritten')) as business_date)
left join of_cases using (business_date)
left join of_rulings using (business_date);
