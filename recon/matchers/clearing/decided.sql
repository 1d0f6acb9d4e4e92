-- The judged cases, with their states.
create view decided as
select
    j.* exclude (waits), d.version,
    case when category is not null then state_of(waits, readiness, difference_id in (
        select difference_id from old_cases semi join (from days where readiness = 'unsure') using (scope_no, business_date, kind)
        where state = 'confirmed'
    )) end as state
from settled j
join days d using (scope_no, business_date, kind);
