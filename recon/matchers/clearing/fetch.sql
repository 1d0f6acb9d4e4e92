create {relation} {side}_entries as
select * exclude (filename, file_row_number)
from (
    select *, file_row_number::integer as row_no
    from {entries}
    -- The number alone is a condition that DuckDB can apply while it scans.
    where file_row_number in (select row_no from wanted where side = '{side}')
)
join {side}_files using (filename)
semi join (from wanted where side = '{side}') using (business_date, row_no);
