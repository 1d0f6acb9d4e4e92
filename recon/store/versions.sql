create view versions as
select *, hash(
    kind, status, id, order_id, refund_id, channel_txn_id, alias_id, currency, amount, fee,
    order_amount, settled_amount, occurred_at, ref_id, state, account, subject, sequence, opening, closing
) as content
from (select -1 as sign, * from old_rows union all select 1, * from new_rows);

create table surplus (content ubigint, excess bigint);
