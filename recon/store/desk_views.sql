-- The analysts' views that take the whole workspace: the desk, and what it has yet to end.

-- The lines of `open_items.roll`. Worked out when asked for, since one changed day moves all later ones.
create or replace view open_items as
with dates as (
    select scope, business_date, bool_or(is_stored) as is_stored from (
        select scope, business_date, true as is_stored from store.all_days
        union all select scope, through + 1, false from store.signed
    )
    group by scope, business_date
),
booked as (
    select
        scope, booked_on as business_date, sum(new_rows) as new_rows, sum(new_amount) as new_amount,
        sum(cleared_rows) as cleared_rows, sum(cleared_amount) as cleared_amount
    from store.moves group by scope, booked_on
),
-- After a closed day, what has changed up to it since it was signed.
late as (
    select
        scope, business_date, is_stored, count(through) over up_to as closed_days,
        coalesce(coalesce(sum(b.new_rows) over earlier, 0) - lag(all_new_rows) over up_to, 0) as more_rows,
        coalesce(coalesce(sum(b.new_amount) over earlier, 0) - lag(all_new_amount) over up_to, 0) as more_amount,
        coalesce(coalesce(sum(b.cleared_rows) over earlier, 0) - lag(all_cleared_rows) over up_to, 0) as less_rows,
        coalesce(coalesce(sum(b.cleared_amount) over earlier, 0) - lag(all_cleared_amount) over up_to, 0) as less_amount
    from dates
    left join booked b using (scope, business_date)
    left join store.signed using (scope, business_date)
    window
        up_to as (partition by scope order by business_date),
        earlier as (partition by scope order by business_date rows between unbounded preceding and 1 preceding)
),
moved as (
    select
        scope, business_date, is_stored, closed_days,
        s.opening_rows, s.open_rows, s.opening_amount, s.open_amount,
        coalesce(s.new_rows, coalesce(b.new_rows, 0) + more_rows - least(0, more_rows, less_rows)) as new_rows,
        coalesce(s.cleared_rows, coalesce(b.cleared_rows, 0) + less_rows - least(0, more_rows, less_rows)) as cleared_rows,
        coalesce(s.new_amount, coalesce(b.new_amount, 0) + more_amount - least(0, more_amount, less_amount)) as new_amount,
        coalesce(s.cleared_amount, coalesce(b.cleared_amount, 0) + less_amount - least(0, more_amount, less_amount)) as cleared_amount
    from late
    left join booked b using (scope, business_date)
    left join store.signed s using (scope, business_date)
),
rolled as (
    select
        *,
        sum(coalesce(open_rows, new_rows - cleared_rows)) over since_signed as left_rows,
        sum(coalesce(open_amount, new_amount - cleared_amount)) over since_signed as left_amount
    from moved
    window since_signed as (partition by scope, closed_days order by business_date)
),
lines as (
    select
        split_part(scope, '/', 1) as merchant, split_part(scope, '/', 2) as channel,
        split_part(scope, '/', 3) as currency, business_date,
        coalesce(opening_rows, left_rows - new_rows + cleared_rows)::bigint as opening_rows,
        new_rows::bigint as new_rows, cleared_rows::bigint as cleared_rows, left_rows::bigint as open_rows,
        coalesce(opening_amount, left_amount - new_amount + cleared_amount)::bigint as opening_amount,
        new_amount::bigint as new_amount, cleared_amount::bigint as cleared_amount, left_amount::bigint as open_amount
    from rolled
    where is_stored or greatest(new_rows, cleared_rows, new_amount, cleared_amount) > 0
)
select
    *,
    store.major(opening_amount, currency) as opening_amount_major,
    store.major(new_amount, currency) as new_amount_major,
    store.major(cleared_amount, currency) as cleared_amount_major,
    store.major(open_amount, currency) as open_amount_major
from lines
order by merchant, channel, currency, business_date;

create or replace view tickets as
select *, store.major(amount, currency) as amount_major from store.all_tickets;

create or replace view actions as
select *, store.major(amount, currency) as amount_major from store.all_actions;

create or replace view resolutions as
select
    merchant, channel, currency, business_date,
    count(*) as tickets,
    count(closed_at) as closed,
    count(*) filter (resolution in ('data', 'automatic')) as closed_automatically,
    closed_automatically / nullif(closed, 0) as automatic_rate,
    median(epoch(closed_at) - epoch(opened_at)) as median_seconds_to_close,
    max(epoch(closed_at) - epoch(opened_at)) as longest_seconds_to_close
from store.all_tickets
group by merchant, channel, currency, business_date;

create or replace view ageing as
with aged as (
    select *, (epoch(now()) - epoch(business_date::timestamp)) // 86400 as days
    from store.all_days where unsettled_pending + unsettled_confirmed > 0
)
select
    merchant, channel, currency, business_date, floor(days)::integer as age_days,
    case when days < 2 then '0-1' when days < 8 then '2-7' when days < 31 then '8-30' else '31+' end as age,
    unsettled_pending as pending, unsettled_confirmed as confirmed,
    unsettled_amount as open_amount, store.major(unsettled_amount, currency) as open_amount_major
from aged;

create or replace view root_causes as
select
    merchant, channel, currency, date_trunc('month', business_date)::date as business_date,
    root_cause, count(*) as tickets,
    sum(counted)::bigint as amount, store.major(sum(counted), currency) as amount_major
-- A superseded ticket's money is counted with the ticket that took its place.
from (select *, case root_cause when 'superseded' then 0 else amount end as counted from store.all_tickets)
where root_cause is not null
group by 1, 2, 3, 4, 5;
