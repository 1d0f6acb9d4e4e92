create view carried_rulings as
from old_rulings anti join touched using (scope_no, business_date, side, row_no)
anti join (from days where is_changed) using (scope_no, business_date);
