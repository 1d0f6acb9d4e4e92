-- Chosen by their numbers first, so that a day of millions is never sorted with its text.
with largest as (
    select scope, day, unnest(arg_max(case_no, amount, $per_day)) as case_no
    from store.cases_rows
    where state in ('pending', 'confirmed') and day between $first and $last and list_contains($scopes, scope)
    group by scope, day, state
)
select
    scope, day as business_date, category, state,
    coalesce(subject_id, order_id, channel_txn_id, local_id) as reference, amount, difference_id
from (from store.current_cases where case_no in (select case_no from largest))
semi join largest using (scope, day, case_no)
qualify row_number() over (partition by scope, day order by state, amount desc, difference_id) <= $per_day
order by scope, day, state, amount desc, difference_id;
