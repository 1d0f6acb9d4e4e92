-- The days' cases as they now stand: new findings, old ones that were not judged again, and a
-- record of each difference that is gone. It ends with the days on which anything is different.
create macro id_of(anchor) as left(sha1(concat(getvariable('scope'), '|', getvariable('matcher'), '|', anchor)), 24);

create view old as
select
    *, state is distinct from 'cleared' and (
        list_contains(getvariable('whole'), business_date)
        or (business_date, side, row_no) in (select (business_date, side, row_no) from judged_rows)
        or (category is null and anchor in (select anchor from findings where category is null))
    ) as is_redecided
from old_cases;

create view standing as
with current as (
    select
        f.* replace (coalesce(outcome, if(category is null, 'matched', 'difference')) as outcome, coalesce(channel_currency, getvariable('currency')) as channel_currency),
        coalesce(channel_currency, getvariable('currency')) as local_currency, version
    from findings f join (select distinct business_date, version from days) using (business_date)
    union all by name
    select * exclude (is_redecided, state, difference_id) from old where not is_redecided and state is distinct from 'cleared'
),
stated as (
    select *, case when category is not null then state_of(
        awaits_from is not null, readiness, anchor in (select anchor from old_cases where state = 'confirmed')
    ) end as due
    from current left join ranges using (awaits_from, awaits_until)
),
decided as (
    select *, case
        when due is null or (outcome = 'not_due' and due = 'pending') then outcome
        when (id_of(anchor), category, channel_amount, local_amount) in (
            select (difference_id, category, channel_amount, local_amount) from decisions where type = 'write_off'
        ) then 'written_off'
        else 'difference'
    end as ending
    from stated
)
select
    * exclude (readiness, due, ending) replace (ending as outcome, if(ending = 'written_off', null, category) as category),
    if(ending = 'difference', due, null) as state,
    if(ending = 'difference', id_of(anchor), null) as difference_id
from decided;

create table cases as from no_cases union all by name from standing;

insert into cases by name
select * exclude (is_redecided) replace (
    'cleared' as state,
    coalesce(cleared_on, greatest(business_date, list_max(getvariable('changed')))) as cleared_on
)
from old anti join cases using (difference_id)
where difference_id is not null;

create view rewritten_cases as
select * replace (false as lone, (row_number() over (partition by business_date))::integer as case_no,
    (channel_amount is not null)::integer as channel_rows, (local_amount is not null)::integer as local_rows)
from cases where list_contains(getvariable('rewritten'), business_date);

create macro summary(cases) as table
select business_date, count(*), sum(hash(
    anchor, category, outcome, state, expected_state, actual_state, amount, channel_amount, local_amount,
    ref_id, local_id, local_date, local_row, local_file, local_line, awaits_from, awaits_until
))
from query_table(cases) where not list_contains(getvariable('changed'), business_date) group by business_date;

select business_date from (from summary(cases) except from summary(old_cases))
union
select business_date from (from summary(old_cases) except from summary(cases));
