create table moved as
with uncancelled as (
    from versions
    join surplus using (content)
    where sign * excess > 0
    qualify row_number() over (partition by content order by file, line desc) <= abs(excess)
)
select
    *,
    coalesce('id ' || id, 'channel ' || channel_txn_id, 'order ' || order_id, 'account ' || account, 'subject ' || subject) as identity,
    row_number() over (partition by sign, kind, identity order by file, line) as place
from uncancelled;

create table changes as
select
    getvariable('version')::integer as version, getvariable('side') as side,
    case when o.sign is null then 'added' when n.sign is null then 'removed' else 'changed' end as change,
    if(change = 'changed', concat_ws(', ',
        if(o.status is distinct from n.status, 'status', null),
        if(o.order_id is distinct from n.order_id, 'order_id', null),
        if(o.refund_id is distinct from n.refund_id, 'refund_id', null),
        if(o.channel_txn_id is distinct from n.channel_txn_id, 'channel_txn_id', null),
        if(o.alias_id is distinct from n.alias_id, 'alias_id', null),
        if(o.currency is distinct from n.currency, 'currency', null),
        if(o.amount is distinct from n.amount, 'amount', null),
        if(o.fee is distinct from n.fee, 'fee', null),
        if(o.order_amount is distinct from n.order_amount, 'order_amount', null),
        if(o.settled_amount is distinct from n.settled_amount, 'settled_amount', null),
        if(o.occurred_at is distinct from n.occurred_at, 'occurred_at', null),
        if(o.ref_id is distinct from n.ref_id, 'ref_id', null),
        if(o.state is distinct from n.state, 'state', null),
        if(o.account is distinct from n.account, 'account', null),
        if(o.subject is distinct from n.subject, 'subject', null),
        if(o.sequence is distinct from n.sequence, 'sequence', null),
        if(o.opening is distinct from n.opening, 'opening', null),
        if(o.closing is distinct from n.closing, 'closing', null)
    ), null) as fields,
    kind, coalesce(n.id, o.id, n.account, o.account, n.subject, o.subject) as id, coalesce(n.order_id, o.order_id) as order_id,
    coalesce(n.channel_txn_id, o.channel_txn_id) as channel_txn_id,
    o.amount as old_amount, n.amount as new_amount, o.currency as old_currency, n.currency as new_currency,
    o.file as old_file, o.line as old_line, n.file as new_file, n.line as new_line,
    o.order_id as old_order_id, o.state as old_state, n.state as new_state
from (from moved where sign < 0) o
full join (from moved where sign > 0) n using (kind, identity, place);
