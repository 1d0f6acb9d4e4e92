-- The analysts' views that take the whole workspace: the desk, and what it has yet to end.

create view open_items as
select
    * exclude (scope),
    store.major(opening_amount, currency) as opening_amount_major,
    store.major(new_amount, currency) as new_amount_major,
    store.major(cleared_amount, currency) as cleared_amount_major,
    store.major(open_amount, currency) as open_amount_major
from (select distinct scope, merchant, channel, currency from store.days_by_scope)
join store.proofs using (scope);

create view tickets as
select *, store.major(amount, currency) as amount_major from store.all_tickets;

create view actions as
select *, store.major(amount, currency) as amount_major from store.all_actions;

create view resolutions as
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

create view ageing as
with aged as (
    select *, (epoch(now()) - epoch(business_date::timestamp)) // 86400 as days
    from store.unsettled join store.days_by_scope using (scope)
    where day = business_date
)
select
    merchant, channel, currency, business_date, floor(days)::integer as age_days,
    case when days < 2 then '0-1' when days < 8 then '2-7' when days < 31 then '8-30' else '31+' end as age,
    pending, confirmed, open_amount, store.major(open_amount, currency) as open_amount_major
from aged;

create view root_causes as
select
    merchant, channel, currency, date_trunc('month', business_date)::date as business_date,
    root_cause, count(*) as tickets,
    sum(counted)::bigint as amount, store.major(sum(counted), currency) as amount_major
-- A superseded ticket's money is counted with the ticket that took its place.
from (select *, if(root_cause = 'superseded', 0, amount) as counted from store.all_tickets)
where root_cause is not null
group by 1, 2, 3, 4, 5;
