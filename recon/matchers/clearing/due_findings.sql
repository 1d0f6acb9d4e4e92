-- The other days that have a finding whose wait is over, or a cleared one that is back.
select business_date from waiting join ranges using (awaits_from, awaits_until) where readiness = 'matched'
union
select business_date from old_cases semi join findings using (anchor) where state = 'cleared';
