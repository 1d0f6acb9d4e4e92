-- The days that hold, as cleared, a difference that is open again.
select distinct scope_no, business_date
from old_cases semi join new_cases using (difference_id)
where state = 'cleared';
