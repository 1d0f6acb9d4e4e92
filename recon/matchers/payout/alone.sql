create view settled as
select
    *, getvariable('day') as business_date, coalesce(settled_currency, currency) as paid_in,
    coalesce(settled_amount, amount) - coalesce(fee, 0) as net
from bill where status = 'succeeded';

-- One that names no id is known by its day, amount and turn.
create view payouts as
select
    business_date, row_no, file, line, occurred_at, paid_in, -coalesce(settled_amount, amount) as amount, -net as cost,
    coalesce(ref_id, channel_txn_id, alias_id, id, order_id, concat_ws(
        ' ', business_date, -amount, row_number() over (partition by amount order by occurred_at, row_no)
    )) as payout_id,
    list_filter([ref_id, channel_txn_id, alias_id, id, order_id], lambda text: text is not null) as names
from settled where kind = 'payout';

-- A listing of a payout's rows has the payout's own among them. One that came back is paid out by the next.
create view paid_out as
select business_date, if(kind = 'payout', alias_id, ref_id) as payout_id, paid_in, count(*) as size, sum(net)::bigint as net, min(row_no) as row_no
from settled where if(kind = 'payout', amount > 0 and alias_id <> ref_id, ref_id is not null)
group by all;

create view lines as
select
    getvariable('day') as business_date, row_no, file, line, occurred_at, currency, amount,
    coalesce(channel_txn_id, id, alias_id) as id, concat_ws(' ', memo, order_id, channel_txn_id, alias_id, id) as text
from bank where status = 'succeeded';
