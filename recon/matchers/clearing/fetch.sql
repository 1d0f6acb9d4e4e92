create {relation} {side}_entries as
select
    -- A fee in the settlement currency cannot be compared with the merchant's.
    * exclude (filename, file_row_number, own_rows, looked_up_at) replace (
        if(fee_currency is null, fee, null) as fee,
        if(row_no < own_rows, read_at, looked_up_at) as read_at
    )
from (
    select *, file_row_number::integer as row_no
    from {entries}
    -- The number alone is a condition that DuckDB can apply while it scans.
    where file_row_number in (select row_no from wanted where side = '{side}')
)
join {side}_files using (filename)
semi join (from wanted where side = '{side}') using (scope_no, business_date, row_no);
