-- A difference that waits is confirmed once the days around it are matched. If one of those
-- has since become incomplete, nothing new is confirmed and nothing confirmed is taken back.
create macro state_of(waits, readiness, was_confirmed) as if(
    not waits or readiness = 'matched' or (readiness = 'unsure' and was_confirmed), 'confirmed', 'pending'
);

create view decided as
select
    j.* exclude (waits), d.version,
    case when category is not null then state_of(waits, readiness, difference_id in (
        select difference_id from old_cases semi join (from days where readiness = 'unsure') using (business_date, kind)
        where state = 'confirmed'
    )) end as state
from judged j
join days d using (business_date, kind);
