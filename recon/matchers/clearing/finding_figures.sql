select
    business_date,
    count(*) filter (outcome = 'matched') as matched,
    count(*) filter (state = 'pending') as pending,
    count(*) filter (state = 'confirmed') as confirmed,
    count(*) filter (state = 'cleared') as cleared,
    coalesce(sum(amount) filter (state in ('pending', 'confirmed')), 0) as open_amount,
    count(distinct row_no) filter (side = 'bill' and state in ('pending', 'confirmed')) as first_rows
from cases
group by business_date;
