-- A record may know a bill row by its alias, which several rows can share: the partial refunds of
-- one payment intent. Give each such record the channel id that it means, or none.
update rows set txn_key = -ref, alias_key = coalesce(txn_key, alias_key)
-- Banks reuse references, and their balances prove that no entry is a duplicate.
where side = 'bill' and (kind in ('credit', 'debit') or (txn_key is null and alias_key is not null));

create table quoting as
select *, txn_key as quoted_key
from free
where side = 'local' and txn_key in (select alias_key from free where side = 'bill');

-- One row's alias may be another's own id, as when a PayPal payment refers to an earlier one.
create table quoted as
from (select *, unnest([alias_key, txn_key]) as quoted_key from free where side = 'bill')
where quoted_key in (select quoted_key from quoting)
qualify row_number() over (partition by txn_key, quoted_key order by ref) = 1;

create table meant (ref bigint, txn_key bigint);

create view unresolved as
from quoting anti join meant using (ref)
union all
from quoted anti join meant using (txn_key)
where txn_key not in (select txn_key from free anti join quoting using (ref) where side = 'local' and txn_key is not null);

-- The refund number decides first, then an equal amount, and then being the only ones left.
create macro resolved(likeness) as table
with numbered as (
    select
        *,
        row_number() over (lot order by status <> 'succeeded', txn_key <> quoted_key, ref) as place,
        count(*) over lot as size
    from (
        select *, case likeness when 'refund_id' then refund_id when 'amount' then concat(currency, amount) else '' end as alike
        from unresolved
    )
    window lot as (partition by side, quoted_key, alike)
)
select l.ref, b.txn_key
from numbered l
join numbered b using (quoted_key, alike, place)
where l.side = 'local' and b.side = 'bill' and not differs(b.refund_id, l.refund_id)
    and (likeness <> 'nothing' or (b.size = 1 and l.size = 1));

insert into meant from resolved('refund_id');
insert into meant from resolved('amount');
insert into meant from resolved('nothing');

-- Further records of a payment that was billed once are duplicates. A further refund may yet be billed.
insert into meant
select l.ref, min(b.txn_key)
from (from quoting anti join meant using (ref) where kind in ('payment', 'credit', 'debit')) l
join quoted b using (quoted_key)
group by l.ref
having count(*) = 1;

insert into meant
select ref, txn_key from quoting anti join meant using (ref) where txn_key in (select txn_key from quoted);

update rows set txn_key = (select txn_key from meant where meant.ref = rows.ref)
where ref in (select ref from quoting);
