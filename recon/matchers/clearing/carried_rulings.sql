create view carried_rulings as
from old_rulings anti join touched using (business_date, side, row_no)
where not list_contains(getvariable('changed'), business_date);
