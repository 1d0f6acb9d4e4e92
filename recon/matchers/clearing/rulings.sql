create table new_rulings as
select
    r.scope_no, r.business_date, r.side, r.row_no, not r.is_leftover as was_twin,
    r.kind, r.id, r.order_id, r.channel_txn_id, r.alias_id, r.amount,
    lead.business_date as case_date, case_no(lead.side, lead.row_no) as case_no
from rows r
join placed p on p.ref = r.ref
join rows lead on lead.ref = p.lead;
