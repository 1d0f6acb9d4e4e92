-- The `outcomes` of the rows with these numbers. Naming them on both sides keeps the join small.
select
    e.*, outcome, pass, case when pass is not null then case_date || '#' || case_no end as match_id,
    category, state, difference_id
from (from store.numbered_entries where row_no in ({numbers})) e
join (from store.placings where row_no in ({numbers})) p
    on p.scope = e.scope and p.day = e.business_date and p.side = e.side and p.row_no = e.row_no
order by e.scope, business_date, occurred_at, e.side, line;
