-- What the rewritten days keep of their old cases: those out of the change's reach, and a record
-- of each difference that is gone.
create view carried_cases as
with old as (
    select *, state is distinct from 'cleared' and (
        (scope_no, business_date) in (select (scope_no, business_date) from days where is_changed)
        or (scope_no, business_date, case_no) in (select (scope_no, business_date, case_no(side, row_no)) from touched)
    ) as is_redecided
    from old_cases
),
gone as (
    from old anti join new_cases using (difference_id)
    where difference_id is not null and (is_redecided or state = 'cleared')
),
-- The new cases that have a gone difference's rows say when it ended, and what took its place.
heirs as (
    select gone_id, max(greatest(n.business_date, n.local_date)) as latest, min(n.difference_id) as heir_id
    from (
        select scope_no, difference_id as gone_id, kind, channel_rows + local_rows > 2 as is_many, channel_txn_id, local_id, order_id
        from gone where is_redecided
    ) unpivot (text for name in (channel_txn_id, local_id, order_id)) g
    join (
        select scope_no, business_date, local_date, coalesce(difference_id, superseded_by) as difference_id, kind, channel_rows + local_rows > 2 as is_many, channel_txn_id, local_id, order_id
        from new_cases
    ) unpivot (text for name in (channel_txn_id, local_id, order_id)) n using (scope_no, kind, name, text)
    where name <> 'order_id' or g.is_many or n.is_many
    group by gone_id
)
select gone.* exclude (is_redecided) replace (
    'cleared' as state,
    coalesce(cleared_on, greatest(business_date, latest)) as cleared_on,
    coalesce(superseded_by, heir_id) as superseded_by
)
from gone left join heirs on gone_id = difference_id
union all
select old.* exclude (is_redecided) replace (if(state = 'pending', state_of(true, readiness, false), state) as state)
from old left join days using (scope_no, business_date, kind)
where not is_redecided and state is distinct from 'cleared';
