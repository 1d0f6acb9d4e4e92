-- A document is what its latest version says, and stays on the day that first had it. Versions go
-- by their time, then their day; where those cannot tell, the states are taken in their legal order.
-- Two that still tie, and differ, are an illegal move from a state to itself.
create table repeated as select level, key from versions group by all having count(*) > 1;

create table merged as
with timed as (
    select *, if(bool_and(occurred_at is not null) over (partition by level, key), occurred_at, null) as instant
    from versions semi join repeated using (level, key)
),
ordered as (
    select
        *, row_number() over in_turn as turn, lag(code) over in_turn as code_before,
        (instant, business_date, code) is not distinct from lag((instant, business_date, code)) over in_turn
            and (amount <> lag(amount) over in_turn or ref <> lag(ref) over in_turn) as is_torn
    from timed
    window in_turn as (partition by level, key order by instant, business_date, code, amount, ref, row_no)
),
judged as (
    select *, is_torn or (
        code_before is not null and (level, code_before, code) not in (select (level, source, target) from moves)
    ) as is_illegal
    from ordered
)
select
    level, key,
    -- An export that shows a later state often leaves the reference out.
    arg_max(ref, turn) as ref, arg_max(code, turn) as code, arg_max(amount, turn) as amount,
    min(business_date) as first_date, arg_min(row_no, (business_date, turn)) as first_row,
    arg_max(business_date, turn) as last_date, arg_max(row_no, turn) as last_row,
    max(business_date) filter (code is distinct from code_before) as changed_on,
    arg_min([code_before, code], turn) filter (is_illegal) as illegal
from judged
group by level, key;

create view documents as
from merged
union all
select level, key, ref, code, amount, business_date, row_no, business_date, row_no, business_date, null
from versions anti join repeated using (level, key);

insert into judged_rows
select business_date, side, row_no from versions join levels using (level)
where not list_contains(getvariable('whole'), business_date);

create table no_sums (key uhugeint, size bigint, owed bigint);
