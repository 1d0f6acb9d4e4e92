create or replace table found as
from ({narrow}) r
anti join (from versions where not list_contains(getvariable('whole'), business_date)) using (level, business_date, row_no)
where (level, key) in (select (level, key) from asked) or (level + 1, ref) in (select (level, key) from asked);

insert into versions from found;
create or replace table asked as {uses};
