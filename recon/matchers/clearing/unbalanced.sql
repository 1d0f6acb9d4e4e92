-- Cases whose rows or money are not those of the rows ruled into them.
with members as (
    select
        scope_no, case_date as business_date, case_no,
        count(*) filter (side = 'bill') as channel_rows, sum(amount) filter (side = 'bill') as channel_amount,
        count(*) filter (side = 'local') as local_rows, sum(amount) filter (side = 'local') as local_amount
    from new_rulings
    group by all
),
cases as (
    -- A scope_mismatch shows a record that is not its own.
    select scope_no, business_date, case_no, channel_rows, channel_amount, local_rows, if(local_rows > 0, local_amount, null)
    from new_cases
    where not lone
)
(from members except all from cases) union all (from cases except all from members);
