-- An id is one document only while no more than `lookback_days` lie between one use and the next.
create table stretches as
with uses as (
    select level, key, business_date from versions
    union select level + 1, ref, business_date from versions where ref is not null
),
gaps as (
    select *, business_date - lag(business_date) over (partition by level, key order by business_date) as gap from uses
)
select *, count(*) filter (gap > getvariable('lookback_days')) over (partition by level, key order by business_date) as number
from gaps
qualify number > 0;

update versions v set key = xor(v.key, number::uhugeint)
from stretches s where (s.level, s.key, s.business_date) = (v.level, v.key, v.business_date);

update versions v set ref = xor(v.ref, number::uhugeint)
from stretches s where (s.level, s.key, s.business_date) = (v.level + 1, v.ref, v.business_date);
