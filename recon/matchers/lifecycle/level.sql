-- A void document that another has replaced ends its chain, which is none if it also begins there.
create view level_{level}_all as
select *, list_contains({void}, code) as is_void from documents where level = {level};

create view level_{level}_kept as
from level_{level}_all where not is_void
union all
select * exclude (is_replaced) replace (if(is_replaced, null, ref) as ref)
from (
    select *, ref in (select ref from level_{level}_all where not is_void) as is_replaced
    from level_{level}_all where is_void
)
where {level} > 0 or is_replaced is not true or illegal is not null;

create view level_{level}_sums as
select ref as key, count(*) filter (not is_void) as size, sum(amount) filter (not is_void)::bigint as owed
from level_{level}_all
group by ref;

create view level_{level} as
select d.*, size, owed, coalesce(is_off(owed, amount), false) as is_off
from level_{level}_kept d
left join {sums} using (key);
